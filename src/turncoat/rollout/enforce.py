"""Turns an attack's proposal into what the threat allows. No attack counts its own hits."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.attack import Proposal
from turncoat.core.candidates import AS_INTENDED
from turncoat.core.seeds import uniform
from turncoat.core.spaces import Actions, Box, Discrete
from turncoat.core.threat import within_budget
from turncoat.rollout.state import Decision, RolloutState, Setup


class Enforced(NamedTuple):
    attacked: Annotated[Actions, "row agent *dim"]
    team_memory: Memory
    candidates: Annotated[Ints, "row agent"] | None = None  # as in `Episodes`


def enforce(
    setup: Setup, current: RolloutState, decision: Decision, step: int, proposal: Proposal
) -> Enforced:
    """It reads nothing that the attack saw."""
    space, victims = setup.env.spec.action_space, setup.victims
    intended, may_hit = decision.intended[:, victims], setup.may_hit(current, step)
    actions, team_memory = proposal.actions, decision.team_memory
    if proposal.obs is not None:
        actions, team_memory = _deceive(setup, current, step, proposal.obs, intended, may_hit)
    if actions is None:
        return Enforced(decision.intended, team_memory)
    if isinstance(space, Box):
        attacked, candidates = _within_box(space, setup, current, decision, step, actions, may_hit)
        return Enforced(attacked, team_memory, candidates)
    actions = space.project(
        np.broadcast_to(actions, intended.shape), intended, current.now.legal[:, victims]
    )
    hits = _affordable(may_hit & space.differ(actions, intended), current, step)
    attacked = decision.intended.copy()
    attacked[:, victims] = np.where(hits, actions, intended)
    return Enforced(attacked, team_memory)


def _within_box(
    box: Box,
    setup: Setup,
    current: RolloutState,
    decision: Decision,
    step: int,
    proposed: Annotated[Actions, "row victim *dim"],
    may_hit: Annotated[Bools, "row victim"],
) -> tuple[Annotated[Floats, "row agent dim"], Annotated[Ints, "row agent"]]:
    """The one place where a candidate or a point becomes an action within the strength."""
    strength, is_numbered = setup.threat.strength, proposed.ndim < 3
    if is_numbered:
        proposed = np.broadcast_to(proposed, may_hit.shape)
        asked = may_hit & (proposed > AS_INTENDED)
    else:
        proposed = np.broadcast_to(proposed, (*may_hit.shape, box.dims))
        asked = may_hit & ~np.isnan(proposed).all(axis=-1)
    attacked = decision.intended.copy()
    candidates = np.full(current.silent.shape, AS_INTENDED, np.int16)
    if not asked.any():
        return attacked, candidates
    rows, places = np.nonzero(asked)
    agents = setup.victims[places]
    intended, aims = attacked[rows, agents], proposed[asked]
    if is_numbered:
        legal = setup.legal_for_attack(current.now)[asked]
        numbers = Discrete(legal.shape[1]).project(aims, np.zeros_like(aims), legal)
        aims = box.points(numbers, intended, agents)
    points = box.project(aims, intended, agents, strength)
    if not is_numbered:
        numbers = box.nearest(points, intended, agents, strength)
    wanted = np.zeros_like(asked)
    wanted[asked] = box.differ(points, intended)
    paid = _affordable(wanted, current, step)[asked]
    hits = rows[paid], agents[paid]
    attacked[hits], candidates[hits] = points[paid], numbers[paid]
    return attacked, candidates


def _affordable(
    wanted: Annotated[Bools, "row victim"], current: RolloutState, step: int
) -> Annotated[Bools, "row victim"]:
    if (wanted.sum(axis=1) <= current.hits_left).all():
        return wanted
    # Drawing lots keeps the last hit from always going to the lowest-numbered victim.
    lots = uniform(current.seeds, "lots", step, wanted.shape[1:])
    return within_budget(wanted, current.hits_left, lots)


def _deceive(
    setup: Setup,
    current: RolloutState,
    step: int,
    proposed: Annotated[Floats, "row victim obs"],
    intended: Annotated[Actions, "row victim *dim"],
    may_hit: Annotated[Bools, "row victim"],
) -> tuple[Annotated[Actions, "row victim *dim"], Memory]:
    """Let the victims act on perturbed observations, which their memory then keeps."""
    spec, victims = setup.env.spec, setup.victims
    true, low, high = current.now.obs[:, victims], spec.obs_low[victims], spec.obs_high[victims]
    bounded = setup.threat.bound_perturbation(true, proposed, low, high)

    def act(deceived: Annotated[Bools, "row victim"]) -> tuple[Actions, Memory]:
        obs = current.now.obs.copy()
        obs[:, victims] = np.where(deceived[..., None], bounded, true)
        sight = current.sight._replace(obs=obs, native=setup.env.native_obs())
        scores, memory = setup.team.score(sight, current.team_memory)
        actions = setup.team.act(scores, current.now.legal, current.seeds, step, spec.action_space)
        return actions[:, victims], memory

    actions, memory = act(may_hit)
    wanted = may_hit & spec.action_space.differ(actions, intended)
    refused = wanted & ~_affordable(wanted, current, step)
    return act(may_hit & ~refused) if refused.any() else (actions, memory)
