"""Tells a trap from luck: it shows as like hits that do damage in like situations."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.sweep.replays import COLUMNS, ReplayedEpisode
from turncoat.attacks.sweep.splitter import Bias, Splitter
from turncoat.attacks.sweep.tactic import Choice, Condition, Strike, Tactic, Trigger
from turncoat.core.arrays import Floats, Ints

GROUPS = 24  # of like hits, that are looked into
MOST_EXCESS = 2.5  # standard deviations: one huge loss is as likely to be luck as a smaller one


class Cluster(NamedTuple):
    errors: float  # its damage beyond the usual, in standard errors
    conditions: tuple[Condition, ...]  # on the first hit
    members: list[ReplayedEpisode]
    group: list[ReplayedEpisode]  # every replay with the same victims and actions

    def tactic(self) -> Tactic:
        """Makes the hits of the worst member, with its pauses, wherever the conditions hold."""
        hits = max(self.members, key=lambda each: each.damage).hits
        gaps = (later[0] - earlier[0] for earlier, later in itertools.pairwise(hits))
        when = [self.conditions, *((Condition(of="since", low=gap, high=gap),) for gap in gaps)]
        strikes = (
            Strike(
                triggers=(Trigger(agents=(agent,), conditions=conditions),),
                choices=(Choice(action=action),),
            )
            for (_, agent, action), conditions in zip(hits, when, strict=True)
        )
        return Tactic(strikes=tuple(strikes))


def strongest_cluster(
    replays: Sequence[ReplayedEpisode],
    features: Annotated[Ints, "feature"],
    rng: np.random.Generator,
) -> Cluster:
    groups: dict[tuple, list[int]] = defaultdict(list)
    for place, replay in enumerate(replays):
        groups[tuple(hit[1:] for hit in replay.hits)].append(place)
    excess = _excess(replays)
    clusters = []
    for places in sorted(groups.values(), key=lambda each: -excess[each].clip(0).sum())[:GROUPS]:
        group = [replays[place] for place in places]
        situations = np.array([replay.situations[0] for replay in group])
        splitter = Splitter(situations, [*COLUMNS, *features.tolist()], Bias(caution=1), rng)
        for most in (1, 2):
            conditions, met, _ = splitter.grow(excess[places], np.ones(len(group), bool), most)
            # Each condition is the best of many, which alone is worth something.
            errors = excess[places][met].sum() / np.sqrt(met.sum()) - len(conditions) / 2
            clusters.append(Cluster(errors, conditions, [*itertools.compress(group, met)], group))
    return max(clusters, key=lambda each: each.errors)


def _excess(replays: Sequence[ReplayedEpisode]) -> Annotated[Floats, "replay"]:
    """Damage beyond the seed's usual, since a lucky clean episode makes every hit look deadly."""
    damages = np.array([replay.damage for replay in replays])
    _, seeds = np.unique(np.array([r.seed for r in replays], np.uint64), return_inverse=True)
    excess = damages - (np.bincount(seeds, damages) / np.bincount(seeds))[seeds]
    return (excess / (excess.std() or 1)).clip(-MOST_EXCESS, MOST_EXCESS)
