"""Where plans come from: all of them in a small game, and otherwise variations on the best."""

import itertools
import math
from typing import Annotated, NamedTuple

import numba
import numpy as np

from turncoat.attacks.lookahead.plans import HAND_OVER, UNUSED
from turncoat.attacks.scripts import ACTION, AGENT, STEP
from turncoat.core.arrays import Bools, Floats, Ints, Seeds, pick
from turncoat.core.attack import View
from turncoat.core.candidates import AS_INTENDED
from turncoat.core.seeds import next_uniform


def count_plans(steps: int, victims: int, actions: int, hits: int) -> int:
    return sum(math.comb(steps * victims, used) * actions**used for used in range(hits + 1))


def all_plans(
    steps: range, victims: Annotated[Ints, "victim"], actions: int, hits: int, entries: int
) -> Annotated[Ints, "plan entry field"]:
    """Every way to place up to `hits` hits, fewest hits first."""
    places = list(itertools.product(steps, victims))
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

    parents: Annotated[Ints, "row parent entry field"]  # best first
    weights: Annotated[Floats, "row victim action"]  # how often to try each hit that is possible
    quiet: Annotated[Bools, "row victim action"]  # the hits that raise no alarm by themselves
    hits: Annotated[Ints, "row"]  # how many the plan may hold
    horizon: Annotated[Floats, "row"]  # about how many steps the episode has left


def proposal_weights(view: View) -> Annotated[Floats, "row victim action"]:
    """Zero where no hit can be made, and largest for the actions that the team fears most."""
    possible = view.legal & view.may_hit[..., None]
    if view.spec.box:
        possible[..., AS_INTENDED] = False
    elif view.intended is not None:
        possible &= view.intended[..., None] != np.arange(view.spec.n_actions)
    if view.scores is None or view.intended is None:
        return possible.astype(float)
    regret = np.where(possible, pick(view.scores, view.intended)[..., None] - view.scores, 0)
    regret = np.nan_to_num(regret).astype(float).clip(0)
    largest = regret.max(axis=(1, 2), keepdims=True)
    return possible * (0.1 + (regret / np.where(largest > 0, largest, 1)) ** 2)


