"""A user's own subclass of Team, with everything that it returns checked."""

from typing import Annotated

import numpy as np
from torch import Tensor

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds, one_hot
from turncoat.core.spaces import Box
from turncoat.core.team import BOX_OUTPUTS, Sight, Team
from turncoat.nets.user import checks
from turncoat.util.errors import InputError


class CheckedTeam(Team):
    def __init__(self, team: Team, box: Box | None) -> None:
        self._team, self._box = team, box
        self.output, self.samples = team.output, team.samples
        if box and team.output not in BOX_OUTPUTS:
            raise InputError(
                "The env's actions are continuous: set the team's output to 'actions' or "
                f"'gaussian'. {checks.CHECK_BOTH}"
            )
        self.differentiable = team.differentiable

    def start(self, rows: int) -> Memory:
        with checks.running("The team's start", checks.CHECK_BOTH):
            return self._team.start(rows)

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        with checks.running("The team's score", checks.CHECK_BOTH):
            answer, memory = self._team.score(sight, memory)
            scores = np.asarray(answer, np.float32)
        shape, box = sight.legal.shape, self._box
        if box:
            shape = (*sight.alive.shape, box.dims * (2 if self.output == "gaussian" else 1))
        if scores.shape != shape:
            raise InputError(
                f"The team's scores have shape {scores.shape}, not {shape}. {checks.CHECK_BOTH}"
            )
        return (checks.finite_points if box else checks.finite_scores)(scores, sight), memory

    def score_agent(
        self, agent: int, obs: Annotated[Tensor, "row obs"], sight: Sight, memory: Memory
    ) -> Annotated[Tensor, "row action"]:
        with checks.running("The team's score_agent", checks.CHECK_BOTH):
            return self._team.score_agent(agent, obs, sight, memory)

    def choose_points(
        self,
        scores: Annotated[Floats, "row agent output"],
        box: Box,
        seeds: Annotated[Seeds, "row"],
        step: int,
    ) -> Annotated[Floats, "row agent dim"]:
        with checks.running("The team's choose_points", checks.CHECK_BOTH):
            points = np.asarray(self._team.choose_points(scores, box, seeds, step), np.float32)
        if points.shape != (shape := (len(seeds), *box.low.shape)) or np.isnan(points).any():
            raise InputError(f"The team's choose_points must give numbers of shape {shape}.")
        return points

    def choose(
        self,
        scores: Annotated[Floats, "row agent action"],
        legal: Annotated[Bools, "row agent action"],
        seeds: Annotated[Seeds, "row"],
        step: int,
    ) -> Annotated[Ints, "row agent"]:
        with checks.running("The team's choose", checks.CHECK_BOTH):
            actions = np.asarray(self._team.choose(scores, legal, seeds, step))
        if actions.shape != legal.shape[:2] or actions.dtype.kind not in "iu":
            raise InputError(f"The team's choose must give integers of shape {legal.shape[:2]}.")
        is_legal = (one_hot(actions, legal.shape[2]) * legal).any(axis=-1)
        if not is_legal.all():
            row, agent = np.argwhere(~is_legal)[0]
            allowed = np.flatnonzero(legal[row, agent]).tolist()
            raise checks.illegal(agent, actions[row, agent], allowed, "Choose among them.")
        return actions
