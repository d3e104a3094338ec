"""Our simulators as PettingZoo parallel environments, for training with other libraries."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from turncoat.core.arrays import Floats
from turncoat.core.env import Env
from turncoat.core.spaces import Actions
from turncoat.envs.names import make_env

ByAgent = dict[str, Any]


class ExportedEnv(ParallelEnv):
    """One episode of a batched env. The agents' rewards are equal and sum to the team's.

    The dead stay in `agents` until the end, with only their no-op legal, so that they share in
    what the team earns later. Infos hold `action_mask`, `alive` and, where there are wins, `won`.
    An illegal action is replaced by the first legal one, since many libraries ignore masks. A
    continuous one is clipped to its box, and has no mask.
    """

    def __init__(self, env: Env) -> None:
        self.batched, spec = env, env.spec
        self.metadata = {"name": spec.name, "render_modes": []}
        self.render_mode = None
        self.max_cycles = spec.max_steps
        self.possible_agents = [
            f"{role.replace(' ', '_')}_{index}" for index, role in enumerate(spec.roles)
        ]
        self.agents: list[str] = []
        self.observation_spaces = self._by_agent(map(spaces.Box, spec.obs_low, spec.obs_high))
        self.action_spaces = self._by_agent(
            map(spaces.Box, spec.box.low, spec.box.high)
            if spec.box
            else (spaces.Discrete(spec.n_actions) for _ in self.possible_agents)
        )
        self.state_space = spaces.Box(-np.inf, np.inf, (spec.state_size,))
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._now = self.batched.reset(self._rng.integers(2**64, size=1, dtype=np.uint64))
        self.agents = list(self.possible_agents)
        return self._by_agent(self._now.obs[0]), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise RuntimeError("No episode is running. Call reset() first.")
        joint = self._joint([actions[agent] for agent in self.agents])
        now = self._now = self.batched.step(joint[None])
        shared = (now.reward.astype(float) / len(joint), now.terminated, now.truncated)
        rewards, terminated, truncated = (dict.fromkeys(self.agents, x.item()) for x in shared)
        if now.terminated[0] or now.truncated[0]:
            self.agents = []
        return self._by_agent(now.obs[0]), rewards, terminated, truncated, self._infos()

    def state(self) -> Floats:
        return self._now.state[0].copy()

    def close(self) -> None:
        self.batched.close()

    def _joint(self, actions: list[Any]) -> Annotated[Actions, "agent *dim"]:
        if box := self.batched.spec.box:
            points = np.array(actions, np.float32)
            if points.shape != box.low.shape or np.isnan(points).any():
                raise ValueError(f"Each action must be {box.dims} numbers, not {points.tolist()}.")
            return box.clip(points)
        joint, legal = np.array([int(action) for action in actions]), self._now.legal[0]
        if not ((joint >= 0) & (joint < legal.shape[1])).all():
            raise ValueError(f"Actions run from 0 to {legal.shape[1] - 1}, not {joint.tolist()}.")
        return np.where(legal[np.arange(len(joint)), joint], joint, legal.argmax(axis=1))

    def _infos(self) -> ByAgent:
        now = self._now
        outcome = {"won": bool(now.won[0])} if self.batched.spec.has_wins else {}
        is_discrete = self.batched.spec.box is None
        masks = [
            {"action_mask": own.astype(np.int8)} if is_discrete else {} for own in now.legal[0]
        ]
        return self._by_agent(
            {**mask, "alive": bool(alive), **outcome}
            for mask, alive in zip(masks, now.alive[0], strict=True)
        )

    def _by_agent(self, values: Any) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))


def parallel_env(name: str, *, opponent: str | Path | None = None) -> ExportedEnv:
    """Any name that `make_env` takes, such as "battle:2s3z", as a PettingZoo ParallelEnv."""
    return ExportedEnv(make_env(name, opponent=opponent))
