"""What one unit does in one loop: follow its order and, if it is an enemy, pick its targets."""

import math

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.envs.battle.healing import choose_patient, heal, needs_healing
from turncoat.envs.battle.movement import fly, heading_to, rest, travel, turn_toward
from turncoat.envs.battle.records import (
    HEAL,
    NOBODY,
    PLANTED,
    Record,
    Records,
    kernel,
    squared_distance,
    within,
)
from turncoat.envs.battle.weapons import can_hit, strike

SCAN_INTERVAL = 2  # loops between an enemy's looks for a target
SWITCH_MARGIN = 0.0  # TUNE
LOSE_RANGE = 21.0  # TUNE
BACKSWING_HOLDS = 1.0  # TUNE
ALLY_BACKSWING = 0.0  # TUNE
HEALER_RANK = 0.0  # TUNE
ATTACKER_RANK = 0.0  # TUNE
EDGE_DISTANCE = 1.0  # TUNE
FIRE_ALIGNMENT = 0.999  # TUNE
ALLY_AUTOCAST = 0.0  # TUNE
ARRIVAL = 1.0  # TUNE
STAY_SLACK = 0.0  # TUNE
RETARGET_READY = 0.0  # TUNE
SCAN_ON_DEATH = 1.0  # TUNE
MEDIVAC_STOP = 0.0  # TUNE
SCAN_EXTRA = 0.0  # TUNE
PARALLEL = 0.0  # TUNE
RESCAN_INTERVAL = 2  # TUNE


@kernel
def act(
    units: Records, stats: Records, arena: Record, routes: Ints, rng: Seeds, me: int, loop: int
) -> None:
    """Advance one living unit by one loop."""
    unit, stat = units[me], stats[me]
    _run_timers(unit)
    if stat.delivery == HEAL:
        busy = _tend(units, stats, arena, me)
    else:
        if stat.side == 1 and unit.windup == 0:
            _update_target(units, stats, arena, me, loop)
        busy = _fight(units, stats, arena, rng, me)
    if busy:
        unit.stance = PLANTED
    elif stat.speed > 0 and (unit.target != NOBODY or _still_travelling(unit, stat)):
        x, y = unit.goal_x, unit.goal_y
        if unit.target != NOBODY:
            x, y = units[unit.target].x, units[unit.target].y
        travel(units, stats, arena, routes, me, np.float64(x), np.float64(y))
    else:
        rest(units, stats, arena, me)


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
    """An attack-move ends near its point, since a crowd cannot all stand on it."""
    if stat.side == 1 and (unit.goal_x - unit.x) ** 2 + (unit.goal_y - unit.y) ** 2 < ARRIVAL**2:
        unit.has_goal = False
    return unit.has_goal


@kernel
def _fight(units: Records, stats: Records, arena: Record, rng: Seeds, me: int) -> bool:
    """Aim, wind up and strike. Returns whether that keeps the unit where it stands."""
    unit, stat = units[me], stats[me]
    target = int(unit.target)
    if target == NOBODY or units[target].health <= 0:
        unit.target, unit.windup = NOBODY, 0
        return unit.backswing > 0 and BACKSWING_HOLDS > 1
    reach = stat.range + stat.range_slack if unit.windup > 0 else stat.range
    if unit.windup == 0 and unit.stance == PLANTED:
        reach += STAY_SLACK * stat.range_slack
    if not within(units, stats, me, target, reach):
        unit.windup = 0
        return unit.backswing > 0 and BACKSWING_HOLDS > 0
    heading_x, heading_y, _ = heading_to(unit, units[target].x, units[target].y)
    aimed = turn_toward(unit, stat, heading_x, heading_y) >= FIRE_ALIGNMENT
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
    if unit.target == NOBODY and (stat.side == 1 or (ALLY_AUTOCAST > 0 and not unit.has_goal)):
        unit.target = choose_patient(units, stats, arena, me)
    if unit.target == NOBODY and stat.side == 1 and MEDIVAC_STOP > 0:
        for ally in range(arena.n_allies):
            if units[ally].health > 0 and within(units, stats, me, ally, MEDIVAC_STOP):
                fly(unit, stat, 0.0, 0.0)
                return True
    if unit.target == NOBODY or not within(units, stats, me, int(unit.target), stat.range):
        return False
    heal(units, stats, me)
    fly(unit, stat, 0.0, 0.0)
    return True


@kernel
def _update_target(units: Records, stats: Records, arena: Record, me: int, loop: int) -> None:
    """An enemy keeps a target that it can shoot; otherwise it takes the nearest in scan range."""
    unit, stat = units[me], stats[me]
    target = int(unit.target)
    lost = target != NOBODY and units[target].health <= 0
    interval = SCAN_INTERVAL if target == NOBODY else RESCAN_INTERVAL
    if not (lost and SCAN_ON_DEATH > 0) and (loop + me) % int(interval) != 0:
        return
    best, best_gap = NOBODY, 1e9
    reach = stat.scan + SCAN_EXTRA
    if target != NOBODY and not lost and within(units, stats, me, target, LOSE_RANGE):
        best, best_gap = target, _rank(units, stats, me, target) - SWITCH_MARGIN
        if within(units, stats, me, target, stat.range) and not (
            RETARGET_READY > 0 and unit.cooldown <= 0
        ):
            if HEALER_RANK < 10:
                return
            best_gap, reach = min(best_gap, -5.0), stat.range
        elif PARALLEL > 0:
            reach = stat.range + PARALLEL - 1
    for ally in range(arena.n_allies):
        if (
            units[ally].health > 0
            and can_hit(stats, me, ally)
            and within(units, stats, me, ally, reach)
        ):
            gap = _rank(units, stats, me, ally)
            if gap < best_gap:
                best, best_gap = ally, gap
    unit.target = best


@kernel
def _rank(units: Records, stats: Records, me: int, ally: int) -> float:
    gap = math.sqrt(squared_distance(units[me], units[ally])) - stats[ally].radius * EDGE_DISTANCE
    if stats[ally].delivery == HEAL:
        if units[ally].stance == PLANTED or HEALER_RANK < 0:
            gap -= HEALER_RANK
    elif units[ally].cooldown > 0:
        gap -= ATTACKER_RANK
    return gap
