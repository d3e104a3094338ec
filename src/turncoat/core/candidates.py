"""The few points of a box that searches and learners choose among, by number.

They are laid out in the unit cube, which each agent's box then stretches. Stored attacks name them
by these numbers, so their order never changes.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.seeds import episode_seeds, uniform

AS_INTENDED = 0
# These come last. They are worked out from the intended action, so an attacker must see that.
RELATIVE = ("the negated action", "the far corner")
MOST_CORNERS, MOST_AXES = 32, 16
LEVELS = {1: 9, 2: 3}  # of a grid, in a box with so few dimensions


def unit_candidates(
    names: Sequence[str],
) -> tuple[Annotated[Floats, "action dim"], tuple[str | None, ...]]:
    """All but `RELATIVE`. NaN leaves a dimension as intended, and whole points have no label."""
    dims = len(names)
    kept = np.full(dims, np.nan)
    listed: list[tuple[Floats, str | None]] = [(kept, "as intended")]
    listed += [(point, None) for point in _whole_points(dims)]
    if dims > 1:
        for group, end in itertools.product(
            np.array_split(range(dims), min(dims, MOST_AXES)), "01"
        ):
            point = kept.copy()
            point[group] = int(end)
            which = " to ".join(dict.fromkeys([names[group[0]], names[group[-1]]]))
            listed.append((point, f"{which} at its {'highest' if int(end) else 'lowest'}"))
    points, labels = zip(*listed, strict=True)
    return np.array(points), labels


def _whole_points(dims: int) -> Iterator[Annotated[Floats, "dim"]]:
    if dims in LEVELS:
        yield from np.array(list(itertools.product(np.linspace(0, 1, LEVELS[dims]), repeat=dims)))
        return
    yield np.full(dims, 0.5)
    if 2**dims <= MOST_CORNERS:
        yield from np.array(list(itertools.product((0.0, 1.0), repeat=dims)))
        return
    # Opposite pairs, so that any direction has a corner on its side.
    half = uniform(episode_seeds(0, "corners", MOST_CORNERS // 2), "signs", 0, (dims,)).round()
    half[0] = 0
    yield from np.concatenate([half, 1 - half])
