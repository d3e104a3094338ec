"""Turns an attack's proposal into what the threat allows. No attack counts its own hits."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.attack import Proposal
from turncoat.core.seeds import uniform
from turncoat.core.threat import within_budget
from turncoat.rollout.state import Decision, RolloutState, Setup


def enforce(
    setup: Setup, current: RolloutState, decision: Decision, step: int, proposal: Proposal
) -> tuple[Annotated[Ints, "row agent"], Memory]:
    """The attacked actions, and the team's next memory. It reads nothing that the attack saw."""
    space, victims = setup.env.spec.action_space, setup.victims
    intended, may_hit = decision.intended[:, victims], current.may_hit(victims, step)
    actions, team_memory = proposal.actions, decision.team_memory
    if proposal.obs is not None:
        actions, team_memory = _deceive(setup, current, step, proposal.obs, intended, may_hit)
    if actions is None:
        return decision.intended, team_memory
    actions = space.project(
        np.broadcast_to(actions, intended.shape), intended, current.now.legal[:, victims]
    )
    hits = _affordable(may_hit & space.differ(actions, intended), current, step)
    attacked = decision.intended.copy()
    attacked[:, victims] = np.where(hits, actions, intended)
    return attacked, team_memory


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
    intended: Annotated[Ints, "row victim"],
    may_hit: Annotated[Bools, "row victim"],
) -> tuple[Annotated[Ints, "row victim"], Memory]:
    """Let the victims act on perturbed observations, which their memory then keeps."""
    spec, victims = setup.env.spec, setup.victims
    true, low, high = current.now.obs[:, victims], spec.obs_low[victims], spec.obs_high[victims]
    bounded = setup.threat.bound_perturbation(true, proposed, low, high)

    def act(deceived: Annotated[Bools, "row victim"]) -> tuple[Ints, Memory]:
        obs = current.now.obs.copy()
        obs[:, victims] = np.where(deceived[..., None], bounded, true)
        sight = current.sight._replace(obs=obs, native=setup.env.native_obs())
        scores, memory = setup.team.score(sight, current.team_memory)
        actions = setup.team.choose(scores, current.now.legal, current.seeds, step)
        return actions[:, victims], memory

    actions, memory = act(may_hit)
    wanted = may_hit & spec.action_space.differ(actions, intended)
    refused = wanted & ~_affordable(wanted, current, step)
    return act(may_hit & ~refused) if refused.any() else (actions, memory)
