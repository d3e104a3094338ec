"""Turn a map, or one of SMACv2's scenarios, into the arrays that the compiled battle reads."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.envs.battle import records
from turncoat.envs.battle.healing import STARTING_ENERGY
from turncoat.envs.battle.maps import BattleMap
from turncoat.envs.battle.records import ALLIES, ENEMIES, MAP_SIZE, NOBODY, Records
from turncoat.envs.battle.scenarios import RACES, STEP_LIMIT, Scenario
from turncoat.envs.battle.scoring import FULL_RETURN, KILL_REWARD, WIN_REWARD
from turncoat.envs.battle.terrain import WALL_CLEARANCE, find_routes
from turncoat.envs.battle.unit_types import UNIT_TYPES

# In SMAC every unit sees as far, and is offered attacks from as far, whatever its weapon.
SMAC_SENSES = {"sight": 9, "offer_range": 6}


class Blueprint(NamedTuple):
    """What every battle on one map shares."""

    kind_names: tuple[str, ...]
    kinds: Annotated[Records, "kind"]  # the allies' in the order of their ids, then the enemies'
    start: Annotated[Records, "unit"]  # in creation order, each on its group's point
    arena: Annotated[Records, "1"]
    routes: Annotated[Ints, "goal cell"]  # empty where nothing is in the way

    @property
    def n_allies(self) -> int:
        return int(self.arena["n_allies"][0])

    @property
    def is_smacv2(self) -> bool:
        return bool(self.arena["is_smacv2"][0])


def build_blueprint(battle_map: BattleMap) -> Blueprint:
    """For a map with fixed teams and starting points."""
    keys = [(side, name) for side in (ALLIES, ENEMIES) for name in battle_map.types(side)]
    walkable = battle_map.cells()
    kinds = _table(
        [
            (side, name, SMAC_SENSES | {"type_bit": battle_map.types(side).index(name)})
            for side, name in keys
        ],
        walkable,
    )
    if battle_map.enemy_order == "hunt":
        kinds["scan"][kinds["side"] == ENEMIES] = 2 * MAP_SIZE
    created = [
        (keys.index((side, group.unit)), *group.at)
        for side, groups in enumerate(battle_map.sides)
        for group in groups
        for _ in range(group.count)
    ]
    start = _fresh_units(len(created))
    start["kind"], start["x"], start["y"] = zip(*created, strict=True)
    n_allies = sum(group.count for group in battle_map.allies)
    enemies = start[n_allies:]
    enemies["has_goal"] = battle_map.enemy_order == "attack_move"
    enemies["goal_x"], enemies["goal_y"] = battle_map.attack_point or battle_map.allies[0].at

    counts = np.bincount(start["kind"], minlength=len(kinds))
    arena = _arena(kinds, counts, walkable, n_allies, battle_map.step_limit)
    arena["attack_spread"] = battle_map.attack_spread
    routes = find_routes(walkable) if arena["has_obstacles"][0] else _no_routes()
    return Blueprint(tuple(name for _, name in keys), kinds, start, arena, routes)


def scenario_blueprint(scenario: Scenario) -> Blueprint:
    """For SMACv2, where each episode draws its teams and starting points."""
    race = RACES[scenario.race]
    keys = [(side, name) for side in (ALLIES, ENEMIES) for name in sorted(race)]
    everywhere = np.ones((MAP_SIZE, MAP_SIZE), bool)
    kinds = _table(
        [(side, name, race[name] | {"type_bit": list(race).index(name)}) for side, name in keys],
        everywhere,
    )
    # SMACv2 scales rewards by the enemies of a process's first episode. An episode of ours
    # depends on its seed alone, so the average enemy stands in for them.
    counts = kinds["share"] * np.where(kinds["side"], scenario.n_enemies, scenario.n_allies)
    arena = _arena(kinds, counts, everywhere, scenario.n_allies, STEP_LIMIT)
    arena["is_smacv2"] = True
    start = _fresh_units(scenario.n_allies + scenario.n_enemies)
    return Blueprint(tuple(name for _, name in keys), kinds, start, arena, _no_routes())


def _table(
    rows: list[tuple[int, str, Mapping[str, float]]], walkable: Annotated[Bools, "y x"]
) -> Annotated[Records, "kind"]:
    """From each kind's side, its unit type, and the stats that the map adds."""
    kinds = np.zeros(len(rows), records.STATS)
    for kind, (side, name, added) in enumerate(rows):
        for field, value in (UNIT_TYPES[name].stats(side) | dict(added)).items():
            kinds[field][kind] = value
    ys, xs = np.nonzero(walkable)
    flies = kinds["layer"] == records.AIR
    for low, high, cells in (("left", "right", xs), ("bottom", "top", ys)):
        kinds[low] = np.where(flies, 0, cells.min()) + WALL_CLEARANCE
        kinds[high] = np.where(flies, MAP_SIZE, cells.max() + 1) - WALL_CLEARANCE
    return kinds


def _arena(
    kinds: Records,
    counts: Annotated[Floats | Ints, "kind"],
    walkable: Annotated[Bools, "y x"],
    n_allies: int,
    step_limit: int,
) -> Records:
    arena = np.zeros(1, records.ARENA)
    sides = [kinds["side"] == side for side in (ALLIES, ENEMIES)]
    most_types = max(side.sum() for side in sides)
    worth = counts * (KILL_REWARD + kinds["health"] + kinds["shield"])
    arena["n_allies"] = n_allies
    arena["step_limit"] = step_limit
    arena["type_bits"] = most_types if most_types > 1 else 0
    arena["shield_bits"] = [(counts * kinds["shield"])[side].any() for side in sides]
    arena["reward_scale"] = FULL_RETURN / (WIN_REWARD + worth[sides[ENEMIES]].sum())
    arena["has_banelings"] = (kinds["delivery"] == records.BLAST).any()
    arena["widest_radius"] = kinds["radius"].max()
    arena["fastest_closing"] = 2 * max(kinds["speed"].max(), records.TINY)
    arena["walkable"] = walkable
    ys, xs = np.nonzero(walkable)
    arena["has_obstacles"] = not walkable[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1].all()
    return arena


def _fresh_units(count: int) -> Annotated[Records, "unit"]:
    units = np.zeros(count, records.UNIT)
    units["energy"] = STARTING_ENERGY
    units["target"] = units["missile_target"] = units["spotter"] = NOBODY
    units["facing_y"] = -1  # the game creates units facing south
    return units


def _no_routes() -> Annotated[Ints, "0 0"]:
    return np.zeros((0, 0), np.int16)
