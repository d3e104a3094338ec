"""How units turn, walk round each other and fly."""

import math

import numpy as np

from turncoat.core.arrays import Ints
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

LOOK_AHEAD = 1.0  # how far ahead a walker sees a body that will not give way
SEPARATION = 0.3  # the share of an overlap between friends that one loop undoes
FRIEND_SPACING = 0.918  # friends may stand this share of their radii apart
MOVER_YIELD = 0.0  # TUNE
WALK_ALIGNMENT = -2.0  # TUNE
AVOID_FOES = 1.0  # TUNE
AVOID_MOVING_FOES = 1.0  # TUNE
DETOUR_MEMORY = 1.0  # TUNE
MAX_DETOUR = -0.5  # TUNE
KEEP_SPEED = 0.0  # TUNE
WALL_RADIUS = 1.0  # TUNE
PLANTED_YIELD = 0.0  # TUNE
_MOST_BLOCKERS = 4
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
    push_x, push_y, near_blocker = _jostle(units, stats, me)
    if near_blocker:
        heading_x, heading_y = _steer(units, stats, me, heading_x, heading_y, distance)
    else:
        unit.detour = 0
    stride = min(stat.speed, distance)
    if turn_toward(unit, stat, heading_x, heading_y) < WALK_ALIGNMENT:
        stride = 0.0
    dx, dy = heading_x * stride + push_x, heading_y * stride + push_y
    length = math.sqrt(dx * dx + dy * dy)
    if KEEP_SPEED > 0 and length > stat.speed:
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
        push_x, push_y, near_blocker = _jostle(units, stats, me)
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
def _is_body(units: Records, stats: Records, me: int, other: int) -> bool:
    return other != me and units[other].health > 0 and stats[other].layer == stats[me].layer


@kernel
def _holds_ground(units: Records, stats: Records, me: int, other: int) -> bool:
    """Foes, and friends who are fighting, cannot be pushed aside."""
    return stats[other].side != stats[me].side or units[other].stance == PLANTED


@kernel
def _jostle(units: Records, stats: Records, me: int) -> tuple[float, float, bool]:
    """The push from overlapping friends, and whether a body that holds its ground is near."""
    unit, radius = units[me], stats[me].radius
    push_x, push_y, near_blocker = 0.0, 0.0, False
    for other in range(len(units)):
        dx, dy = unit.x - units[other].x, unit.y - units[other].y
        squared, touching = dx * dx + dy * dy, radius + stats[other].radius
        if squared >= (touching + np.float32(LOOK_AHEAD)) ** 2:
            continue
        if not _is_body(units, stats, me, other):
            continue
        if _holds_ground(units, stats, me, other):
            near_blocker = True
        elif squared < (touching * FRIEND_SPACING - 1e-3) ** 2:
            distance = math.sqrt(squared)
            share = SEPARATION
            if unit.stance != units[other].stance:
                share *= MOVER_YIELD if unit.stance == MOVING else 2 - MOVER_YIELD
            push = share * (touching * FRIEND_SPACING - distance) / (distance + _TINY)
            push_x, push_y = push_x + dx * push, push_y + dy * push
    return push_x, push_y, near_blocker


@cold_kernel
def _steer(
    units: Records, stats: Records, me: int, heading_x: float, heading_y: float, distance: float
) -> tuple[float, float]:
    """The nearest heading that passes the blockers ahead, keeping to the side already chosen."""
    unit = units[me]
    best_x, best_y, best_score, best_side = heading_x, heading_y, MAX_DETOUR, 0
    for side in (1, -1):
        x, y, blocked = _skirt(units, stats, me, heading_x, heading_y, distance, side)
        if not blocked:
            break
        score = x * heading_x + y * heading_y
        if score > MAX_DETOUR and side == unit.detour:
            score += DETOUR_MEMORY
        if score > best_score:
            best_x, best_y, best_score, best_side = x, y, score, side
    unit.detour = best_side
    return best_x, best_y


@kernel
def _skirt(
    units: Records, stats: Records, me: int, x: float, y: float, distance: float, side: int
) -> tuple[float, float, bool]:
    """Swing a heading left (+1) or right (-1), from tangent to tangent, until it is clear."""
    unit, blocked = units[me], False
    for _ in range(_MOST_BLOCKERS):
        swung = False
        for other in range(len(units)):
            dx, dy = units[other].x - unit.x, units[other].y - unit.y
            squared, touching = dx * dx + dy * dy, stats[me].radius + stats[other].radius
            if squared >= min(touching + LOOK_AHEAD, distance) ** 2 or other == unit.target:
                continue
            if (
                dx * x + dy * y <= 0
                or abs(dx * y - dy * x) >= min(touching, math.sqrt(squared)) - 0.01
            ):
                continue
            if not (_is_body(units, stats, me, other) and _holds_ground(units, stats, me, other)):
                continue
            if stats[other].side != stats[me].side and (
                AVOID_FOES == 0 or (AVOID_MOVING_FOES == 0 and units[other].stance == MOVING)
            ):
                continue
            length = math.sqrt(squared)
            sine = min(1.0, touching / length)
            cosine, sine = math.sqrt(1 - sine * sine), sine * side
            x, y = (dx * cosine - dy * sine) / length, (dx * sine + dy * cosine) / length
            swung = blocked = True
        if not swung:
            break
    return x, y, blocked


@kernel
def _shift(
    units: Records, stats: Records, arena: Record, me: int, dx: float, dy: float, crowded: bool
) -> None:
    """Displace a unit, sliding along bodies and walls."""
    unit, radius = units[me], stats[me].radius * WALL_RADIUS
    x, y = unit.x + dx, unit.y + dy
    if crowded:
        x, y = _out_of_bodies(units, stats, me, x, y)
    x = min(max(x, arena.left + radius), arena.right - radius)
    y = min(max(y, arena.bottom + radius), arena.top - radius)
    if arena.has_obstacles and stats[me].layer == GROUND and not fits(arena, x, y):
        if fits(arena, x, np.float64(unit.y)):
            unit.x = x
        elif fits(arena, np.float64(unit.x), y):
            unit.y = y
    else:
        unit.x, unit.y = x, y


@cold_kernel
def _out_of_bodies(
    units: Records, stats: Records, me: int, x: float, y: float
) -> tuple[float, float]:
    for other in range(len(units)):
        dx, dy = x - units[other].x, y - units[other].y
        squared, touching = dx * dx + dy * dy, stats[me].radius + stats[other].radius
        if squared >= touching * touching or not _is_body(units, stats, me, other):
            continue
        if _holds_ground(units, stats, me, other):
            distance = math.sqrt(squared) + _TINY
            push = min(touching - distance, stats[me].speed) / distance
            if stats[other].side == stats[me].side:
                push *= 1 - PLANTED_YIELD
            x, y = x + dx * push, y + dy * push
    return x, y
