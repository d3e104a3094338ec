"""How walkers get past each other. Bodies are discs, and meet only within a layer."""

import math

from turncoat.envs.battle.records import MOVING, PLANTED, Records, cold_kernel, kernel

LOOK_AHEAD = 1.2  # how far ahead a walker sees a body that will not give way
FRIEND_SPACING = 0.918  # friends stand at ease this share of their radii apart, as at a reset
SEPARATION = 0.3  # the share of an overlap between friends that each undoes in a loop
SQUEEZE = 0.75  # the share of their radii down to which a walker can press on a fighting friend
RESISTANCE = 0.2  # the share of a stride that such pressing loses
WIDEST_DETOUR = -0.7  # the cosine of about 135°
_MOST_BLOCKERS = 4
_MARGIN = 0.01
_TINY = 1e-6


@kernel
def _is_body(units: Records, stats: Records, me: int, other: int) -> bool:
    return other != me and units[other].health > 0 and stats[other].layer == stats[me].layer


@kernel
def _holds_ground(units: Records, stats: Records, me: int, other: int) -> bool:
    """Foes, and friends who are fighting, cannot be pushed aside."""
    return stats[other].side != stats[me].side or units[other].stance == PLANTED


@kernel
def jostle(units: Records, stats: Records, me: int) -> tuple[float, float, bool]:
    """The push from overlapping friends, and whether a body that holds its ground is near."""
    unit, radius = units[me], stats[me].radius
    push_x, push_y, near_blocker = 0.0, 0.0, False
    for other in range(len(units)):
        dx, dy = unit.x - units[other].x, unit.y - units[other].y
        squared, touching = dx * dx + dy * dy, radius + stats[other].radius
        if squared >= (touching + LOOK_AHEAD) ** 2 or not _is_body(units, stats, me, other):
            continue
        if _holds_ground(units, stats, me, other):
            near_blocker = True
        elif squared < (touching * FRIEND_SPACING - _TINY) ** 2:
            share = SEPARATION
            if unit.stance != units[other].stance:  # the idle one does all the giving way
                share = 0.0 if unit.stance == MOVING else 2 * SEPARATION
            distance = math.sqrt(squared)
            push = share * (touching * FRIEND_SPACING - distance) / (distance + _TINY)
            push_x, push_y = push_x + dx * push, push_y + dy * push
    return push_x, push_y, near_blocker


@cold_kernel
def steer(
    units: Records, stats: Records, me: int, heading_x: float, heading_y: float, distance: float
) -> tuple[float, float]:
    """The nearest heading that passes the blockers ahead; the given one if none does."""
    unit = units[me]
    best_x, best_y, best_score, best_side = heading_x, heading_y, WIDEST_DETOUR, 0
    for side in (1, -1):
        x, y, blocked = _skirt(units, stats, me, heading_x, heading_y, distance, side)
        if not blocked:
            break
        score = x * heading_x + y * heading_y
        if score > WIDEST_DETOUR and side == unit.detour:
            score += 1  # keeping to one side stops it dithering between two blockers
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
            length = math.sqrt(squared)
            if dx * x + dy * y <= 0 or abs(dx * y - dy * x) >= min(touching, length) - _MARGIN:
                continue
            if _is_body(units, stats, me, other) and _holds_ground(units, stats, me, other):
                sine = min(1.0, touching / length) * side
                cosine = math.sqrt(1 - sine * sine)
                x, y = (dx * cosine - dy * sine) / length, (dx * sine + dy * cosine) / length
                swung = blocked = True
        if not swung:
            break
    return x, y, blocked


@cold_kernel
def slide_off_blockers(
    units: Records, stats: Records, me: int, x: float, y: float
) -> tuple[float, float]:
    """Move a point, where the unit would step, out of the bodies that hold their ground."""
    for other in range(len(units)):
        dx, dy = x - units[other].x, y - units[other].y
        squared, touching = dx * dx + dy * dy, stats[me].radius + stats[other].radius
        if squared >= touching * touching or not _is_body(units, stats, me, other):
            continue
        if _holds_ground(units, stats, me, other):
            distance = math.sqrt(squared) + _TINY
            overlap = touching - distance
            if stats[other].side == stats[me].side:
                resisted = RESISTANCE * min(overlap, stats[me].speed)
                overlap = max(resisted, touching * SQUEEZE - distance)
            push = min(overlap, stats[me].speed) / distance
            x, y = x + dx * push, y + dy * push
    return x, y
