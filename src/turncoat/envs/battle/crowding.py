"""How walkers get past each other. Bodies are discs, and meet only within a layer."""

import math
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Ints
from turncoat.envs.battle.records import MOVING, PLANTED, Records, kernel

LOOK_AHEAD = np.float32(1.2)  # how far ahead a walker sees a body that will not give way
FRIEND_SPACING = np.float32(0.917)  # the share of their radii at which friends stand at ease
SEPARATION = 0.3  # the share of an overlap between friends that each undoes in a loop
SQUEEZE = 0.75  # the share of their radii down to which a walker can press on a fighting friend
RESISTANCE = 0.2  # the share of a stride that such pressing loses
WIDEST_DETOUR = -0.7  # the cosine of about 135°
_MOST_SWINGS = 4
_MARGIN = 0.01
_TINY = 1e-6


@kernel
def _holds_ground(units: Records, stats: Records, me: int, other: int) -> bool:
    """Foes, and friends who are fighting, cannot be pushed aside."""
    return (stats[other].side != stats[me].side) | (units[other].stance == PLANTED)


@kernel
def _list_neighbours(units: Records, stats: Records, me: int, nearby: Ints) -> int:
    """Put the bodies that matter into `nearby`, and count them."""
    x, y, radius, layer = units[me].x, units[me].y, stats[me].radius, stats[me].layer
    count = np.uint64(0)
    # The simulator's hottest loop. It has no branches, which the processor would mispredict.
    for other in range(len(units)):
        dx, dy, touching = x - units[other].x, y - units[other].y, radius + stats[other].radius
        squared, sight, ease = dx * dx + dy * dy, touching + LOOK_AHEAD, touching * FRIEND_SPACING
        blocks = _holds_ground(units, stats, me, other) & (squared < sight * sight)
        is_body = (other != me) & (units[other].health > 0) & (stats[other].layer == layer)
        nearby[count] = other
        count += np.uint64(is_body & (blocks | (squared < ease * ease)))
    return int(count)


@kernel
def jostle(
    units: Records, stats: Records, me: int, nearby: Ints
) -> tuple[float, float, Annotated[Ints, "blocker"]]:
    """The push from overlapping friends, and the near bodies that hold their ground."""
    unit = units[me]
    push_x, push_y, blockers = 0.0, 0.0, 0
    for other in nearby[: _list_neighbours(units, stats, me, nearby)]:
        if _holds_ground(units, stats, me, other):
            nearby[blockers] = other
            blockers += 1
            continue
        share = SEPARATION
        if unit.stance != units[other].stance:  # the idle one does all the giving way
            share = 0.0 if unit.stance == MOVING else 2 * SEPARATION
        dx, dy = unit.x - units[other].x, unit.y - units[other].y
        distance = math.sqrt(dx * dx + dy * dy)
        overlap = (stats[me].radius + stats[other].radius) * FRIEND_SPACING - distance
        push = share * overlap / (distance + _TINY)
        push_x, push_y = push_x + dx * push, push_y + dy * push
    return push_x, push_y, nearby[:blockers]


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
            score += 1  # keeping to one side stops it dithering between two blockers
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
            if in_the_way & (squared < distance * distance) & (other != unit.target):
                inverse = 1 / math.sqrt(squared)
                sine = min(1.0, touching * inverse) * side
                cosine = math.sqrt(1 - sine * sine)
                x, y = (dx * cosine - dy * sine) * inverse, (dx * sine + dy * cosine) * inverse
                swung = blocked = True
        if not swung or len(blockers) == 1:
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
        squared, touching = dx * dx + dy * dy, stats[me].radius + stats[other].radius
        if squared < touching * touching:
            distance = math.sqrt(squared) + _TINY
            overlap = touching - distance
            if stats[other].side == stats[me].side:
                resisted = RESISTANCE * min(overlap, stats[me].speed)
                overlap = max(resisted, touching * SQUEEZE - distance)
            push = min(overlap, stats[me].speed) / distance
            stride_x, stride_y = stride_x + dx * push, stride_y + dy * push
    return stride_x, stride_y
