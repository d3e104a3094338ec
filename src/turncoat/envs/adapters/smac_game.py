"""SMAC's `StarCraft2Env`, and anything with its methods."""

import inspect
from contextlib import suppress
from typing import Any

import numpy as np

from turncoat.core.native import NativeSpaces
from turncoat.envs.adapters.game import Agent, Game, Turn, layers, takes_seed, win_key_in
from turncoat.envs.adapters.masks import SmacDeaths, by_agent
from turncoat.util.errors import InputError


class SmacGame(Game):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.is_real_game = any(hasattr(layer, "_sc2_proc") for layer in layers(env))
        self._facts = env.get_env_info()
        self._names = [f"agent_{index}" for index in range(self._facts["n_agents"])]

    def agents(self) -> list[Agent]:
        unbounded = np.full(self._facts["obs_shape"], np.inf).ravel()
        native = NativeSpaces.plain(len(unbounded), self._facts["n_actions"])
        return [Agent(name, -unbounded, unbounded, np.ravel, native) for name in self._names]

    def win_key(self, max_steps: int) -> str | None:
        """A reset gives no info here, so it takes an episode to see whether wins are reported."""
        if self.is_real_game:
            return "battle_won"
        turn, rng = self.reset(0), np.random.default_rng(0)
        for _ in range(max_steps):
            legal = {name: np.flatnonzero(mask) for name, mask in turn.masks.items()}
            turn = self.step(
                {name: int(rng.choice(own)) for name, own in legal.items() if own.size}
            )
            if turn.over or win_key_in(turn):
                break
        return win_key_in(turn)

    def reset(self, seed: int) -> Turn:
        self._steps_left, self._deaths = self.stated_limit(), SmacDeaths()
        self._seed(seed)  # EPyMARL's wrappers take a seed on reset too, which some of them ignore
        if takes_seed(self.env.reset):
            self.env.reset(seed=seed)
        else:
            self.env.reset()
        return self._turn({})

    def step(self, actions: dict[Any, Any]) -> Turn:
        *outcome, info = self.env.step([actions.get(name, 0) for name in self._names])
        # EPyMARL's wrapper gives (obs, reward, terminated, truncated) for SMAC's (reward, done).
        reward, *endings = outcome if len(outcome) == 2 else outcome[1:]
        over = any(endings)
        if over and not info and hasattr(self.env, "full_restart"):
            raise InputError("StarCraft II crashed, and SMAC restarted it in mid-episode.")
        self._steps_left -= 1
        turn = self._turn(info)
        timed_out = self._steps_left == 0 and bool(turn.playing)
        return turn._replace(rewards=reward, over=over, timed_out=over and timed_out)

    def state_size(self) -> int:
        return int(np.prod(self._facts["state_shape"]))

    def state(self) -> Any:
        return self.env.get_state()

    def stated_limit(self) -> int:
        return int(self._facts["episode_limit"])

    def _seed(self, seed: int) -> None:
        """SMAC's `seed()` only reports `_seed`, which its first reset reads to launch the game."""
        for layer in layers(self.env):
            if hasattr(layer, "_seed") and not callable(layer._seed):
                layer._seed = seed
        method = getattr(self.env, "seed", None)
        if callable(method) and inspect.signature(method).parameters:
            with suppress(NotImplementedError):  # as in PyMARL's base class
                method(seed)

    def _turn(self, info: dict[str, Any]) -> Turn:
        obs = by_agent("observations", self.env.get_obs(), self._names)
        masks = by_agent("action masks", self.env.get_avail_actions(), self._names)
        playing = self._deaths.living(self._names, obs, masks)
        return Turn(obs, masks, dict.fromkeys(self._names, info), playing)
