"""Gymnasium envs as EPyMARL uses them: one tuple entry for each agent."""

from typing import Any

import numpy as np
from gymnasium import spaces

from turncoat.envs.adapters.game import Agent, Game, Turn, attribute_limit
from turncoat.envs.adapters.spaces import describe_agent, find_mask
from turncoat.util.errors import InputError


class GymGame(Game):
    def agents(self) -> list[Agent]:
        both = self.env.observation_space, self.env.action_space
        if not all(isinstance(space, spaces.Tuple | list | tuple) for space in both):
            raise InputError(
                "A multi-agent Gymnasium env has a Tuple of spaces, one for each agent, for both "
                f"observations and actions. This one acts in {both[1]}."
            )
        pairs = enumerate(zip(*both, strict=True))
        return [describe_agent(f"agent_{index}", *pair) for index, pair in pairs]

    def reset(self, seed: int) -> Turn:
        self._names = [f"agent_{index}" for index in range(len(self.env.action_space))]
        self._steps_left = attribute_limit(getattr(self.env, "unwrapped", self.env)) or np.inf
        return self._turn(*self.env.reset(seed=seed))

    def step(self, actions: dict[Any, Any]) -> Turn:
        joint = tuple(actions[name] for name in self._names)
        obs, rewards, terminated, truncated, info = self.env.step(joint)
        self._steps_left -= 1
        over = bool(np.logical_or(terminated, truncated).all())
        return self._turn(obs, info)._replace(
            rewards=self._by_agent("rewards", rewards) if np.ndim(rewards) else rewards,
            over=over,
            # rware and lbforaging report their own time limit as a termination.
            timed_out=over and (not np.all(terminated) or self._steps_left == 0),
        )

    def stated_limit(self) -> int | None:
        registered = getattr(getattr(self.env, "spec", None), "max_episode_steps", None)
        return min(filter(None, [registered, attribute_limit(self.env)]), default=None)

    def _turn(self, obs: Any, info: dict[str, Any]) -> Turn:
        by_agent, joint_mask = self._by_agent("observations", obs), find_mask(info)
        if joint_mask is None:
            masks = {name: find_mask(own) for name, own in by_agent.items()}
        else:
            masks = self._by_agent("action masks", joint_mask)
        return Turn(by_agent, masks, dict.fromkeys(self._names, info), self._names)

    def _by_agent(self, what: str, values: Any) -> dict[str, Any]:
        if len(values) != len(self._names):
            raise InputError(
                f"It gave {len(values)} {what} for {len(self._names)} agents. Give one each."
            )
        return dict(zip(self._names, values, strict=True))
