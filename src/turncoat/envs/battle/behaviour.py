"""What one unit does in one loop."""

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.envs.battle.healing import choose_patient, heal, needs_healing
from turncoat.envs.battle.movement import fly, heading_to, rest, travel, turn_toward
from turncoat.envs.battle.records import (
    ENEMIES,
    HEAL,
    NOBODY,
    PLANTED,
    Record,
    Records,
    as_index,
    kernel,
    within,
)
from turncoat.envs.battle.targeting import update_target
from turncoat.envs.battle.weapons import strike

ARRIVAL_RADIUS = 1.0  # an attack-move ends this near its point, where a crowd cannot all stand


@kernel
def act(
    units: Records,
    stats: Records,
    arena: Record,
    routes: Ints,
    rng: Seeds,
    nearby: Ints,
    me: int,
    scans: bool,
) -> None:
    """Advance one living unit by one loop. `scans` is whether it is due to look for targets."""
    unit, stat = units[me], stats[me]
    _run_timers(unit)
    if stat.delivery == HEAL:
        busy = _tend(units, stats, arena, me)
    else:
        if stat.side == ENEMIES and unit.windup == 0:
            update_target(units, stats, arena, me, scans)
        busy = _fight(units, stats, arena, rng, me)
    if busy:
        unit.stance = PLANTED
    elif stat.speed > 0 and (unit.target != NOBODY or _still_travelling(unit, stat)):
        x, y = unit.goal_x, unit.goal_y
        if unit.target != NOBODY:
            x, y = units[unit.target].x, units[unit.target].y
        travel(units, stats, arena, routes, nearby, me, np.float64(x), np.float64(y))
    else:
        rest(units, stats, arena, nearby, me)


@kernel
def _run_timers(unit: Record) -> None:
    # A cooldown ends between loops; the remainder counts toward an attack that begins at once.
    if unit.cooldown > 0:
        unit.cooldown -= 1
    elif unit.windup == 0:
        unit.cooldown = 0
    if unit.backswing > 0:
        unit.backswing -= 1


@kernel
def _still_travelling(unit: Record, stat: Record) -> bool:
    squared_left = (unit.goal_x - unit.x) ** 2 + (unit.goal_y - unit.y) ** 2
    if stat.side == ENEMIES and squared_left < ARRIVAL_RADIUS**2:
        unit.has_goal = False
    return unit.has_goal


@kernel
def _fight(units: Records, stats: Records, arena: Record, rng: Seeds, me: int) -> bool:
    """Aim, wind up and strike. Returns whether that keeps the unit where it stands."""
    unit, stat = units[me], stats[me]
    if unit.target != NOBODY and units[unit.target].health <= 0:
        unit.target = NOBODY
    target = as_index(unit.target)
    reach = stat.range + stat.range_slack if unit.windup > 0 else stat.range
    if target == NOBODY or not within(units, stats, me, target, reach):
        unit.windup = 0
        return unit.backswing > 0
    heading_x, heading_y, _ = heading_to(unit, units[target].x, units[target].y)
    aimed = turn_toward(unit, stat, heading_x, heading_y) == 1
    if unit.windup > 0:
        unit.windup -= 1
    elif aimed and unit.cooldown <= 0:
        unit.windup, unit.strikes_left = stat.windup, stat.strikes
    else:
        return True
    if unit.windup == 0:
        strike(units, stats, arena, rng, me)
    return True


@kernel
def _tend(units: Records, stats: Records, arena: Record, me: int) -> bool:
    """Heal, if the patient is in range. Returns whether that keeps the medivac in place."""
    unit, stat = units[me], stats[me]
    if unit.target != NOBODY and not needs_healing(units[unit.target], stats[unit.target]):
        unit.target = NOBODY
    if unit.target == NOBODY and stat.side == ENEMIES:
        unit.target = choose_patient(units, stats, arena, me)
    if unit.target == NOBODY or not within(units, stats, me, as_index(unit.target), stat.range):
        return False
    heal(units, stats, me)
    fly(unit, stat, 0.0, 0.0)
    return True
