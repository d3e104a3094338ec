"""How units turn, walk and fly."""

import math

import numpy as np

from turncoat.core.arrays import Ints
from turncoat.envs.battle.crowding import jostle, slide_off_blockers, steer
from turncoat.envs.battle.records import (
    AIR,
    GROUND,
    IDLE,
    MAP_SIZE,
    MOVING,
    Record,
    Records,
    cold_kernel,
    kernel,
)
from turncoat.envs.battle.terrain import fits, waypoint

WALK_ALIGNMENT = 0.5  # a unit sets off once it faces within 60° of its heading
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
    units: Records, stats: Records, arena: Record, routes: Ints, me: int, x: float, y: float
) -> None:
    """Move for one loop toward a point."""
    unit, stat = units[me], stats[me]
    unit.stance = MOVING
    if arena.has_obstacles and stat.layer == GROUND:
        x, y = waypoint(arena, routes, unit, x, y)
    heading_x, heading_y, distance = heading_to(unit, x, y)
    if stat.layer == AIR:
        # Slow down in time to stop on the point.
        speed = min(stat.speed, math.sqrt(2 * stat.acceleration * distance))
        fly(unit, stat, heading_x * speed, heading_y * speed)
        return
    push_x, push_y, near_blocker = jostle(units, stats, me)
    if near_blocker:
        heading_x, heading_y = steer(units, stats, me, heading_x, heading_y, distance)
    else:
        unit.detour = 0
    stride = min(stat.speed, distance)
    if turn_toward(unit, stat, heading_x, heading_y) < WALK_ALIGNMENT:
        stride = 0.0
    dx, dy = heading_x * stride + push_x, heading_y * stride + push_y
    length = math.sqrt(dx * dx + dy * dy)
    if length > stat.speed:
        dx, dy = dx * stat.speed / length, dy * stat.speed / length
    _shift(units, stats, arena, me, dx, dy, near_blocker)


@kernel
def rest(units: Records, stats: Records, arena: Record, me: int) -> None:
    """Stand for one loop with nothing to do, giving way to friends."""
    unit, stat = units[me], stats[me]
    unit.stance = IDLE
    if stat.layer == AIR:
        fly(unit, stat, 0.0, 0.0)
    elif stat.speed > 0:
        push_x, push_y, near_blocker = jostle(units, stats, me)
        if push_x != 0 or push_y != 0:
            _shift(units, stats, arena, me, push_x, push_y, near_blocker)


@cold_kernel
def fly(unit: Record, stat: Record, wanted_x: float, wanted_y: float) -> None:
    """Accelerate for one loop toward a wanted velocity."""
    change_x, change_y = wanted_x - unit.velocity_x, wanted_y - unit.velocity_y
    share = min(1.0, stat.acceleration / (math.sqrt(change_x**2 + change_y**2) + _TINY))
    unit.velocity_x += change_x * share
    unit.velocity_y += change_y * share
    unit.x = min(max(unit.x + unit.velocity_x, stat.radius), MAP_SIZE - stat.radius)
    unit.y = min(max(unit.y + unit.velocity_y, stat.radius), MAP_SIZE - stat.radius)


@kernel
def _shift(
    units: Records, stats: Records, arena: Record, me: int, dx: float, dy: float, crowded: bool
) -> None:
    """Displace a unit, sliding along bodies and walls."""
    unit, radius = units[me], stats[me].radius
    x, y = unit.x + dx, unit.y + dy
    if crowded:
        x, y = slide_off_blockers(units, stats, me, x, y)
    x = min(max(x, arena.left + radius), arena.right - radius)
    y = min(max(y, arena.bottom + radius), arena.top - radius)
    if arena.has_obstacles and stats[me].layer == GROUND and not fits(arena, x, y):
        if fits(arena, x, np.float64(unit.y)):
            unit.x = x
        elif fits(arena, np.float64(unit.x), y):
            unit.y = y
    else:
        unit.x, unit.y = x, y
