"""What our own simulators share: a world made of arrays, and random draws inside Numba."""

import copy
from typing import Annotated, Any, Self

import numba
import numpy as np

from turncoat.core.arrays import Ints, Seeds, take_rows
from turncoat.core.env import Env
from turncoat.core.seeds import GOLDEN_GAMMA, scramble

_scramble = numba.njit(scramble, cache=True)


@numba.njit(cache=True)
def next_uniform(rng: Annotated[Seeds, "row"], row: int) -> float:
    """Advance one row's SplitMix64 stream and return a draw in [0, 1)."""
    rng[row] += GOLDEN_GAMMA
    return (_scramble(rng[row]) >> np.uint64(11)) * 2.0**-53


class Simulator(Env):
    """An env whose whole changing state is `world`, so that keeping and forking are indexing.

    `world` is a named tuple of arrays with the row first. Its field `rng` holds each row's stream.
    """

    can_fork = True
    is_fast = True
    world: Any

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        self.world = take_rows(self.world, rows)

    def fork(self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]) -> Self:
        forked = copy.copy(self)
        forked.world = take_rows(self.world, rows)._replace(rng=seeds.copy())
        return forked
