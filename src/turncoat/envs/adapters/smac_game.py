"""SMAC's `StarCraft2Env`, and anything with its methods."""

from typing import Any

import numpy as np

from turncoat.envs.adapters.game import Agent, Game, Turn, takes_seed
from turncoat.util.errors import InputError


class SmacGame(Game):
    is_real_game = True
    win_key = "battle_won"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._facts = env.get_env_info()
        self._names = [f"agent_{index}" for index in range(self._facts["n_agents"])]

    def agents(self) -> list[Agent]:
        unbounded = np.full(self._facts["obs_shape"], np.inf).ravel()
        actions = range(self._facts["n_actions"])
        return [Agent(name, -unbounded, unbounded, np.ravel, actions) for name in self._names]

    def reset(self, seed: int) -> Turn:
        self._steps_left = self.stated_limit()
        if takes_seed(self.env.reset):
            self.env.reset(seed=seed)
        else:
            if hasattr(self.env, "_seed"):
                self.env._seed = seed  # SMAC reads it when its first reset launches the game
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

    def _turn(self, info: dict[str, Any]) -> Turn:
        obs = dict(zip(self._names, self.env.get_obs(), strict=True))
        masks = dict(zip(self._names, self.env.get_avail_actions(), strict=True))
        # The dead have the no-op alone.
        playing = [name for name, mask in masks.items() if any(mask[1:]) or not mask[0]]
        return Turn(obs, masks, dict.fromkeys(self._names, info), playing)
