"""Where units stand when a battle begins."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats
from turncoat.core.errors import InputError
from turncoat.envs.battle.maps import Group
from turncoat.envs.battle.records import MAP_SIZE
from turncoat.envs.battle.terrain import WALL_CLEARANCE
from turncoat.envs.battle.unit_types import UNIT_TYPES

PACKING = 0.918  # marines of a real 3m reset stand 0.6885 apart, not their diameter of 0.75


class Placed(NamedTuple):
    unit: str
    x: float
    y: float


def _grid_outward() -> Annotated[Floats, "spot 2"]:
    """Whole-number offsets, nearest first; among equals, anticlockwise from the south."""
    span = range(-MAP_SIZE, MAP_SIZE + 1)
    spots = [(x, y) for x in span for y in span]
    spots.sort(key=lambda s: (s[0] ** 2 + s[1] ** 2, math.atan2(s[0], -s[1]) % math.tau))
    return np.array(spots, dtype=float)


def _on_ground(
    spots: Annotated[Floats, "spot 2"], walkable: Annotated[Bools, "y x"]
) -> Annotated[Bools, "spot"]:
    corners = spots[:, None] + WALL_CLEARANCE * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])
    cells = np.clip(np.floor(corners).astype(int), -1, MAP_SIZE) + 1
    return np.pad(walkable, 1)[cells[..., 1], cells[..., 0]].all(axis=1)


def place_groups(groups: list[Group], walkable: Annotated[Bools, "y x"]) -> list[Placed]:
    """Put each unit, in creation order, on the free spot nearest to its group's point."""
    grid = _grid_outward()
    placed: list[Placed] = []
    for group in groups:
        unit_type = UNIT_TYPES[group.unit]
        spots = np.array(group.at) + grid * 2 * unit_type.radius * PACKING
        free = _on_ground(spots, walkable)
        for other in placed:
            if UNIT_TYPES[other.unit].layer == unit_type.layer:
                room = (unit_type.radius + UNIT_TYPES[other.unit].radius) * PACKING - 1e-6
                free &= np.hypot(spots[:, 0] - other.x, spots[:, 1] - other.y) >= room
        if free.sum() < group.count:
            raise InputError(
                f"There is no room for {group.count} of {group.unit} at {list(group.at)}. "
                "Use fewer units or more walkable cells."
            )
        placed += [Placed(group.unit, x, y) for x, y in spots[free][: group.count].tolist()]
    return placed
