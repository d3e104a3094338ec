"""Turn a map into the arrays that the compiled battle reads."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Ints
from turncoat.envs.battle import records
from turncoat.envs.battle.healing import STARTING_ENERGY
from turncoat.envs.battle.maps import BattleMap
from turncoat.envs.battle.records import MAP_SIZE, NOBODY, Records
from turncoat.envs.battle.scoring import FULL_RETURN, KILL_REWARD, WIN_REWARD
from turncoat.envs.battle.spawn import Placed, place_groups
from turncoat.envs.battle.terrain import find_routes
from turncoat.envs.battle.unit_types import UNIT_TYPES


class Blueprint(NamedTuple):
    """What every battle on one map shares."""

    unit_names: tuple[str, ...]
    start: Annotated[Records, "unit"]
    stats: Annotated[Records, "unit"]
    arena: Annotated[Records, "1"]
    routes: Annotated[Ints, "goal cell"]  # empty where nothing is in the way


def build_blueprint(battle_map: BattleMap) -> Blueprint:
    """Place the units, give the agents their ids and work out the map's constants."""
    walkable = battle_map.cells()
    placed = place_groups(battle_map.allies + battle_map.enemies, walkable)
    n_allies = sum(group.count for group in battle_map.allies)
    ally_types = battle_map.types(0)
    placed[:n_allies] = sorted(placed[:n_allies], key=lambda p: (ally_types.index(p.unit), *p[1:]))
    stats = _stats(battle_map, placed, n_allies)
    arena = _arena(battle_map, stats, n_allies)
    return Blueprint(
        unit_names=tuple(unit.unit for unit in placed),
        start=_starting_units(battle_map, placed, stats, n_allies),
        stats=stats,
        arena=arena,
        routes=find_routes(walkable) if arena["has_obstacles"][0] else np.zeros((0, 0), np.int16),
    )


def _stats(battle_map: BattleMap, placed: list[Placed], n_allies: int) -> Records:
    stats = np.zeros(len(placed), records.STATS)
    for index, unit in enumerate(placed):
        side = int(index >= n_allies)
        for name, value in UNIT_TYPES[unit.unit].stats(side).items():
            stats[name][index] = value
        stats["type_bit"][index] = battle_map.types(side).index(unit.unit)
    if battle_map.enemy_order == "hunt":
        stats["scan"] = 2 * MAP_SIZE
    return stats


def _arena(battle_map: BattleMap, stats: Records, n_allies: int) -> Records:
    arena = np.zeros(1, records.ARENA)
    allies, enemies = stats[:n_allies], stats[n_allies:]
    most_types = max(len(battle_map.types(side)) for side in (0, 1))
    full_reward = WIN_REWARD + float((KILL_REWARD + enemies["health"] + enemies["shield"]).sum())
    arena["n_allies"] = n_allies
    arena["step_limit"] = battle_map.step_limit
    arena["type_bits"] = most_types if most_types > 1 else 0
    arena["shield_bits"] = allies["shield"].any(), enemies["shield"].any()
    arena["reward_scale"] = FULL_RETURN / full_reward
    arena["attack_spread"] = battle_map.attack_spread
    arena["has_banelings"] = (stats["delivery"] == records.BLAST).any()
    arena["walkable"] = walkable = battle_map.cells()
    ys, xs = np.nonzero(walkable)
    arena["left"], arena["right"] = xs.min(), xs.max() + 1
    arena["bottom"], arena["top"] = ys.min(), ys.max() + 1
    arena["has_obstacles"] = not walkable[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1].all()
    return arena


def _starting_units(
    battle_map: BattleMap, placed: list[Placed], stats: Records, n_allies: int
) -> Records:
    units = np.zeros(len(placed), records.UNIT)
    units["x"], units["y"] = np.transpose([(unit.x, unit.y) for unit in placed])
    units["health"], units["shield"] = stats["health"], stats["shield"]
    units["energy"] = STARTING_ENERGY
    units["target"] = NOBODY
    units["facing_y"] = -1  # the game creates units facing south
    enemies = units[n_allies:]
    enemies["has_goal"] = battle_map.enemy_order == "attack_move"
    enemies["goal_x"], enemies["goal_y"] = battle_map.attack_point or battle_map.allies[0].at
    return units
