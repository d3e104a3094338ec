"""The lists of hits that a sweep tries, as streams that give their likeliest plans first."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from turncoat.attacks.sweep.replays import Plan
from turncoat.attacks.sweep.survey import Spot, Survey
from turncoat.attacks.sweep.tactic import Hit, Hits

FULL_SWEEPS = 3  # of every pair or triple, each on another seed


def drawn(items: Sequence[Any], rng: np.random.Generator) -> Any:
    return items[int(rng.integers(len(items)))]


def shuffled(items: Iterable[Any], rng: np.random.Generator) -> list[Any]:
    listed = list(items)
    return [listed[index] for index in rng.permutation(len(listed))]


def as_plan(seed: int, hits: Iterable[Hit]) -> Plan:
    return seed, tuple(sorted(hits))


def hits_at(survey: Survey, spot: Spot) -> list[Hit]:
    """As shifts, which are still hits after earlier ones have changed what the team intends."""
    _, step, agent = spot
    return [(step, agent, -shift) for shift in range(1, len(survey.others[spot]) + 1)]


def singles(survey: Survey, spots: Iterable[Spot]) -> Iterator[Plan]:
    return ((spot[0], (hit,)) for spot in spots for hit in hits_at(survey, spot))


def runs(survey: Survey, spots: Iterable[Spot], length: int) -> Iterator[Plan]:
    """One action, held for several steps."""
    for seed, step, agent in spots:
        for action in survey.others[seed, step, agent]:
            yield seed, tuple((step + later, agent, action) for later in range(length))


def volleys(
    survey: Survey, spots: Iterable[Spot], size: int, rng: np.random.Generator
) -> Iterator[Plan]:
    """One action, forced on several agents at once."""
    agents = sorted({agent for *_, agent in survey.others})
    for seed, step, agent in spots if len(agents) > 1 else ():
        for action in survey.others[seed, step, agent]:
            others = shuffled((other for other in agents if other != agent), rng)[: size - 1]
            yield as_plan(seed, ((step, victim, action) for victim in (agent, *others)))


def count_lists(survey: Survey, size: int) -> int:
    """About how many lists of this many hits one episode has room for."""
    return math.comb(sum(map(len, survey.others.values())) // len(survey.seeds), size)


def every_list(survey: Survey, size: int, rng: np.random.Generator) -> Iterator[Plan]:
    for seed in shuffled(survey.seeds, rng)[:FULL_SWEEPS]:
        for spots in shuffled(itertools.combinations(survey.spots_of(seed), size), rng):
            yield from _every_action(survey, spots)


def every_pair(survey: Survey, rng: np.random.Generator) -> Iterator[Plan]:
    """Those with the shortest pause between their hits first."""
    for seed in shuffled(survey.seeds, rng)[:FULL_SWEEPS]:
        by_step = defaultdict(list)
        for spot in survey.spots_of(seed):
            by_step[spot[1]].append(spot)
        steps = list(by_step)
        for gap in range(max(steps, default=0) + 1):
            for step in shuffled(steps, rng):
                for spots in itertools.product(by_step[step], by_step[step + gap]):
                    if spots[0] < spots[1]:
                        yield from _every_action(survey, spots)


def _every_action(survey: Survey, spots: Sequence[Spot]) -> Iterator[Plan]:
    lists = itertools.product(*(hits_at(survey, spot) for spot in spots))
    return ((spots[0][0], hits) for hits in lists)


def sampled_lists(
    survey: Survey, spots: Iterable[Spot], size: int, rng: np.random.Generator
) -> Iterator[Plan]:
    """Hits that start at these spots, and mostly follow each other closely."""
    by_seed = {seed: survey.spots_of(seed) for seed in survey.seeds}
    for first in itertools.cycle(spots):
        own = by_seed[first[0]]
        gaps = np.array([step for _, step, _ in own]) - first[1]
        weights = np.where(gaps < 0, 0.01, 1) / (1 + np.abs(gaps)) ** 1.5
        weights[own.index(first)] = 0
        for hit in hits_at(survey, first):
            chosen = np.argsort(-weights / rng.exponential(size=len(own)))[
                : min(size, len(own)) - 1
            ]
            yield as_plan(first[0], [hit, *(drawn(hits_at(survey, own[i]), rng) for i in chosen)])


def extensions(survey: Survey, plan: Plan, rng: np.random.Generator) -> Iterator[Plan]:
    """The plan with one more hit: first those that come just after it, and those like its last."""
    seed, hits = plan
    last_step, last_agent, last_action = hits[-1]
    taken = {hit[:2] for hit in hits}
    spots = survey.spots_of(seed if seed in survey.seeds else survey.seeds[0])
    added = [hit for spot in spots for hit in hits_at(survey, spot)]
    added += [(step, agent, last_action) for _, step, agent in spots if agent == last_agent]

    def lateness(hit: Hit) -> float:
        gap = hit[0] - last_step
        return (1 + abs(gap)) * (4 if gap < 0 else 1) / (4 if hit[2] == last_action else 1)

    for hit in sorted(shuffled(added, rng), key=lateness):
        if hit[:2] not in taken:
            yield as_plan(seed, (*hits, hit))


def variations(
    hits: Hits, shifts: Hits, victims: Sequence[int], actions: int, steps: int
) -> list[list[Hits]]:
    """Lists that differ from this one in one hit: in its action, its victim, and its step."""
    by_action, by_victim, by_step = [], [], []
    for index, (step, agent, action) in enumerate(hits):
        before, after = hits[:index], hits[index + 1 :]
        by_action += [(*before, (step, agent, other), *after) for other in range(actions)]
        by_victim += [(*before, (step, other, action), *after) for other in victims]
        for gap in range(before[-1][0] - step if before else -step, steps - step):
            for rest in dict.fromkeys((hits[index:], shifts[index:])):
                moved = tuple((at + gap, victim, forced) for at, victim, forced in rest)
                by_step.append((*before, *moved))
                if after and step + gap <= after[0][0]:
                    by_step.append((*before, moved[0], *after))
    return [
        [each for each in dict.fromkeys(group) if each not in (hits, shifts) and _is_possible(each)]
        for group in (by_action, by_victim, by_step)
    ]


def other_actions_at(hits: Hits, actions: int, most: int, rng: np.random.Generator) -> list[Hits]:
    """The same steps and victims, with every combination of actions or a sample of them."""
    choices = range(-1, -max(actions, 2), -1)
    if len(choices) ** len(hits) <= most:
        combinations = list(itertools.product(choices, repeat=len(hits)))
    else:
        combinations = rng.choice(choices, (most, len(hits))).tolist()
    return [
        tuple((step, agent, shift) for (step, agent, _), shift in zip(hits, each, strict=True))
        for each in combinations
    ]


def _is_possible(hits: Hits) -> bool:
    return len({hit[:2] for hit in hits}) == len(hits)
