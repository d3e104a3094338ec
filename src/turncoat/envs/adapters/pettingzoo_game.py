"""PettingZoo's parallel API."""

from typing import Any

from gymnasium import spaces

from turncoat.envs.adapters.game import MAX_OBS_SIZE, Agent, Game, Turn
from turncoat.envs.adapters.spaces import describe_agent, find_mask
from turncoat.util.errors import InputError


class PettingZooGame(Game):
    def agents(self) -> list[Agent]:
        env = self.env
        if hasattr(env, "agent_iter"):
            raise InputError(
                "This is a turn-based (AEC) PettingZoo env. Give its parallel_env instead."
            )
        return [
            describe_agent(name, env.observation_space(name), env.action_space(name))
            for name in env.possible_agents
        ]

    def reset(self, seed: int) -> Turn:
        obs, infos = self.env.reset(seed=seed)
        self._finished: set[Any] = set()
        return self._turn(obs, infos, set(self.env.agents))

    def step(self, actions: dict[Any, Any]) -> Turn:
        obs, rewards, terminations, truncations, infos = self.env.step(actions)
        terminated = {name for name, flag in terminations.items() if flag}
        truncated = {name for name, flag in truncations.items() if flag} - terminated
        listed = set(self.env.agents)
        self._finished |= terminated | truncated | (actions.keys() - listed)
        # Some envs never empty `agents`, and some empty it without raising a flag.
        remaining = listed - self._finished
        return self._turn(obs, infos, remaining | truncated)._replace(
            rewards=rewards,
            over=not remaining,
            timed_out=bool(truncated),
            finished=frozenset(self._finished),
        )

    def state_size(self) -> int | None:
        space = getattr(self.env, "state_space", None)
        if isinstance(space, spaces.Box) and spaces.flatdim(space) <= MAX_OBS_SIZE:
            return spaces.flatdim(space)
        return None

    def state(self) -> Any:
        return self.env.state()

    def _turn(self, obs: dict[Any, Any], infos: dict[Any, Any], playing: set[Any]) -> Turn:
        masks = {name: find_mask(obs.get(name), infos.get(name)) for name in playing}
        return Turn(obs, masks, infos, playing)
