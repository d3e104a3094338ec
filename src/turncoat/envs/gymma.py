"""Tag with our scripted prey, as EPyMARL's `gymma` takes it. Importing this registers its ids."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium import spaces

from turncoat.envs.export import parallel_env


class GymmaTag(gymnasium.Env):
    """Observations and actions are tuples, and the rewards a list, with one entry per agent."""

    def __init__(self, name: str) -> None:
        self._env = env = parallel_env(name)
        self.n_agents = len(env.possible_agents)
        self.observation_space = spaces.Tuple(env.observation_spaces.values())
        self.action_space = spaces.Tuple(env.action_spaces.values())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        return tuple(self._env.reset(seed)[0].values()), {}

    def step(self, actions: Sequence[int]) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        by_agent = dict(zip(self._env.agents, actions, strict=True))
        obs, rewards, _, truncated, _ = self._env.step(by_agent)
        return tuple(obs.values()), list(rewards.values()), False, all(truncated.values()), {}


for _name in ("tag", "tag:mpe2"):
    gymnasium.register(
        f"turncoat-{_name.replace(':', '-')}-v0",
        entry_point=f"{__name__}:GymmaTag",
        kwargs={"name": _name},
        disable_env_checker=True,  # it expects a single agent's reward
    )
