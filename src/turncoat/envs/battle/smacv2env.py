"""Our battle behind the methods of SMACv2's wrapper, for code written against SMACv2."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.envs.battle.random_starts import REFLECTED_SHARE
from turncoat.envs.battle.records import MAP_SIZE
from turncoat.envs.battle.scenarios import RACES, SCENARIOS, SIZES, Scenario
from turncoat.envs.battle.starcraft2env import FIXED_OPTIONS, PROCESS_OPTIONS, StarCraft2Env
from turncoat.util.errors import InputError, look_up

# The options that SMACv2 adds, as its published configurations set them.
SMACV2_OPTIONS = FIXED_OPTIONS | {
    "obs_own_pos": True,
    "use_unit_ranges": True,
    "min_attack_range": 2,
    "conic_fov": False,
    "action_mask": True,
    "prob_obs_enemy": 1.0,
    "fully_observable": False,
    "obs_starcraft": True,
}
_IDLE_OPTIONS = ("num_fov_actions", "change_fov_with_move", "kill_unit_step_mul")
_STARTS = {
    "dist_type": "surrounded_and_reflect",
    "p": REFLECTED_SHARE,
    "map_x": MAP_SIZE,
    "map_y": MAP_SIZE,
}


def scenario_name(map_name: str, capability_config: Mapping[str, Any]) -> str:
    """Our name for what SMACv2 calls a map such as `10gen_zerg`, with its capability config."""
    race = look_up("SMACv2 map", map_name, {f"10gen_{race}": race for race in RACES})
    config = dict(capability_config)
    n_units = config.pop("n_units", None)
    sizes = n_units, config.pop("n_enemies", n_units)
    if sizes not in SIZES:
        known = ", ".join(f"{allies} and {enemies}" for allies, enemies in SIZES)
        raise InputError(f"n_units and n_enemies are {sizes}. The simulator has {known}.")
    units = RACES[race]
    listed = list(config.get("team_gen", {}).get("unit_types", ()))
    if sorted(listed) == sorted(units):  # their order changes nothing
        units = {name: units[name] for name in listed}
    teams = {
        "dist_type": "weighted_teams",
        "unit_types": list(units),
        "weights": [unit["share"] for unit in units.values()],
        "exception_unit_types": [name for name, unit in units.items() if "is_support" in unit],
        "observe": True,
    }
    for section, published in (("team_gen", teams), ("start_positions", _STARTS)):
        given = {"exception_unit_types": [], **config.pop(section, {})}
        for key, value in published.items():
            if np.asarray(given.get(key)).tolist() != value:
                raise InputError(
                    f"The battle simulator has SMACv2's published scenarios alone. For {race}, "
                    f"set {section}.{key} in capability_config to {value!r}."
                )
    for section in config:
        raise InputError(f"The battle simulator lacks {section}. Drop it from capability_config.")
    return Scenario(race, *map(int, sizes)).name


class StarCraftCapabilityEnvWrapper(StarCraft2Env):
    """One battle at a time. This is the simulator, not StarCraft II.

    `map_name` is SMACv2's, with a `capability_config`, or else ours, such as `zerg_5_vs_5`.
    """

    fixed_options = SMACV2_OPTIONS
    idle_options = (*PROCESS_OPTIONS, *_IDLE_OPTIONS)

    def __init__(
        self, map_name: str, *, capability_config: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        if capability_config is not None:
            name = scenario_name(map_name, capability_config)
        elif map_name.strip().casefold().startswith("10gen_"):
            raise InputError(f"{map_name} needs a capability_config, which gives its sizes.")
        else:
            name = look_up("SMACv2 scenario", map_name, SCENARIOS).name
        super().__init__(name, **options)
        self.map_name = map_name

    @property
    def env(self) -> Self:
        """SMACv2 keeps the game in this attribute of its wrapper."""
        return self

    def get_cap_size(self) -> int:
        return len(self._battle.role_names)

    def get_capabilities_agent(self, agent_id: int) -> Annotated[Floats, "type"]:
        return self.get_capabilities().reshape(self.n_agents, -1)[agent_id]

    def get_capabilities(self) -> Annotated[Floats, "agent*type"]:
        """Each agent's type bits in this episode."""
        bits = self._battle.blueprint.kinds["type_bit"][self._battle.roles()[0]]
        return np.eye(self.get_cap_size(), dtype=np.float32)[bits].ravel()

    def get_env_info(self) -> dict[str, int]:
        return super().get_env_info() | {"cap_shape": self.get_cap_size()}
