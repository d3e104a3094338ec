"""What our own simulators share: a world made of arrays."""

import copy
from typing import Annotated, Any, Self

from turncoat.core.arrays import Ints, Seeds, take_rows
from turncoat.core.env import Env


class Simulator(Env):
    """An env whose whole changing state is `world`, so that keeping and forking are indexing.

    `world` is a named tuple of arrays with the row first. Its field `rng` holds each row's stream.
    """

    can_fork = True
    can_branch = True
    is_fast = True
    world: Any

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        self.world = take_rows(self.world, rows)

    def branch(self, rows: Annotated[Ints, "kept"]) -> None:
        self.keep(rows)

    def fork(self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]) -> Self:
        forked = copy.copy(self)
        forked.world = take_rows(self.world, rows)._replace(rng=seeds.copy())
        return forked
