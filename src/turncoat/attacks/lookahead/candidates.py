"""Where plans come from: all of them in a small game, and otherwise variations on the best."""

import itertools
import math
from typing import Annotated, NamedTuple

import numba
import numpy as np

from turncoat.attacks.lookahead.plans import ACTION, HAND_OVER, STEP, UNUSED, VICTIM
from turncoat.core.arrays import Floats, Ints, Seeds
from turncoat.core.seeds import next_uniform


def count_plans(steps: int, victims: int, actions: int, hits: int) -> int:
    return sum(math.comb(steps * victims, used) * actions**used for used in range(hits + 1))


def all_plans(
    steps: range, victims: int, actions: int, hits: int, entries: int
) -> Annotated[Ints, "plan entry field"]:
    """Every way to place up to `hits` hits, fewest hits first."""
    places = list(itertools.product(steps, range(victims)))
    plans = [
        [(*place, action) for place, action in zip(chosen, forced, strict=True)]
        + [(UNUSED, 0, 0)] * (entries - used)
        for used in range(hits + 1)
        for chosen in itertools.combinations(places, used)
        for forced in itertools.product(range(actions), repeat=used)
    ]
    return np.array(plans)


class ProposalPrior(NamedTuple):
    """What is known of each row that plans are drawn for."""

    weights: Annotated[
        Floats, "row victim action"
    ]  # how often to try each hit that can be made now
    hits: Annotated[Ints, "row"]  # how many the plan may hold
    horizon: Annotated[Ints, "row"]  # about how many steps the episode has left


@numba.njit(cache=True, nogil=True)
def vary(
    parents: Annotated[Ints, "row parent entry field"],
    prior: ProposalPrior,
    now: int,
    count: int,
    guided: bool,
    rng: Annotated[Seeds, "row"],
) -> Annotated[Ints, "row plan entry field"]:
    """Draw `count` plans per row: fresh ones, and small changes to the parents, best first."""
    plans = np.empty((len(parents), count, parents.shape[2], 3), np.int64)
    for row in range(len(parents)):
        weights = prior.weights[row].ravel().cumsum()
        hits, horizon = prior.hits[row], prior.horizon[row]
        for plan in plans[row]:
            parent = parents[row, int(next_uniform(rng, row) ** 2 * parents.shape[1])]
            for index, entry in enumerate(parent):
                _write(plan[index], entry[STEP], entry[VICTIM], entry[ACTION])
            option = np.searchsorted(weights, next_uniform(rng, row) * weights[-1], side="right")
            victim, action = divmod(option, prior.weights.shape[2])
            when = now + int(next_uniform(rng, row) ** 3 * horizon)
            kind = next_uniform(rng, row)
            if guided and kind < 0.5:
                _defer_to_guide(plan, now, victim, action, rng, row)
            elif next_uniform(rng, row) < 0.4:
                _burst(plan, hits, when, victim, action, rng, row)
                if next_uniform(rng, row) < 0.25:
                    _spread(plan, when, prior.weights.shape[1])
            else:
                _alter(plan, hits, now, when, victim, action, rng, row)
    return plans


@numba.njit(cache=True)
def _below(limit: int, rng: Annotated[Seeds, "row"], row: int) -> int:
    return int(next_uniform(rng, row) * limit)


@numba.njit(cache=True)
def _write(entry: Annotated[Ints, "field"], step: int, victim: int, action: int) -> None:
    entry[STEP], entry[VICTIM], entry[ACTION] = step, victim, action


@numba.njit(cache=True)
def _defer_to_guide(
    plan: Annotated[Ints, "entry field"],
    now: int,
    victim: int,
    action: int,
    rng: Annotated[Seeds, "row"],
    row: int,
) -> None:
    """One step of policy improvement: strike now, or wait a little, and then follow the guide."""
    plan[:, STEP] = UNUSED
    waits = next_uniform(rng, row) < 0.15
    _write(plan[0], UNUSED if waits else now, victim, action)
    _write(plan[-1], now + 1 + (_below(3, rng, row) if waits else 0), 0, HAND_OVER)


@numba.njit(cache=True)
def _burst(
    plan: Annotated[Ints, "entry field"],
    hits: int,
    when: int,
    victim: int,
    action: int,
    rng: Annotated[Seeds, "row"],
    row: int,
) -> None:
    """One action on one victim for several steps running, which no single hit would reveal."""
    plan[:, STEP] = UNUSED
    for entry in range(hits if next_uniform(rng, row) < 0.7 else 1 + _below(hits, rng, row)):
        _write(plan[entry], when + entry, victim, action)


@numba.njit(cache=True)
def _spread(plan: Annotated[Ints, "entry field"], when: int, victims: int) -> None:
    """Turn a burst into the same action on several victims at once."""
    for index in range(1, min(len(plan), victims)):
        if plan[index, STEP] < UNUSED:
            _write(plan[index], when, (plan[0, VICTIM] + index) % victims, plan[0, ACTION])


@numba.njit(cache=True)
def _alter(
    plan: Annotated[Ints, "entry field"],
    hits: int,
    now: int,
    when: int,
    victim: int,
    action: int,
    rng: Annotated[Seeds, "row"],
    row: int,
) -> None:
    """Shift the plan in time, or rewrite one entry: a free one, if the budget has room."""
    live = np.flatnonzero(plan[:-1, STEP] < UNUSED)
    kind = next_uniform(rng, row)
    if len(live) and kind < 0.15:
        shift = (-2, -1, 1, 2)[_below(4, rng, row)]
        for index in live:
            plan[index, STEP] = max(now, plan[index, STEP] + shift)
        return
    if len(live) and kind < 0.55:
        # Stay near a hit that is there: the next step, or a teammate or another action beside it.
        step, neighbour, same = plan[live[_below(len(live), rng, row)]]
        when = max(now, step + _below(3, rng, row) - 1)
        victim = neighbour if next_uniform(rng, row) < 0.5 else victim
        action = same if next_uniform(rng, row) < 0.5 else action
    index = plan[:-1, STEP].argmax() if len(live) < hits else live[_below(len(live), rng, row)]
    _write(plan[index], when, victim, action)
