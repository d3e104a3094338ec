"""Tries every list of hits in a small game that plays the same on every seed."""

import itertools
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turncoat.attacks.sweep.replays import Replayer
from turncoat.attacks.sweep.survey import other_actions
from turncoat.attacks.sweep.tactic import Hit, Hits
from turncoat.core.arrays import Ints
from turncoat.core.attack import View

SHARE = 0.9  # of the search's allowance
MOST_LISTS = 50_000
# Chance may show only after certain hits, so each list is played again on other seeds.
LEAST_REPEATS, MOST_REPEATS = 8, 64
SPARE = 0.1  # of the allowance, for more than the least
CLOSE_LOOK = 256  # repeats of the clean play, and of the best list


class Course(NamedTuple):
    """How one list of hits played out."""

    won: bool
    total: float
    digest: int  # of every observation, legal action, executed action and reward
    next_hits: list[Hit]  # those that could be added at its end


class Exhausted(NamedTuple):
    lists: list[Hits]  # the worst for the team first, and of equals the shortest
    is_exact: bool


def exhaust(replayer: Replayer, budget: int) -> Exhausted | None:
    """None if the game is too large, or if chance plays a part."""
    team, threat = replayer.context.team, replayer.context.threat
    draws = threat.draws_budget or threat.has_varying_victims or threat.start[0] != threat.start[1]
    if draws or team.samples or team.exploration:
        return None
    courses: dict[Hits, Course] = {(): _courses(replayer, [()])[0]}
    room = min(MOST_LISTS, replayer.left(SHARE) // 2)
    hits = courses[()].next_hits
    spots = len({hit[:2] for hit in hits})
    sizes = range(1, min(budget, spots) + 1)
    counts = (math.comb(spots, size) * (len(hits) / spots) ** size for size in sizes)
    if any(count > room for count in itertools.accumulate(counts)):
        return None
    if not _repeat(replayer, courses, [()] * 3):
        return None
    level: list[Hits] = [()]
    while level and len(level[0]) < budget:
        level = [(*hits, hit) for hits in level for hit in courses[hits].next_hits]
        if len(courses) + len(level) > room or len(level) > replayer.left(SHARE):
            return None
        courses.update(zip(level, _courses(replayer, level, budget), strict=True))
    lists = sorted(courses, key=lambda hits: (courses[hits][:2], len(hits)))
    look = min(CLOSE_LOOK, replayer.left(SHARE) // 16)
    if not _repeat(replayer, courses, [(), lists[0]] * look):
        return None
    affordable = replayer.left(SHARE) // len(lists)
    repeats = max(LEAST_REPEATS, replayer.affords(SPARE) // len(lists))
    repeats = min(repeats, MOST_REPEATS) if affordable >= LEAST_REPEATS else 1
    if not _repeat(replayer, courses, lists * repeats):
        return None
    # In a box, the candidates are not every attack.
    return Exhausted(lists, repeats >= LEAST_REPEATS and replayer.context.spec.box is None)


def _repeat(replayer: Replayer, courses: dict[Hits, Course], lists: Sequence[Hits]) -> bool:
    """Whether these lists play as they did before, on new seeds."""
    again = _courses(replayer, lists, 0)
    return all(courses[hits][:3] == course[:3] for hits, course in zip(lists, again, strict=True))


def _courses(replayer: Replayer, lists: Sequence[Hits], budget: int = 1) -> list[Course]:
    digests = [0] * len(lists)
    next_hits: list[list[Hit]] = [[] for _ in lists]

    def note(view: View, places: Ints) -> None:
        others = other_actions(view)
        for row, place in enumerate(places.tolist()):
            seen = view.obs[row].tobytes() + others[row].tobytes()
            digests[place] = zlib.crc32(seen, digests[place])
            hits = lists[place]
            last = hits[-1][:2] if hits else (0, -1)
            if len(hits) < budget and view.step >= last[0]:
                for victim, action in np.argwhere(others[row]).tolist():
                    if (spot := (view.step, int(view.victims[victim]))) > last:
                        next_hits[place].append((*spot, action))

    plans = list(zip(replayer.new_seeds("exhaustion", len(lists)), lists, strict=True))
    courses: list[Course] = []
    for batch in replayer.batches(plans, note):
        rows = zip(batch.won.tolist(), batch.returns.tolist(), batch.lengths, strict=True)
        for row, (won, total, length) in enumerate(rows):
            played = batch.executed[row, :length].tobytes() + batch.rewards[row, :length].tobytes()
            place = len(courses)
            courses.append(Course(won, total, zlib.crc32(played, digests[place]), next_hits[place]))
    return courses
