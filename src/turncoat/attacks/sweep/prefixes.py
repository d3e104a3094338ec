"""Plays the steps that episodes have in common once.

A sweep tries many hits on one seed, and each of those episodes is the clean one until its first
hit. Here such rows share one real episode, which is copied on the step where their actions part.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds, take_rows
from turncoat.core.env import Env, Step
from turncoat.core.native import NativeObs
from turncoat.core.spaces import Actions
from turncoat.core.team import Sight, Team


def sharing_prefixes(env: Env, team: Team, seeds: Sequence[int]) -> tuple[Env, Team]:
    """They play the same episodes as `env` and `team`, under an attack that forces actions."""
    if len(set(seeds)) == len(seeds) or not env.can_branch:
        return env, team
    shared = _SharedEnv(env)
    return shared, _SharedTeam(team, shared)


class _SharedEnv(Env):
    def __init__(self, env: Env) -> None:
        self._env, self.spec, self.role_names = env, env.spec, env.role_names
        self.real_rows: Annotated[Ints, "row"] = np.arange(0)
        self.first_rows: Annotated[Ints, "real_row"] = np.arange(0)  # of those that share each

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        self._group(seeds)
        return take_rows(self._env.reset(seeds[self.first_rows]), self.real_rows)

    def step(self, actions: Annotated[Actions, "row agent *dim"]) -> Step:
        before = self.real_rows
        if (actions != actions[self.first_rows][before]).any():
            self._group(np.column_stack([before, actions.reshape(len(actions), -1)]))
            self._env.branch(before[self.first_rows])
        return take_rows(self._env.step(actions[self.first_rows]), self.real_rows)

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        self._env.keep(self._group(self.real_rows[rows]))

    def spare_state(self) -> None:
        self._env.spare_state()

    def roles(self) -> Annotated[Ints, "row agent"]:
        return self._env.roles()[self.real_rows]

    def visible(self) -> Annotated[Bools, "row observer subject"] | None:
        return take_rows(self._env.visible(), self.real_rows)

    def native_obs(self) -> NativeObs | None:
        return take_rows(self._env.native_obs(), self.real_rows)

    def _group(self, keys: Annotated[Any, "row ..."]) -> Annotated[Any, "real_row ..."]:
        distinct, self.first_rows, self.real_rows = np.unique(
            keys, axis=0, return_index=True, return_inverse=True
        )
        return distinct


class _SharedTeam(Team):
    def __init__(self, team: Team, env: _SharedEnv) -> None:
        self._team, self._env = team, env
        self.output, self.defence = team.output, team.defence

    def start(self, rows: int) -> Memory:
        return self._team.start(rows)

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        scored = self._team.score(*take_rows((sight, memory), self._env.first_rows))
        return take_rows(scored, self._env.real_rows)

    def act(
        self, scores: Annotated[Floats, "row agent action"], legal: Bools, *rest: Any
    ) -> Annotated[Actions, "row agent *dim"]:
        return self._team.act(scores, legal, *rest)
