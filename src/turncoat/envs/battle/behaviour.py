"""What one unit decides to do, and for how many loops.

Deciding is most of the simulator's work. So a unit keeps its velocity, or its place, for as long as
nothing is likely to change.
"""

import math

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.envs.battle.healing import choose_patient, heal, needs_healing
from turncoat.envs.battle.movement import LONG_WAIT, SHORT_WAIT, fly, rest, travel
from turncoat.envs.battle.records import (
    ENEMIES,
    HEAL,
    MOVING,
    NOBODY,
    ONE,
    PLANTED,
    ZERO,
    Record,
    Records,
    as_index,
    heading_to,
    kernel,
    squared_distance,
    within,
)
from turncoat.envs.battle.targeting import pick_unbidden_target, update_target
from turncoat.envs.battle.weapons import STRIKE_INTERVAL, begin_attack, cancel_attack, strike

ARRIVAL_RADIUS = 1.0  # an attack-move ends this near its point, where a crowd cannot all stand
TURN_PER_LOOP = math.radians(62.5)
_AFTER_ONE_LOOP, _AFTER_TWO_LOOPS = math.cos(TURN_PER_LOOP), math.cos(2 * TURN_PER_LOOP)


@kernel
def run_timers(unit: Record) -> bool:
    """Let one loop pass. Returns whether the unit has a decision to make or a shot on its way."""
    unit.cooldown = unit.cooldown - ONE if unit.cooldown > 0 else ZERO
    unit.wait = max(unit.wait - 1, 0)
    unit.next_scan = max(unit.next_scan - 1, 0)
    unit.foe_free = max(unit.foe_free - 1, 0)
    unit.backswing = max(unit.backswing - 1, 0)
    return (unit.wait == 0) | (unit.missile_timer > 0) | (unit.burn_timer > 0)


@kernel
def decide(
    units: Records, stats: Records, arena: Record, routes: Ints, rng: Seeds, nearby: Ints, me: int
) -> None:
    """Set a living unit's velocity and its wait, and let it strike or heal."""
    unit, stat = units[me], stats[me]
    if stat.delivery == HEAL:
        busy = _tend(units, stats, arena, me)
    else:
        if unit.strikes_left == 0 and stat.side == ENEMIES:
            update_target(units, stats, arena, me)
        elif unit.strikes_left == 0 and stat.fires_unbidden:
            pick_unbidden_target(units, stats, arena, me)
        busy = _fight(units, stats, arena, rng, me)
    if busy:
        unit.stance = PLANTED
    elif stat.speed > 0 and (unit.target != NOBODY or _still_travelling(unit, stat)):
        x, y = unit.goal_x, unit.goal_y
        if unit.target != NOBODY:
            x, y = units[unit.target].x, units[unit.target].y
        travel(units, stats, arena, routes, nearby, me, x, y)
        if unit.target != NOBODY:
            unit.wait = min(unit.wait, _loops_to_range(units, stats, me))
    else:
        rest(units, stats, arena, nearby, me)
    if stat.fires_unbidden and unit.strikes_left == 0:
        unit.wait = min(unit.wait, _whole_loops(unit.cooldown))


@kernel
def _loops_to_range(units: Records, stats: Records, me: int) -> int:
    """How soon, at the earliest, the unit's target can be in range."""
    target = as_index(units[me].target)
    distance = math.sqrt(squared_distance(units[me], units[target]))
    gap = distance - stats[me].range - stats[me].radius - stats[target].radius
    closing = stats[me].speed + stats[target].speed * (units[target].stance != PLANTED)
    return _whole_loops(gap / closing)


@kernel
def _whole_loops(time: float) -> int:
    return max(1, int(np.ceil(time)))


@kernel
def _still_travelling(unit: Record, stat: Record) -> bool:
    squared_left = (unit.goal_x - unit.x) ** 2 + (unit.goal_y - unit.y) ** 2
    if stat.side == ENEMIES and squared_left < ARRIVAL_RADIUS**2:
        unit.has_goal = False
    return unit.has_goal


@kernel
def _fight(units: Records, stats: Records, arena: Record, rng: Seeds, me: int) -> bool:
    """Wind up and strike. Returns whether that keeps the unit where it stands."""
    unit, stat = units[me], stats[me]
    if unit.target != NOBODY and units[unit.target].health <= 0:
        unit.target, unit.is_bidden = NOBODY, False
    target = as_index(unit.target)
    reach = stat.range + stat.range_slack if unit.strikes_left > 0 else stat.range
    if target == NOBODY or not within(units, stats, me, target, reach):
        cancel_attack(unit, stat)
        if unit.backswing == 0:
            return False
        unit.wait = min(unit.backswing, LONG_WAIT)
    else:
        if unit.stance != PLANTED:
            _face(unit, units[target])
        if unit.strikes_left == 0 and unit.cooldown <= 0:
            begin_attack(unit, stat, rng)
        if unit.strikes_left > 0 and unit.wait == 0:
            strike(units, stats, arena, me)
            unit.wait = STRIKE_INTERVAL
        if unit.strikes_left == 0:
            may_chase = units[target].stance == MOVING and unit.backswing < LONG_WAIT
            unit.wait = min(_whole_loops(unit.cooldown), SHORT_WAIT if may_chase else LONG_WAIT)
    unit.velocity_x = unit.velocity_y = 0
    return True


@kernel
def _face(unit: Record, target: Record) -> None:
    """A unit that halts to attack must first turn, which it can do while its weapon cools."""
    x, y, _ = heading_to(unit, target.x, target.y)
    cosine = x * unit.facing_x + y * unit.facing_y
    loops = int(cosine < _AFTER_ONE_LOOP) + int(cosine < _AFTER_TWO_LOOPS)
    unit.facing_x, unit.facing_y = x, y
    if loops > 0:
        unit.cooldown = max(unit.cooldown, loops)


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
    fly(unit, stat, ZERO, ZERO)
    return True