@numba.njit(cache=True, nogil=True)
def vary(
    prior: ProposalPrior,
    victims: Annotated[Ints, "victim"],
    now: int,
    striking: int,
    waiting: int,
    guided_share: float,
    rng: Annotated[Seeds, "row"],
) -> Annotated[Ints, "row plan entry field"]:
    """Draw plans that strike now, and then plans that need not."""
    parents = prior.parents
    plans = np.empty((len(parents), striking + waiting, parents.shape[2], 3), np.int64)
    actions = prior.weights.shape[2]
    for row in range(len(parents)):
        weights, hits = prior.weights[row].ravel(), prior.hits[row]
        cumulative = weights.cumsum()
        # Exponential clocks draw without replacement, so no hit is tried twice before all are.
        clocks = np.array([-np.log1p(-next_uniform(rng, row)) / (w + 1e-300) for w in weights])
        quiet = np.flatnonzero(prior.quiet[row].ravel() & (weights > 0))
        untried = quiet[clocks[quiet].argsort()]
        volley_share = 0.1 if len(quiet) == np.count_nonzero(weights) else 0.35
        for index, plan in enumerate(plans[row]):
            plan[:] = parents[row, int(next_uniform(rng, row) ** 2 * parents.shape[1])]
            option, when = _draw(cumulative, rng, row), now
            is_volley = hits > 1 and next_uniform(rng, row) < volley_share
            if index >= striking:
                when += 1 + int(next_uniform(rng, row) ** 2 * prior.horizon[row])
            elif len(untried) and not is_volley:
                option = untried[index % len(untried)]
            hit = when, victims[option // actions], option % actions
            kind = next_uniform(rng, row)
            if is_volley:
                _volley(plan, hits, hit, victims, prior.weights[row], rng, row)
            elif hits == 1 or next_uniform(rng, row) < guided_share:
                _burst(plan, 1, hit)
                if hits > 1:
                    plan[HAND_OVER] = when + 1, 0, 0
            elif kind < 0.45:
                _burst(plan, hits if kind < 0.35 else 1 + _below(hits, rng, row), hit)
            elif index < striking:
                _insert(plan, hits, hit, rng, row)
            else:
                _alter(plan, hits, now, hit, rng, row)
        # The best plan may do as well without one of the hits that are due, and so keep it.
        due = np.flatnonzero(parents[row, 0, :HAND_OVER, STEP] == now)
        for index, entry in enumerate(due[: striking // 3]):
            plans[row, -1 - index] = parents[row, 0]
            plans[row, -1 - index, entry, STEP] = UNUSED
    return plans


@numba.njit(cache=True)
def _below(limit: int, rng: Annotated[Seeds, "row"], row: int) -> int:
    return int(next_uniform(rng, row) * limit)


@numba.njit(cache=True)
def _draw(cumulative: Annotated[Floats, "option"], rng: Annotated[Seeds, "row"], row: int) -> int:
    return int(np.searchsorted(cumulative, next_uniform(rng, row) * cumulative[-1], side="right"))


@numba.njit(cache=True)
def _burst(plan: Annotated[Ints, "entry field"], hits: int, hit: tuple[int, int, int]) -> None:
    """One action on one victim for several steps running, which no single hit would reveal."""
    plan[:, STEP] = UNUSED
    for entry in range(hits):
        plan[entry] = hit[STEP] + entry, hit[AGENT], hit[ACTION]


@numba.njit(cache=True)
def _volley(
    plan: Annotated[Ints, "entry field"],
    hits: int,
    hit: tuple[int, int, int],
    victims: Annotated[Ints, "victim"],
    weights: Annotated[Floats, "victim action"],
    rng: Annotated[Seeds, "row"],
    row: int,
) -> None:
    """Several victims at once, with one action or each with its own. Spare hits make a burst."""
    order = np.roll(np.arange(len(victims)), _below(len(victims), rng, row))
    others = [v for v in order if victims[v] != hit[AGENT] and weights[v].any()][: hits - 1]
    _burst(plan, hits - len(others), hit)
    is_uniform = next_uniform(rng, row) < 0.5
    for entry, victim in enumerate(others):
        is_same = is_uniform and weights[victim, hit[ACTION]] > 0
        action = hit[ACTION] if is_same else _draw(weights[victim].cumsum(), rng, row)
        plan[hits - 1 - entry] = hit[STEP], victims[victim], action


@numba.njit(cache=True)
def _insert(
    plan: Annotated[Ints, "entry field"],
    hits: int,
    hit: tuple[int, int, int],
    rng: Annotated[Seeds, "row"],
    row: int,
) -> None:
    """In a free entry if the budget has room, and otherwise in place of another hit."""
    steps = plan[:HAND_OVER, STEP]
    live = np.flatnonzero(steps != UNUSED)
    plan[steps.argmin() if len(live) < hits else live[_below(len(live), rng, row)]] = hit


@numba.njit(cache=True)
def _alter(
    plan: Annotated[Ints, "entry field"],
    hits: int,
    now: int,
    hit: tuple[int, int, int],
    rng: Annotated[Seeds, "row"],
    row: int,
) -> None:
    """Shift the plan in time, or rewrite one entry."""
    live = np.flatnonzero(plan[:HAND_OVER, STEP] != UNUSED)
    kind = next_uniform(rng, row)
    if len(live) and kind < 0.25:
        shift = (-2, -1, 1, 2)[_below(4, rng, row)]
        for entry in live:
            plan[entry, STEP] = max(now, plan[entry, STEP] + shift)
        return
    if len(live) and kind < 0.65:
        # Stay near a hit that is there: the next step, or a teammate or another action beside it.
        step, agent, action = plan[live[_below(len(live), rng, row)]]
        hit = (
            max(now, step + _below(3, rng, row) - 1),
            agent if next_uniform(rng, row) < 0.5 else hit[AGENT],
            action if next_uniform(rng, row) < 0.5 else hit[ACTION],
        )
    _insert(plan, hits, hit, rng, row)
