"""Where units stand when a battle begins."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools
from turncoat.envs.battle.maps import Group
from turncoat.envs.battle.records import MAP_SIZE
from turncoat.envs.battle.terrain import WALL_CLEARANCE
from turncoat.envs.battle.unit_types import UNIT_TYPES
from turncoat.util.errors import InputError

SPOTS_PER_CELL = 16  # every radius is a whole number of these
# In real resets, the four marines beside the first stand 0.6885 from it rather than 0.75.
HUDDLE = 0.918


class Placed(NamedTuple):
    unit: str
    x: float
    y: float


def place_groups(groups: list[Group], walkable: Annotated[Bools, "y x"]) -> list[Placed]:
    """Put each unit, in creation order, on the free spot nearest to its group's point.

    Every unit takes up a square, flyers and colossi included.
    """
    placed: list[Placed] = []
    points: list[tuple[float, float]] = []
    for group in groups:
        placed += _place_group(group, placed, walkable)
        points += [group.at] * group.count
    centres = {(unit.x, unit.y): unit for unit in placed}
    return [_huddle(unit, centres.get(point)) for unit, point in zip(placed, points, strict=True)]


def _place_group(
    group: Group, earlier: list[Placed], walkable: Annotated[Bools, "y x"]
) -> list[Placed]:
    at_x, at_y = group.at
    lattice = np.arange(-MAP_SIZE * SPOTS_PER_CELL, MAP_SIZE * SPOTS_PER_CELL) / SPOTS_PER_CELL
    xs, ys = (
        spots[(spots >= WALL_CLEARANCE) & (spots < MAP_SIZE - WALL_CLEARANCE)]
        for spots in (at_x + lattice, at_y + lattice)
    )
    distance = ((xs - at_x) ** 2 + (ys[:, None] - at_y) ** 2).astype(np.float32)
    for shift_x, shift_y in WALL_CLEARANCE * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]):
        distance[~walkable[(ys + shift_y).astype(int)][:, (xs + shift_x).astype(int)]] = np.inf

    def occupy(other: Placed) -> None:
        room = UNIT_TYPES[group.unit].radius + UNIT_TYPES[other.unit].radius - 1e-6
        distance[np.ix_(abs(ys - other.y) < room, abs(xs - other.x) < room)] = np.inf

    for other in earlier:
        occupy(other)
    placed = []
    for _ in range(group.count):
        if (least := distance.min()) == np.inf:
            raise InputError(
                f"There is no room for {group.count} of {group.unit} at {list(group.at)}. "
                "Use fewer units or more walkable cells."
            )
        rows, columns = np.divmod(np.flatnonzero(distance == least), len(xs))
        # Among equally near spots, go anticlockwise from the south.
        first = np.argmin(np.arctan2(xs[columns] - at_x, at_y - ys[rows]) % math.tau)
        placed.append(Placed(group.unit, float(xs[columns[first]]), float(ys[rows[first]])))
        occupy(placed[-1])
    return placed


def _huddle(unit: Placed, centre: Placed | None) -> Placed:
    """Draw a unit in a little if it stands beside one of its own type on the group's point."""
    if centre is None or centre.unit != unit.unit:
        return unit
    dx, dy = unit.x - centre.x, unit.y - centre.y
    touching = UNIT_TYPES[unit.unit].radius + UNIT_TYPES[centre.unit].radius
    if not math.isclose(math.hypot(dx, dy), touching):
        return unit
    return Placed(unit.unit, centre.x + dx * HUDDLE, centre.y + dy * HUDDLE)
