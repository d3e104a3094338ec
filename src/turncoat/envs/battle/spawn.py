"""Where units stand when a battle begins, by the rule that real starting positions follow."""

import math

from turncoat.core.arrays import Ints, Seeds
from turncoat.core.seeds import next_uniform
from turncoat.envs.battle.records import (
    BODY_OVERLAP,
    MAP_SIZE,
    Record,
    Records,
    as_index,
    cold_kernel,
    kernel,
    squared_distance,
)
from turncoat.envs.battle.terrain import WALL_CLEARANCE, fits

_MARGIN = 1e-3


@cold_kernel
def place_units(units: Records, stats: Records, arena: Record, rng: Seeds, order: Ints) -> None:
    """Move each unit, in creation order, from its point to the first spot that has room.

    The spots lie one radius apart, in square rings round the point. On the innermost ring the
    earlier units push a newcomer clear, in random order, which is why starts vary.
    """
    last_x, last_y, reached = -1.0, -1.0, 0
    for me in range(len(units)):
        unit, radius = units[me], stats[me].radius
        at_x = min(max(unit.x, WALL_CLEARANCE), MAP_SIZE - WALL_CLEARANCE - _MARGIN)
        at_y = min(max(unit.y, WALL_CLEARANCE), MAP_SIZE - WALL_CLEARANCE - _MARGIN)
        # The rings that had no room for the last of its group have none for this one.
        same_group = at_x == last_x and at_y == last_y and unit.kind == units[me - 1].kind
        first_ring = reached if same_group else 0
        last_x, last_y = at_x, at_y
        for ring in range(first_ring, int(MAP_SIZE / radius)):
            reached = ring
            if _try_ring(units, stats, arena, rng, order, me, ring, at_x, at_y):
                break
        else:
            unit.x, unit.y = at_x, at_y


@kernel
def _try_ring(
    units: Records,
    stats: Records,
    arena: Record,
    rng: Seeds,
    order: Ints,
    me: int,
    ring: int,
    at_x: float,
    at_y: float,
) -> bool:
    """From the middles of the ring's sides to its corners, anticlockwise from the south."""
    unit, radius = units[me], stats[me].radius
    for place in range(max(1, 2 * ring)):
        dx, dy = (place + 1) // 2 * (1 if place % 2 else -1), -ring
        for _ in range(4 if ring else 1):
            unit.x, unit.y = at_x + dx * radius, at_y + dy * radius
            if ring <= 1:
                _push_clear(units, stats, rng, order, me)
            if _has_room(units, stats, arena, me):
                return True
            dx, dy = -dy, dx
    return False


@kernel
def _push_clear(units: Records, stats: Records, rng: Seeds, order: Ints, me: int) -> None:
    unit = units[me]
    shuffle(order[:me], rng)
    for other in order[:me]:
        distance = math.sqrt(squared_distance(unit, units[other]))
        spacing = _spacing(stats, me, as_index(other))
        if stats[other].radius - _MARGIN < distance < spacing:  # but not from inside a body
            unit.x = units[other].x + (unit.x - units[other].x) * spacing / distance
            unit.y = units[other].y + (unit.y - units[other].y) * spacing / distance


@kernel
def _has_room(units: Records, stats: Records, arena: Record, me: int) -> bool:
    for other in range(me):
        spacing = _spacing(stats, me, other)
        if squared_distance(units[me], units[other]) < spacing * (spacing - _MARGIN):
            return False
    return fits(arena, units[me].x, units[me].y)


@kernel
def _spacing(stats: Records, me: int, other: int) -> float:
    """The least distance between two centres."""
    meet = stats[me].layer == stats[other].layer
    return meet * (stats[me].radius + stats[other].radius - BODY_OVERLAP)


@kernel
def shuffle(order: Ints, rng: Seeds) -> None:
    """Fill `order` with 0, 1, 2, ... in random order."""
    for index in range(len(order)):
        swap = int(next_uniform(rng, 0) * (index + 1))
        order[index] = order[swap]
        order[swap] = index


@cold_kernel
def number_units(units: Records, arena: Record, rng: Seeds) -> None:
    """Sort the agents by kind, x and y. Each enemy takes the lowest or the highest free id."""
    for last in range(1, arena.n_allies):
        for slot in range(last, 0, -1):
            low, high = units[slot - 1], units[slot]
            if (low.kind, low.x, low.y) <= (high.kind, high.x, high.y):
                break
            low.kind, high.kind = high.kind, low.kind
            low.x, low.y, high.x, high.y = high.x, high.y, low.x, low.y
    lowest, highest = arena.n_allies, len(units) - 1
    for enemy in range(arena.n_allies, len(units)):
        if next_uniform(rng, 0) < 0.5:
            units[lowest].listed = enemy
            lowest += 1
        else:
            units[highest].listed = enemy
            highest -= 1
