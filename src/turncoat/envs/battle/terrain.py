"""Which cells can be walked on, and the way round those that cannot."""

import math
import re
from collections.abc import Iterable
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Ints
from turncoat.envs.battle.records import MAP_SIZE, Record, cold_kernel
from turncoat.util.errors import InputError

WALL_CLEARANCE = 0.35  # under half a cell, so that a unit fits wherever a route leads
_SPAN = re.compile(r"(\d{1,3})(?:-(\d{1,3}))?:(\d{1,3})(?:-(\d{1,3}))?")


def walkable_cells(spans: Iterable[str]) -> Annotated[Bools, "y x"]:
    """Mark the cells of inclusive "y:x" spans, such as "8-23:0-31"."""
    walkable = np.zeros((MAP_SIZE, MAP_SIZE), dtype=bool)
    for span in spans:
        match = _SPAN.fullmatch("".join(span.split()))
        if not match:
            raise InputError(f'{span!r} is not a span of cells. Write "y:x", as in "8-23:0-31".')
        bottom, top = int(match[1]), int(match[2] or match[1])
        left, right = int(match[3]), int(match[4] or match[3])
        if not (bottom <= top < MAP_SIZE and left <= right < MAP_SIZE):
            raise InputError(f"The span {span!r} must run upward, within 0-{MAP_SIZE - 1}.")
        walkable[bottom : top + 1, left : right + 1] = True
    return walkable


def find_routes(walkable: Annotated[Bools, "y x"]) -> Annotated[Ints, "goal cell"]:
    """For each goal and each cell, both as y * 32 + x, the next cell to visit; negative if none."""
    from scipy.sparse.csgraph import dijkstra

    y, x = np.divmod(np.arange(walkable.size, dtype=np.int16), MAP_SIZE)
    squared = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2
    is_open = walkable.ravel()
    corners_open = walkable[y[:, None], x] & walkable[y, x[:, None]]
    linked = (squared <= 2) & is_open[:, None] & is_open & corners_open
    _, toward_goal = dijkstra(np.sqrt(squared * linked, dtype=float), return_predecessors=True)
    nearest_open = np.where(is_open, squared, 2 * MAP_SIZE**2).argmin(axis=1)
    return toward_goal[nearest_open].astype(np.int16)


@cold_kernel
def fits(arena: Record, x: float, y: float) -> bool:
    """Whether a ground unit can stand here."""
    left, right = x - WALL_CLEARANCE, x + WALL_CLEARANCE
    bottom, top = y - WALL_CLEARANCE, y + WALL_CLEARANCE
    if left < 0 or bottom < 0 or right >= MAP_SIZE or top >= MAP_SIZE:
        return False
    below, above = arena.walkable[int(bottom)], arena.walkable[int(top)]
    return below[int(left)] & below[int(right)] & above[int(left)] & above[int(right)] != 0


@cold_kernel
def waypoint(
    arena: Record, routes: Ints, unit: Record, goal_x: float, goal_y: float
) -> tuple[float, float]:
    """Where to head for now: the goal if the way is clear, or else the route's next cell."""
    dx, dy = goal_x - unit.x, goal_y - unit.y
    samples = int(math.sqrt(dx * dx + dy * dy) / (2 * WALL_CLEARANCE)) + 1
    for sample in range(1, samples):
        if not fits(arena, unit.x + dx * sample / samples, unit.y + dy * sample / samples):
            cell = routes[_cell(goal_x, goal_y), _cell(np.float64(unit.x), np.float64(unit.y))]
            if cell >= 0:
                return cell % MAP_SIZE + 0.5, cell // MAP_SIZE + 0.5
            break
    return goal_x, goal_y


@cold_kernel
def _cell(x: float, y: float) -> int:
    last = MAP_SIZE - 1
    return min(max(int(y), 0), last) * MAP_SIZE + min(max(int(x), 0), last)
