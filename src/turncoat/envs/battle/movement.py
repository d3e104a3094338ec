"""How units turn, walk and fly."""

import math

import numpy as np

from turncoat.core.arrays import Ints
from turncoat.envs.battle.crowding import jostle, slide_off, steer
from turncoat.envs.battle.records import (
    AIR,
    GROUND,
    IDLE,
    MAP_SIZE,
    MOVING,
    PLANTED,
    Record,
    Records,
    cold_kernel,
    kernel,
)
from turncoat.envs.battle.terrain import fits, waypoint

WALK_ALIGNMENT = 0.5  # a unit sets off once it faces within 60° of its heading
# Planning a stride is most of the simulator's work, so a walker repeats one for a few loops.
COAST_IN_OPEN = 3
COAST_IN_CROWD = 1
_TINY = 1e-6


@kernel
def turn_toward(unit: Record, stat: Record, heading_x: float, heading_y: float) -> float:
    """Turn for one loop toward a unit vector. Returns the cosine of the angle left."""
    x, y = unit.facing_x, unit.facing_y
    if x * heading_x + y * heading_y >= stat.turn_cos:
        unit.facing_x, unit.facing_y = heading_x, heading_y
        return 1.0
    sine = stat.turn_sin if x * heading_y - y * heading_x >= 0 else -stat.turn_sin
    unit.facing_x, unit.facing_y = x * stat.turn_cos - y * sine, x * sine + y * stat.turn_cos
    return unit.facing_x * heading_x + unit.facing_y * heading_y


@kernel
def heading_to(unit: Record, x: float, y: float) -> tuple[float, float, float]:
    """The unit vector toward a point, and the distance to it."""
    dx, dy = x - unit.x, y - unit.y
    distance = math.sqrt(dx * dx + dy * dy)
    if distance < _TINY:
        return unit.facing_x, unit.facing_y, 0.0
    return dx / distance, dy / distance, distance


@kernel
def travel(
    units: Records,
    stats: Records,
    arena: Record,
    routes: Ints,
    nearby: Ints,
    me: int,
    x: float,
    y: float,
) -> None:
    """Move for one loop toward a point."""
    unit, stat = units[me], stats[me]
    if stat.layer == AIR:
        unit.stance = MOVING
        heading_x, heading_y, distance = heading_to(unit, x, y)
        speed = min(stat.speed, math.sqrt(2 * stat.acceleration * distance))  # to stop on the point
        fly(unit, stat, heading_x * speed, heading_y * speed)
        return
    if _must_plan(unit, MOVING):
        if arena.has_obstacles and stat.layer == GROUND:
            x, y = waypoint(arena, routes, unit, x, y)
        _plan_walk(units, stats, nearby, me, x, y)
    _take_stride(unit, stat, arena)


@kernel
def rest(units: Records, stats: Records, arena: Record, nearby: Ints, me: int) -> None:
    """Stand for one loop with nothing to do, giving way to friends."""
    unit, stat = units[me], stats[me]
    if stat.layer == AIR:
        unit.stance = IDLE
        fly(unit, stat, 0.0, 0.0)
    elif stat.speed == 0:
        unit.stance = PLANTED
    else:
        if _must_plan(unit, IDLE):
            push_x, push_y, blockers = jostle(units, stats, me, nearby)
            if push_x != 0 or push_y != 0:
                push_x, push_y = slide_off(units, stats, me, blockers, push_x, push_y)
            unit.velocity_x, unit.velocity_y = push_x, push_y
            unit.coasting = COAST_IN_CROWD
        _take_stride(unit, stat, arena)


@kernel
def _must_plan(unit: Record, stance: int) -> bool:
    """Take a stance, and tell whether the last planned stride has run out."""
    unit.coasting -= 1
    stale = unit.stance != stance or unit.coasting < 0
    unit.stance = stance
    return stale


@kernel
def _plan_walk(units: Records, stats: Records, nearby: Ints, me: int, x: float, y: float) -> None:
    """Choose the unit's stride, and for how many more loops it holds."""
    unit, stat = units[me], stats[me]
    heading_x, heading_y, distance = heading_to(unit, x, y)
    push_x, push_y, blockers = jostle(units, stats, me, nearby)
    heading_x, heading_y = steer(units, stats, me, blockers, (heading_x, heading_y), distance)
    alignment = turn_toward(unit, stat, heading_x, heading_y)
    stride = min(stat.speed, distance) if alignment >= WALK_ALIGNMENT else 0.0
    dx, dy = heading_x * stride + push_x, heading_y * stride + push_y
    pushed = push_x != 0 or push_y != 0
    if pushed:  # a push never makes it faster
        share = min(1.0, stat.speed / (math.sqrt(dx * dx + dy * dy) + _TINY))
        dx, dy = dx * share, dy * share
    unit.velocity_x, unit.velocity_y = slide_off(units, stats, me, blockers, dx, dy)
    if alignment < 1 or distance < stat.speed * (COAST_IN_OPEN + 1):
        unit.coasting = 0
    else:
        unit.coasting = COAST_IN_CROWD if pushed or len(blockers) > 0 else COAST_IN_OPEN


@kernel
def _take_stride(unit: Record, stat: Record, arena: Record) -> None:
    """Displace a walker by its velocity, sliding along walls."""
    x = min(max(unit.x + unit.velocity_x, arena.left + stat.radius), arena.right - stat.radius)
    y = min(max(unit.y + unit.velocity_y, arena.bottom + stat.radius), arena.top - stat.radius)
    if arena.has_obstacles and stat.layer == GROUND and not fits(arena, x, y):
        if fits(arena, x, np.float64(unit.y)):
            unit.x = x
        elif fits(arena, np.float64(unit.x), y):
            unit.y = y
    else:
        unit.x, unit.y = x, y


@cold_kernel
def fly(unit: Record, stat: Record, wanted_x: float, wanted_y: float) -> None:
    """Accelerate for one loop toward a wanted velocity."""
    change_x, change_y = wanted_x - unit.velocity_x, wanted_y - unit.velocity_y
    share = min(1.0, stat.acceleration / (math.sqrt(change_x**2 + change_y**2) + _TINY))
    unit.velocity_x += change_x * share
    unit.velocity_y += change_y * share
    unit.x = min(max(unit.x + unit.velocity_x, stat.radius), MAP_SIZE - stat.radius)
    unit.y = min(max(unit.y + unit.velocity_y, stat.radius), MAP_SIZE - stat.radius)
