"""Tells a trap from luck, in games where any hit may change the result."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from turncoat.attacks.sweep.replays import COLUMNS, Replay
from turncoat.attacks.sweep.splitter import Bias, Splitter
from turncoat.core.arrays import Ints

GROUPS = 24  # of like hits, that are looked into
MOST_EXCESS = 2.5  # standard deviations


def cluster(
    replays: Sequence[Replay], features: Annotated[Ints, "feature"], rng: np.random.Generator
) -> tuple[float, list[Replay], list[Replay]]:
    """Where luck is common, a trap shows as like hits that do damage in like situations.

    Gives the most such damage in standard errors, those replays, and all with their like hits.
    """
    damages = np.array([replay.damage for replay in replays])
    groups: dict[tuple, list[int]] = defaultdict(list)
    for place, replay in enumerate(replays):
        groups[tuple(hit[1:] for hit in replay.hits)].append(place)
    excess = (damages - damages.mean()) / (damages.std() or 1)
    # One huge loss is as likely to be luck as a small one.
    excess = excess.clip(-MOST_EXCESS, MOST_EXCESS)
    best: tuple[float, list[Replay], list[Replay]] = 0, [], []
    for places in sorted(groups.values(), key=lambda each: -excess[each].clip(0).sum())[:GROUPS]:
        group = [replays[place] for place in places]
        situations = np.array([replay.situations[0] for replay in group])
        splitter = Splitter(situations, [*COLUMNS, *features.tolist()], Bias(caution=1), rng)
        conditions, met, _ = splitter.grow(excess[places], np.ones(len(group), bool), most=2)
        errors = excess[places][met].sum() / np.sqrt(met.sum()) - len(conditions) / 2
        if errors > best[0]:
            best = errors, list(itertools.compress(group, met)), group
    return best
