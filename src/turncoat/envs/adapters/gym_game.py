"""Gymnasium envs as EPyMARL uses them: one tuple entry for each agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from turncoat.core.native import NativeBox
from turncoat.envs.adapters.game import Agent, Game, Turn, attribute_limit
from turncoat.envs.adapters.masks import MaskFinder, SmacDeaths, by_agent, find_mask
from turncoat.envs.adapters.other_apis import modern_reset, modern_step, old_api
from turncoat.envs.adapters.spaces import describe_agents, list_actions, require_gymnasium
from turncoat.util.errors import InputError


class GymGame(Game):
    def __init__(self, env: Any, keep_finished: bool) -> None:
        super().__init__(env)
        self._keep_finished = keep_finished
        both = env.observation_space, env.action_space
        require_gymnasium(*both)
        if not all(isinstance(space, spaces.Tuple | list | tuple) for space in both):
            raise InputError(
                "A multi-agent Gymnasium env has a Tuple of spaces, one for each agent, for both "
                f"observations and actions. This one acts in {both[1]}."
            )
        self._spaces = {f"agent_{n}": pair for n, pair in enumerate(zip(*both, strict=True))}
        self._names = list(self._spaces)

    def agents(self) -> list[Agent]:
        return describe_agents(self._spaces, self)

    def reset(self, seed: int) -> Turn:
        self._steps_left = attribute_limit(getattr(self.env, "unwrapped", self.env)) or np.inf
        obs, info = modern_reset(self.env, seed)
        if isinstance(obs, Mapping):  # two agents' dicts pass for observations and an info
            raise old_api("its reset does not return (a tuple of observations, info)")
        self._masks, self._deaths = MaskFinder(self.env, self._names), SmacDeaths()
        self._staying = self._names
        return self._turn(obs, info)

    def step(self, actions: dict[Any, Any]) -> Turn:
        joint = tuple(
            actions[name] if name in actions else self._idle(name) for name in self._names
        )
        obs, rewards, terminated, truncated, info = modern_step(self.env, joint)
        self._steps_left -= 1
        ended = np.logical_or(terminated, truncated)
        over = bool(ended.all())
        if ended.size > 1 and not (over or self._keep_finished):
            self._let_go(by_agent("ending flags", ended.ravel(), self._names))
        is_shared = not np.ndim(rewards)
        return self._turn(obs, info)._replace(
            rewards=rewards if is_shared else by_agent("rewards", rewards, self._names),
            over=over,
            # rware and lbforaging report their own time limit as a termination.
            timed_out=over and (not np.all(terminated) or self._steps_left == 0),
        )

    def stated_limit(self) -> int | None:
        registered = getattr(getattr(self.env, "spec", None), "max_episode_steps", None)
        return min(filter(None, [registered, attribute_limit(self.env)]), default=None)

    def _let_go(self, has_ended: dict[str, Any]) -> None:
        staying = [name for name in self._names if not has_ended[name]]
        if back := [name for name in staying if name not in self._staying]:
            raise InputError(
                f"{back[0]} had terminated, so its policy was not asked to act, and now it has "
                "not. If such agents play on until all have finished, add the option "
                "keep_finished=true."
            )
        self._staying = staying

    def _idle(self, name: str) -> Any:
        """The tuple needs an entry even for an agent that has left."""
        actions = list_actions(name, self._spaces[name][1])
        if isinstance(actions, NativeBox):
            return actions.action(np.clip(0, actions.low, actions.high))
        return actions.action(0)

    def _turn(self, obs: Any, info: Any) -> Turn:
        names, is_shared = self._names, isinstance(info, Mapping)
        obs = by_agent("observations", obs, names)
        infos = dict.fromkeys(names, info) if is_shared else by_agent("infos", info, names)
        if (all_masks := find_mask(info)) is not None:
            masks = by_agent("action masks", all_masks, names)
        else:
            masks = self._masks.find(self._staying, obs, infos)
        playing = self._staying
        if self._masks.follows_smac:
            playing = self._deaths.living(playing, obs, masks)
        return Turn(obs, masks, infos, playing)
