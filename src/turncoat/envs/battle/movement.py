"""How units walk and fly. In replays a walker takes any heading at once, at full speed."""

import math

from turncoat.core.arrays import Ints
from turncoat.envs.battle.crowding import jostle, neighbours, slide_off, steer
from turncoat.envs.battle.records import (
    AIR,
    ENEMIES,
    GROUND,
    IDLE,
    MOVING,
    NOBODY,
    ONE,
    PLANTED,
    TINY,
    ZERO,
    Record,
    Records,
    cold_kernel,
    heading_to,
    kernel,
    single,
)
from turncoat.envs.battle.terrain import fits, waypoint

# Loops for which a decision holds: where others get in the way, and otherwise.
SHORT_WAIT = 3
LONG_WAIT = 4
HINDRANCE = single(0.02)  # the least change to a stride that counts as that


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
    """Set off toward a point."""
    unit, stat = units[me], stats[me]
    unit.stance = MOVING
    if arena.has_obstacles and stat.layer == GROUND:
        x, y = waypoint(arena, routes, unit, x, y)
    heading_x, heading_y, distance = heading_to(unit, x, y)
    unit.facing_x, unit.facing_y = heading_x, heading_y
    if stat.layer == AIR:
        stopping = math.sqrt(single(2) * stat.acceleration * distance)  # to come to rest there
        speed = min(stat.speed, stopping)
        fly(unit, stat, heading_x * speed, heading_y * speed)
        return
    blockers, friends = neighbours(units, stats, arena, me, nearby)
    stride = min(stat.speed, distance)
    straight = dx, dy = heading_x * stride, heading_y * stride
    if len(blockers) == 0:
        unit.detour = 0
    elif stat.side == ENEMIES or unit.target != NOBODY:  # a short move order goes straight
        heading_x, heading_y = steer(units, stats, me, blockers, (heading_x, heading_y), distance)
        dx, dy = heading_x * stride, heading_y * stride
    if len(friends) > 0:
        dx, dy = jostle(units, stats, me, friends, dx, dy)
        share = min(ONE, stat.speed / (math.sqrt(dx * dx + dy * dy) + TINY))  # no push adds speed
        dx, dy = dx * share, dy * share
    dx, dy = slide_off(units, stats, me, blockers, dx, dy)
    unit.velocity_x, unit.velocity_y = dx, dy
    is_hindered = abs(dx - straight[0]) + abs(dy - straight[1]) > HINDRANCE
    is_stuck = abs(dx) + abs(dy) < HINDRANCE
    unit.wait = SHORT_WAIT if is_hindered and not is_stuck else LONG_WAIT
    if distance < stat.speed * LONG_WAIT:
        unit.wait = 1


@kernel
def rest(units: Records, stats: Records, arena: Record, nearby: Ints, me: int) -> None:
    """Stand with nothing to do, giving way to friends."""
    unit, stat = units[me], stats[me]
    if stat.layer == AIR:
        unit.stance = IDLE
        fly(unit, stat, ZERO, ZERO)
    elif stat.speed == 0:
        unit.stance = PLANTED
    else:
        unit.stance, unit.wait = IDLE, SHORT_WAIT
        blockers, friends = neighbours(units, stats, arena, me, nearby)
        push_x, push_y = jostle(units, stats, me, friends, ZERO, ZERO)
        if push_x != 0 or push_y != 0:
            push_x, push_y = slide_off(units, stats, me, blockers, push_x, push_y)
        unit.velocity_x, unit.velocity_y = push_x, push_y


@cold_kernel
def fly(unit: Record, stat: Record, wanted_x: float, wanted_y: float) -> None:
    """Accelerate for one loop toward a wanted velocity."""
    change_x, change_y = wanted_x - unit.velocity_x, wanted_y - unit.velocity_y
    share = min(ONE, stat.acceleration / (math.sqrt(change_x**2 + change_y**2) + TINY))
    unit.velocity_x += change_x * share
    unit.velocity_y += change_y * share


@kernel
def take_stride(unit: Record, stat: Record, arena: Record) -> None:
    """Displace a unit by its velocity, sliding along walls. The dead stay where they fell."""
    lives = single(unit.health > 0)
    x = min(max(unit.x + unit.velocity_x * lives, stat.left), stat.right)
    y = min(max(unit.y + unit.velocity_y * lives, stat.bottom), stat.top)
    if arena.has_obstacles and stat.layer == GROUND and not fits(arena, x, y):
        if fits(arena, x, unit.y):
            unit.x = x
        elif fits(arena, unit.x, y):
            unit.y = y
    else:
        unit.x, unit.y = x, y
