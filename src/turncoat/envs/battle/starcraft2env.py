"""Our battle behind the methods of SMAC's `StarCraft2Env`, for code written against SMAC."""

import secrets
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.seeds import episode_seeds
from turncoat.envs.battle import make_battle
from turncoat.util.errors import InputError, unknown_name

# SMAC's options that the simulator has at their default alone.
FIXED_OPTIONS = {
    "step_mul": 8,
    "move_amount": 2,
    "difficulty": "7",
    "obs_all_health": True,
    "obs_own_health": True,
    "obs_last_action": False,
    "obs_pathing_grid": False,
    "obs_terrain_height": False,
    "obs_instead_of_state": False,
    "obs_timestep_number": False,
    "state_timestep_number": False,
    "reward_sparse": False,
    "reward_only_positive": True,
    "reward_death_value": 10,
    "reward_win": 200,
    "reward_defeat": 0,
    "reward_negative_scale": 0.5,
    "reward_scale": True,
    "reward_scale_rate": 20,
    "heuristic_ai": False,
    "heuristic_rest": False,
}
# These concern the game's process, and so have nothing to act on.
PROCESS_OPTIONS = (
    *("game_version", "replay_dir", "replay_prefix"),
    *("window_size_x", "window_size_y", "debug"),
)


def changed_options(options: dict[str, Any], fixed: dict[str, Any] = FIXED_OPTIONS) -> list[str]:
    """Those of SMAC's options that are set to something that the simulator lacks."""
    return [
        name
        for name, default in fixed.items()
        if name in options and default not in (options[name], str(options[name]))
    ]


class StarCraft2Env:
    """One battle at a time. This is the simulator, not StarCraft II."""

    fixed_options: ClassVar[dict[str, Any]] = FIXED_OPTIONS
    idle_options: ClassVar[tuple[str, ...]] = PROCESS_OPTIONS

    def __init__(
        self,
        map_name: str = "8m",
        *,
        seed: int | None = None,
        continuing_episode: bool = False,
        state_last_action: bool = True,
        **options: Any,
    ) -> None:
        self._check_options(options)
        self._battle = make_battle(map_name)
        spec = self._battle.spec
        self.map_name = map_name
        self.continuing_episode = continuing_episode
        self.n_agents, self.n_actions = spec.n_agents, spec.n_actions
        self.n_enemies = len(self._battle.blueprint.start) - spec.n_agents
        self.episode_limit = spec.max_steps
        self.battles_won = self.battles_game = self.timeouts = 0
        left_out = 0 if state_last_action else spec.n_agents * spec.n_actions
        self._state_size = spec.state_size - left_out
        self.reset(seed=secrets.randbits(32) if seed is None else seed)
        self._episodes = 0  # that reset only makes the getters work from the start

    def _check_options(self, options: dict[str, Any]) -> None:
        known = [*self.fixed_options, *self.idle_options]
        if unknown := [name for name in options if name not in known]:
            own = ("map_name", "seed", "continuing_episode", "state_last_action")
            raise unknown_name("SMAC option", unknown[0], [*own, *known])
        for name in changed_options(options, self.fixed_options):
            raise InputError(
                f"The battle simulator does not implement {name}={options[name]!r}. "
                f"Leave it at {self.fixed_options[name]!r}."
            )

    def reset(self, seed: int | None = None) -> tuple[list[Floats], Floats]:
        """Start the next episode or, given a seed, the first of that seed's."""
        if seed is not None:
            self.seed(seed)
        self._now = self._battle.reset(episode_seeds(self._root_seed, "smac", 1, self._episodes))
        self._episodes += 1
        return self.get_obs(), self.get_state()

    def step(self, actions: Sequence[Any]) -> tuple[float, bool, dict[str, Any]]:
        """Returns the reward, whether the episode is over (by the clock too), and `info`."""
        if self._now.terminated[0] or self._now.truncated[0]:
            raise InputError("The episode is over. Call reset() before the next step().")
        if len(actions) != self.n_agents:
            raise InputError(f"Give one action for each of the {self.n_agents} agents.")
        self._now = now = self._battle.step(np.array([[int(action) for action in actions]]))
        won, timed_out = bool(now.won[0]), bool(now.truncated[0])
        over = timed_out or bool(now.terminated[0])
        dead = self._battle.world.units["health"][0] <= 0
        info = {
            "battle_won": won,
            "dead_allies": int(np.count_nonzero(dead[: self.n_agents])),
            "dead_enemies": int(np.count_nonzero(dead[self.n_agents :])),
        }
        if timed_out and self.continuing_episode:
            info["episode_limit"] = True
        self.battles_won += won
        self.battles_game += over
        self.timeouts += timed_out
        return float(now.reward[0]), over, info

    def seed(self, seed: int | None = None) -> int:
        """Return the seed, as SMAC does; given one, start its episodes at the next reset."""
        if seed is not None:
            self._root_seed, self._episodes = int(seed), 0
        return self._root_seed

    def get_obs(self) -> list[Annotated[Floats, "obs"]]:
        return list(self._now.obs[0].copy())

    def get_obs_agent(self, agent_id: int) -> Annotated[Floats, "obs"]:
        return self._now.obs[0, agent_id].copy()

    def get_state(self) -> Annotated[Floats, "state"]:
        return self._now.state[0, : self._state_size].copy()

    def get_avail_actions(self) -> list[list[int]]:
        return self._now.legal[0].astype(int).tolist()

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        return self._now.legal[0, agent_id].astype(int).tolist()

    def get_obs_size(self) -> int:
        return self._battle.spec.obs_size

    def get_state_size(self) -> int:
        return self._state_size

    def get_total_actions(self) -> int:
        return self.n_actions

    def get_env_info(self) -> dict[str, int]:
        return {
            "state_shape": self.get_state_size(),
            "obs_shape": self.get_obs_size(),
            "n_actions": self.n_actions,
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
        }

    def get_stats(self) -> dict[str, float]:
        return {
            "battles_won": self.battles_won,
            "battles_game": self.battles_game,
            "battles_draw": self.timeouts,
            "win_rate": self.battles_won / max(self.battles_game, 1),
            "timeouts": self.timeouts,
            "restarts": 0,
        }

    def render(self, mode: str = "human") -> None:
        raise InputError("The battle simulator has no window. `turncoat audit` draws replays.")

    def save_replay(self) -> None:
        raise InputError("The battle simulator cannot write StarCraft II replays.")

    def close(self) -> None:
        """There is no game process to stop."""
