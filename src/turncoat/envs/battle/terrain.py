"""Which cells can be walked on, and the way round those that cannot."""

import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Ints
from turncoat.envs.battle.records import MAP_SIZE, Record, cold_kernel, single
from turncoat.util.errors import InputError

# As in replays. It is under half a cell, so that a unit fits wherever a route leads.
WALL_CLEARANCE = 0.3125
_GRAZE = 1e-4  # a unit that just touches the next cell is not in it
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
    """For each goal and each cell, both as y * 32 + x, the cell to head for; negative if none."""
    from scipy.sparse.csgraph import dijkstra

    y, x = np.divmod(np.arange(walkable.size, dtype=np.int16), MAP_SIZE)
    squared = (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2
    is_open = walkable.ravel()
    corners_open = walkable[y[:, None], x] & walkable[y, x[:, None]]
    linked = (squared <= 2) & is_open[:, None] & is_open & corners_open
    for corner in _corners(walkable):
        in_view = _in_view(walkable, corner)
        linked[corner] |= in_view
        linked[:, corner] |= in_view
    _, toward_goal = dijkstra(np.sqrt(squared * linked, dtype=float), return_predecessors=True)
    nearest_open = np.where(is_open, squared, 2 * MAP_SIZE**2).argmin(axis=1)
    return toward_goal[nearest_open].astype(np.int16)


def _corners(walkable: Annotated[Bools, "y x"]) -> Annotated[Ints, "corner"]:
    """The cells at which a shortest way can bend: those that touch a wall's corner alone."""
    padded, is_corner = np.pad(walkable, 1), np.zeros_like(walkable)
    for dy, dx in product((-1, 1), repeat=2):
        beside_x, beside_y, diagonal = (
            np.roll(padded, shift, axis=(0, 1))[1:-1, 1:-1]
            for shift in ((0, dx), (dy, 0), (dy, dx))
        )
        is_corner |= walkable & beside_x & beside_y & ~diagonal
    return np.flatnonzero(is_corner)


def _in_view(walkable: Annotated[Bools, "y x"], cell: int) -> Annotated[Bools, "cell"]:
    """To which cells a unit can walk in a straight line, from centre to centre."""
    centres = np.stack(np.divmod(np.arange(walkable.size), MAP_SIZE)) + 0.5
    along = np.linspace(0, 1, 2 * MAP_SIZE)[:, None, None]
    line = (centres[:, [cell]] * (1 - along) + centres * along).swapaxes(0, 1)
    low, high = (line - WALL_CLEARANCE).astype(int), (line + WALL_CLEARANCE).astype(int)
    clear = [walkable[ys[0], xs[1]] for ys, xs in product((low, high), repeat=2)]
    return np.all(clear, axis=(0, 1))


@cold_kernel
def fits(arena: Record, x: float, y: float) -> bool:
    """Whether a ground unit can stand here."""
    left, right = x - WALL_CLEARANCE, x + WALL_CLEARANCE
    bottom, top = y - WALL_CLEARANCE, y + WALL_CLEARANCE
    if left < 0 or bottom < 0 or right > MAP_SIZE or top > MAP_SIZE:
        return False
    below, above = arena.walkable[int(bottom)], arena.walkable[int(top - _GRAZE)]
    west, east = int(left), int(right - _GRAZE)
    return below[west] & below[east] & above[west] & above[east] != 0


@cold_kernel
def waypoint(
    arena: Record, routes: Ints, unit: Record, goal_x: float, goal_y: float
) -> tuple[float, float]:
    """Where to head for now: the goal if the way is clear, or else the route's next bend."""
    dx, dy = goal_x - unit.x, goal_y - unit.y
    samples = int(math.sqrt(dx * dx + dy * dy) / (2 * WALL_CLEARANCE)) + 1
    for sample in range(1, samples):
        share = single(sample / samples)
        if not fits(arena, unit.x + dx * share, unit.y + dy * share):
            cell = routes[_cell(goal_x, goal_y), _cell(unit.x, unit.y)]
            if cell >= 0:
                return single(cell % MAP_SIZE + 0.5), single(cell // MAP_SIZE + 0.5)
            break
    return goal_x, goal_y


@cold_kernel
def _cell(x: float, y: float) -> int:
    last = MAP_SIZE - 1
    return min(max(int(y), 0), last) * MAP_SIZE + min(max(int(x), 0), last)
