"""PettingZoo's parallel API."""

from typing import Any

from gymnasium import spaces

from turncoat.envs.adapters.game import MAX_OBS_SIZE, Agent, Game, Turn
from turncoat.envs.adapters.masks import MaskFinder
from turncoat.envs.adapters.other_apis import modern_reset, modern_step
from turncoat.envs.adapters.spaces import describe_agents


class PettingZooGame(Game):
    names_agents = True

    def agents(self) -> list[Agent]:
        env, names = self.env, self.env.possible_agents
        own = {name: (env.observation_space(name), env.action_space(name)) for name in names}
        return describe_agents(own, self)

    def reset(self, seed: int) -> Turn:
        obs, infos = modern_reset(self.env, seed)
        self._masks = MaskFinder(self.env, list(self.env.possible_agents))
        self._finished: set[Any] = set()
        return self._turn(obs, infos, set(self.env.agents))

    def step(self, actions: dict[Any, Any]) -> Turn:
        obs, rewards, terminations, truncations, infos = modern_step(self.env, actions)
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
        masks = self._masks.find(playing, obs, infos)
        return Turn(obs, masks, infos, playing)
