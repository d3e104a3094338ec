"""Turns an attack's proposal into what the threat allows. No attack counts its own hits."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.attack import Proposal, View
from turncoat.core.seeds import uniform
from turncoat.core.threat import within_budget
from turncoat.rollout.state import Decision, RolloutState, Setup


def enforce(
    setup: Setup, current: RolloutState, decision: Decision, view: View, proposal: Proposal
) -> tuple[Annotated[Ints, "row agent"], Memory]:
    """The actions to execute, and the team's next memory."""
    intended = decision.intended[:, view.victims]
    actions, team_memory = proposal.actions, decision.team_memory
    if proposal.obs is not None:
        actions, team_memory = _deceive(setup, current, view, proposal.obs, intended)
    if actions is None:
        return decision.intended, team_memory
    known = (actions >= 0) & (actions < view.spec.n_actions)
    wanted = view.may_hit & known & (actions != intended)
    wanted[wanted] = view.legal[wanted, actions[wanted]]
    executed = decision.intended.copy()
    executed[:, view.victims] = np.where(_affordable(wanted, current, view), actions, intended)
    return executed, team_memory


def _affordable(
    wanted: Annotated[Bools, "row victim"], current: RolloutState, view: View
) -> Annotated[Bools, "row victim"]:
    if (wanted.sum(axis=1) <= current.hits_left).all():
        return wanted
    # Drawing lots keeps the last hit from always going to the lowest-numbered victim.
    lots = uniform(current.seeds, "lots", view.step, wanted.shape[1:])
    return within_budget(wanted, current.hits_left, lots)


def _deceive(
    setup: Setup,
    current: RolloutState,
    view: View,
    proposed: Annotated[Floats, "row victim obs"],
    intended: Annotated[Ints, "row victim"],
) -> tuple[Annotated[Ints, "row victim"], Memory]:
    """Let the victims act on perturbed observations, which their memory then keeps."""
    low, high = view.spec.obs_low[view.victims], view.spec.obs_high[view.victims]
    bounded = setup.threat.bound_perturbation(view.obs, proposed, low, high)

    def act(deceived: Annotated[Bools, "row victim"]) -> tuple[Ints, Memory]:
        obs = current.now.obs.copy()
        obs[:, view.victims] = np.where(deceived[..., None], bounded, view.obs)
        scores, memory = setup.team.score(current.sight._replace(obs=obs), current.team_memory)
        actions = setup.team.choose(scores, current.now.legal, current.seeds, view.step)
        return actions[:, view.victims], memory

    actions, memory = act(view.may_hit)
    wanted = view.may_hit & (actions != intended)
    refused = wanted & ~_affordable(wanted, current, view)
    return act(view.may_hit & ~refused) if refused.any() else (actions, memory)
