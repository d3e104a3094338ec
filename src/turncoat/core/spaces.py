"""An agent's action space: how its actions are compared, projected, sampled and encoded."""

from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, one_hot
from turncoat.core.choices import sample


class ActionSpace(Protocol):
    @property
    def encoded_size(self) -> int: ...

    def differ(
        self, first: Annotated[Ints, "..."], second: Annotated[Ints, "..."]
    ) -> Annotated[Bools, "..."]:
        """Where taking one in place of the other is a hit."""

    def project(
        self,
        proposed: Annotated[Ints, "..."],
        intended: Annotated[Ints, "..."],
        legal: Annotated[Bools, "... action"],
    ) -> Annotated[Ints, "..."]:
        """The nearest action to the proposed one that can be taken."""

    def sample(
        self, legal: Annotated[Bools, "... action"], noise: Annotated[Floats, "..."]
    ) -> Annotated[Ints, "..."]:
        """A uniformly random legal action, given uniform noise in [0, 1)."""

    def encode(self, actions: Annotated[Ints, "..."]) -> Annotated[Floats, "... feature"]:
        """As a network's input. "No action yet" gives zeros."""


@dataclass(frozen=True)
class Discrete(ActionSpace):
    """Actions 0 to n − 1. None is nearer than another, so an impossible one is dropped."""

    n: int

    @property
    def encoded_size(self) -> int:
        return self.n

    def differ(
        self, first: Annotated[Ints, "..."], second: Annotated[Ints, "..."]
    ) -> Annotated[Bools, "..."]:
        return first != second

    def project(
        self,
        proposed: Annotated[Ints, "..."],
        intended: Annotated[Ints, "..."],
        legal: Annotated[Bools, "... action"],
    ) -> Annotated[Ints, "..."]:
        possible = (proposed >= 0) & (proposed < self.n)
        possible[possible] = legal[possible, proposed[possible]]
        return np.where(possible, proposed, intended)

    def sample(
        self, legal: Annotated[Bools, "... action"], noise: Annotated[Floats, "..."]
    ) -> Annotated[Ints, "..."]:
        return sample(legal, noise)

    def encode(self, actions: Annotated[Ints, "..."]) -> Annotated[Floats, "... feature"]:
        return one_hot(actions, self.n)
