"""How walkers get past each other. Bodies are discs, and meet only within a layer.

The constants are fitted to the tracks in real replays.
"""

import math
from typing import Annotated

from turncoat.core.arrays import Ints
from turncoat.envs.battle.records import (
    BODY_OVERLAP,
    IDLE,
    ONE,
    PLANTED,
    TINY,
    ZERO,
    Record,
    Records,
    kernel,
    side_range,
    single,
    squared_distance,
    unsigned,
)

LOOK_AHEAD = single(1.0)  # how far ahead a walker sees a body that will not give way
FRIEND_SPACING = single(0.917)  # the share of their radii at which friends stand at ease
SEPARATION = single(0.15)  # the share of an overlap between friends that each undoes in a loop
GIVING_WAY = single(0.6)  # the same for an idle unit, which a walker does not yield to
BRAKING = single(0.4)  # the share of its speed toward a walking friend that a walker loses
WIDEST_DETOUR = single(-0.15)  # the cosine of about 100°
_MOST_SWINGS = 4
_FAR = single(1e4)
_LONGEST_TIMER = 100
_MARGIN = single(0.01)


@kernel
def neighbours(
    units: Records, stats: Records, arena: Record, me: int, nearby: Annotated[Ints, "2 unit"]
) -> tuple[Annotated[Ints, "blocker"], Annotated[Ints, "friend"]]:
    """The near bodies that hold their ground, being foes or fighting, and the friends in contact.

    These are the simulator's hottest loops. They have no branches for the processor to mispredict.
    """
    unit, stat, blockers, friends = units[me], stats[me], nearby[0], nearby[1]
    x, y, layer, n_blockers, n_friends = unit.x, unit.y, stat.layer, unsigned(0), unsigned(0)
    sight, contact = stat.radius + LOOK_AHEAD, stat.radius
    first, end = side_range(units, arena, stat.side)
    for other in range(unsigned(first), unsigned(end)):
        body, holds = units[other], units[other].stance == PLANTED
        dx, dy, reach = x - body.x, y - body.y, stats[other].radius + (sight if holds else contact)
        is_body = (other != unsigned(me)) & (body.health > 0) & (stats[other].layer == layer)
        is_near = is_body & (dx * dx + dy * dy < reach * reach)
        blockers[n_blockers] = friends[n_friends] = other
        n_blockers += unsigned(is_near & holds)
        n_friends += unsigned(is_near & (not holds))
    if unit.foe_free == 0:
        nearest = _FAR
        first, end = side_range(units, arena, 1 - stat.side)
        for other in range(unsigned(first), unsigned(end)):
            body, reach = units[other], stats[other].radius + sight
            is_body = (body.health > 0) & (stats[other].layer == layer)
            squared = squared_distance(unit, body) if is_body else _FAR
            nearest = min(nearest, squared)
            blockers[n_blockers] = other
            n_blockers += unsigned(squared < reach * reach)
        gap = math.sqrt(nearest) - sight - arena.widest_radius
        unit.foe_free = min(max(int(gap / arena.fastest_closing), 0), _LONGEST_TIMER)
    return blockers[:n_blockers], friends[:n_friends]


@kernel
def jostle(
    units: Records, stats: Records, me: int, friends: Ints, stride_x: float, stride_y: float
) -> tuple[float, float]:
    """What friends in contact make of a stride: they push, and those walking ahead hold it back."""
    unit, push_x, push_y = units[me], ZERO, ZERO
    for other in friends:
        body = units[other]
        dx, dy = unit.x - body.x, unit.y - body.y
        distance = math.sqrt(dx * dx + dy * dy)
        inverse = ONE / (distance + TINY)
        overlap = (stats[me].radius + stats[other].radius) * FRIEND_SPACING - distance
        is_alike = body.stance == unit.stance
        share = SEPARATION if is_alike else GIVING_WAY * single(unit.stance == IDLE)
        toward = -(stride_x * dx + stride_y * dy)
        closing = min(toward, toward + body.velocity_x * dx + body.velocity_y * dy)
        braking = BRAKING * single(is_alike) * max(closing, ZERO) * inverse * inverse
        stride_x, stride_y = stride_x + dx * braking, stride_y + dy * braking
        push = share * max(overlap, ZERO) * inverse
        push_x, push_y = push_x + dx * push, push_y + dy * push
    return stride_x + push_x, stride_y + push_y


@kernel
def steer(
    units: Records,
    stats: Records,
    me: int,
    blockers: Ints,
    heading: tuple[float, float],
    distance: float,
) -> tuple[float, float]:
    """The nearest heading that passes the blockers ahead; the given one if none does."""
    unit = units[me]
    best, best_score, best_side = heading, WIDEST_DETOUR, 0
    for side in (1, -1):
        x, y, blocked = _skirt(units, stats, me, blockers, heading, distance, side)
        if not blocked:
            break
        score = x * heading[0] + y * heading[1]
        if score > WIDEST_DETOUR and side == unit.detour:
            score += ONE  # keeping to one side stops it dithering between two blockers
        if score > best_score:
            best, best_score, best_side = (x, y), score, side
    unit.detour = best_side
    return best


@kernel
def _skirt(
    units: Records,
    stats: Records,
    me: int,
    blockers: Ints,
    heading: tuple[float, float],
    distance: float,
    side: int,
) -> tuple[float, float, bool]:
    """Swing a heading left (+1) or right (-1), from tangent to tangent, until it is clear."""
    unit, (x, y), blocked = units[me], heading, False
    for _ in range(_MOST_SWINGS):
        swung = False
        for other in blockers:
            dx, dy = units[other].x - unit.x, units[other].y - unit.y
            squared, touching = dx * dx + dy * dy, stats[me].radius + stats[other].radius
            ahead, aside = dx * x + dy * y, abs(dx * y - dy * x)
            in_the_way = (ahead > _MARGIN) & (aside < touching - _MARGIN)
            if in_the_way & (other != unit.target) & (squared < distance * distance):
                inverse = ONE / math.sqrt(squared)
                sine = min(ONE, touching * inverse) * single(side)
                cosine = math.sqrt(ONE - sine * sine)
                x, y = (dx * cosine - dy * sine) * inverse, (dx * sine + dy * cosine) * inverse
                swung = blocked = True
        if not swung or len(blockers) == 1 or x * heading[0] + y * heading[1] <= WIDEST_DETOUR:
            break
    return x, y, blocked


@kernel
def slide_off(
    units: Records, stats: Records, me: int, blockers: Ints, stride_x: float, stride_y: float
) -> tuple[float, float]:
    """Bend a stride so that it does not end inside a blocker."""
    unit = units[me]
    for other in blockers:
        dx, dy = unit.x + stride_x - units[other].x, unit.y + stride_y - units[other].y
        squared, touching = dx * dx + dy * dy, stats[me].radius + stats[other].radius - BODY_OVERLAP
        if squared < touching * touching:
            distance = math.sqrt(squared) + TINY
            push = min(touching - distance, stats[me].speed) / distance
            stride_x, stride_y = stride_x + dx * push, stride_y + dy * push
    return stride_x, stride_y
