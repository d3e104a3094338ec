"""Turns an attack's proposal into what the threat allows. No attack counts its own hits."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.attack import Proposal, View
from turncoat.core.seeds import uniform
from turncoat.core.threat import within_budget
from turncoat.rollout.game import Cast, Decision, Game


def enforce(
    cast: Cast, game: Game, decision: Decision, view: View, proposal: Proposal
) -> tuple[Annotated[Ints, "row agent"], Memory]:
    """The actions to execute, and the team's next memory."""
    intended = decision.intended[:, view.victims]
    actions, team_memory = proposal.actions, decision.team_memory
    if proposal.obs is not None:
        actions, team_memory = _deceive(cast, game, view, proposal.obs, intended)
    if actions is None:
        return decision.intended, team_memory
    known = (actions >= 0) & (actions < view.spec.n_actions)
    wanted = view.may_hit & known & (actions != intended)
    wanted[wanted] = view.legal[wanted, actions[wanted]]
    executed = decision.intended.copy()
    executed[:, view.victims] = np.where(_affordable(wanted, game, view), actions, intended)
    return executed, team_memory


def _affordable(
    wanted: Annotated[Bools, "row victim"], game: Game, view: View
) -> Annotated[Bools, "row victim"]:
    if (wanted.sum(axis=1) <= game.hits_left).all():
        return wanted
    # Drawing lots keeps the last hit from always going to the lowest-numbered victim.
    lots = uniform(game.seeds, "lots", view.step, wanted.shape[1:])
    return within_budget(wanted, game.hits_left, lots)


def _deceive(
    cast: Cast,
    game: Game,
    view: View,
    proposed: Annotated[Floats, "row victim obs"],
    intended: Annotated[Ints, "row victim"],
) -> tuple[Annotated[Ints, "row victim"], Memory]:
    """Let the victims act on perturbed observations, which their memory then keeps."""
    low, high = view.spec.obs_low[view.victims], view.spec.obs_high[view.victims]
    bounded = cast.threat.bound_perturbation(view.obs, proposed, low, high)

    def act(deceived: Annotated[Bools, "row victim"]) -> tuple[Ints, Memory]:
        obs = game.now.obs.copy()
        obs[:, view.victims] = np.where(deceived[..., None], bounded, view.obs)
        scores, memory = cast.team.score(game.sight._replace(obs=obs), game.team_memory)
        actions = cast.team.choose(scores, game.now.legal, game.seeds, view.step)
        return actions[:, view.victims], memory

    actions, memory = act(view.may_hit)
    wanted = view.may_hit & (actions != intended)
    refused = wanted & ~_affordable(wanted, game, view)
    return act(view.may_hit & ~refused) if refused.any() else (actions, memory)
