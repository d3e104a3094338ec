"""A team's action space: how its actions are compared, projected, sampled and encoded.

An action is a number in a `Discrete` space, and a float32 vector in a `Box`. Either way attacks can
name actions by number: a box numbers a few candidates, of which 0 leaves the action as intended.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turncoat.core.arrays import Bools, Floats, Ints, Seeds, one_hot
from turncoat.core.candidates import AS_INTENDED, RELATIVE, unit_candidates
from turncoat.core.choices import sample
from turncoat.core.seeds import uniform
from turncoat.util.errors import InputError

Actions: TypeAlias = NDArray[Any]  # with a last axis "dim" in a box
MAX_DIMS = 128
LARGEST_BOUND = 1e30


@dataclass(frozen=True)
class Discrete:
    """Actions 0 to n − 1. None is nearer than another, so an impossible one is dropped."""

    n: int
    shape: ClassVar[tuple[int, ...]] = ()
    dtype: ClassVar[type] = np.int64

    @property
    def encoded_size(self) -> int:
        return self.n

    def no_action(self, rows: int, agents: int) -> Annotated[Ints, "row agent"]:
        return np.full((rows, agents), -1)

    def differ(
        self, first: Annotated[Ints, "..."], second: Annotated[Ints, "..."]
    ) -> Annotated[Bools, "..."]:
        """Where taking one in place of the other is a hit."""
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

    def draw(
        self,
        legal: Annotated[Bools, "row agent action"],
        seeds: Annotated[Seeds, "row"],
        role: str,
        step: int,
    ) -> Annotated[Ints, "row agent"]:
        """Uniformly random legal actions."""
        return sample(legal, uniform(seeds, role, step, legal.shape[1:2]))

    def encode(self, actions: Annotated[Ints, "..."]) -> Annotated[Floats, "... feature"]:
        """As a network's input. "No action yet" gives zeros."""
        return one_hot(actions, self.n)


class Box:
    """Each agent's own bounds. One with fewer dimensions is padded with low = high = 0."""

    dtype: ClassVar[type] = np.float32

    def __init__(
        self,
        low: Annotated[ArrayLike, "agent dim"],
        high: Annotated[ArrayLike, "agent dim"],
        names: Sequence[str] | None = None,
    ) -> None:
        lowest, highest = np.array(low, float), np.array(high, float)
        if lowest.ndim != 2 or lowest.shape != highest.shape or not lowest.size:
            raise InputError("A Box takes `low` and `high` with one row of bounds for each agent.")
        if not ((lowest > -LARGEST_BOUND) & (lowest <= highest) & (highest < LARGEST_BOUND)).all():
            raise InputError(
                "A Box needs finite bounds, with low at most high, since a hit may be any point of "
                "it. Declare the range in which actions have an effect."
            )
        if lowest.shape[1] > MAX_DIMS:
            raise InputError(
                f"An action has {lowest.shape[1]} dimensions; the limit is {MAX_DIMS}."
            )
        self.low, self.high = _rounded_inwards(lowest, highest)
        self.high = np.maximum(self.low, self.high)  # a single value that float32 lacks
        self.dims: int = lowest.shape[1]
        self.names = tuple(names or (f"dimension {dim}" for dim in range(self.dims)))
        if len(self.names) != self.dims:
            raise InputError(f"A Box of {self.dims} dimensions has {len(self.names)} names.")
        self.width: Annotated[Floats, "agent dim"] = self.high - self.low
        self.centre: Annotated[Floats, "agent dim"] = self.low + self.width / 2
        self._list_candidates()

    def _list_candidates(self) -> None:
        unit, labels = unit_candidates(self.names)
        low, high = self.low[:, None], self.high[:, None]
        targets = np.clip(low * (1 - unit) + high * unit, low, high).astype(np.float32)
        zero = np.clip(0, low, high)
        if not np.isclose(targets, zero, atol=1e-6).all(axis=2).any(axis=1).all():
            targets, labels = np.concatenate([targets, zero], axis=1), (*labels, "zero")
        self.negated, self.far_corner = len(labels), len(labels) + 1
        targets, labels = np.hstack([targets, *[targets[:, :1]] * 2]), (*labels, *RELATIVE)
        self._targets: Annotated[Floats, "agent action dim"] = targets
        # Where an agent has fewer dimensions than another, some candidates repeat an earlier one.
        filled = np.where(self.width[:, None] > 0, np.nan_to_num(targets, nan=np.inf), 0)
        repeats = np.tril((filled[:, :, None] == filled[:, None]).all(axis=3), -1).any(axis=2)
        self.distinct: Annotated[Bools, "agent action"] = ~repeats
        self.distinct[:, self.negated :] = self.width.any(axis=1, keepdims=True)
        is_shared = (self.low == self.low[0]).all() and (self.high == self.high[0]).all()
        self.candidate_names: tuple[str, ...] = tuple(
            label or (written(targets[0, n]) if is_shared else f"{written(unit[n])} of its range")
            for n, label in enumerate(labels)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.dims,)

    @property
    def encoded_size(self) -> int:
        return self.dims

    def no_action(self, rows: int, agents: int) -> Annotated[Floats, "row agent dim"]:
        return np.zeros((rows, agents, self.dims), np.float32)

    def differ(
        self, first: Annotated[Floats, "... dim"], second: Annotated[Floats, "... dim"]
    ) -> Annotated[Bools, "..."]:
        """Any change is a hit, however small."""
        return np.asarray((first != second).any(axis=-1))

    def clip(
        self, points: Annotated[Floats, "... agent dim"]
    ) -> Annotated[Floats, "... agent dim"]:
        return np.minimum(np.maximum(points, self.low, dtype=np.float32), self.high)

    def project(
        self,
        proposed: Annotated[Floats, "... dim"],
        intended: Annotated[Floats, "... dim"],
        agents: Annotated[Ints, "..."],
        strength: float,
    ) -> Annotated[Floats, "... dim"]:
        """The nearest point in the box and within the strength. NaN stays as intended."""
        low, high = self.low[agents], self.high[agents]
        if strength < 1:
            reach = strength * (high.astype(float) - low)
            least, most = _rounded_inwards(intended - reach, intended + reach)
            low, high = np.maximum(low, least), np.minimum(high, most)
        inside = np.minimum(np.maximum(proposed, low), high).astype(np.float32, copy=False)
        return np.where(np.isnan(proposed), intended, inside)

    def points(
        self,
        numbers: Annotated[Ints, "..."],
        intended: Annotated[Floats, "... dim"],
        agents: Annotated[Ints, "..."],
    ) -> Annotated[Floats, "... dim"]:
        """Where these candidates aim, before any strength holds them back."""
        low, high, numbers = self.low[agents], self.high[agents], numbers[..., None]
        aims = self._targets[agents, numbers[..., 0]]
        aims = np.where(numbers == self.negated, (low + high) - intended, aims)
        aims = np.where(
            numbers == self.far_corner, np.where(2 * intended < low + high, high, low), aims
        )
        return np.where(np.isnan(aims), intended, aims)

    def nearest(
        self,
        points: Annotated[Floats, "hit dim"],
        intended: Annotated[Floats, "hit dim"],
        agents: Annotated[Ints, "hit"],
        strength: float,
    ) -> Annotated[Ints, "hit"]:
        """The candidates that come closest to these hits, of those that need no sight."""
        numbers = np.arange(AS_INTENDED + 1, self.negated)
        intended, agents = intended[:, None], agents[:, None]
        reached = self.project(self.points(numbers, intended, agents), intended, agents, strength)
        gaps = (reached - points[:, None]) / np.where(self.width > 0, self.width, 1)[agents]
        return numbers[(gaps**2).sum(axis=-1).argmin(axis=-1)]

    def offered(
        self,
        agents: Annotated[Ints, "victim"],
        alive: Annotated[Bools, "row victim"],
        sees_intended: bool,
    ) -> Annotated[Bools, "row victim action"]:
        """The candidates that an attacker may name."""
        offered = self.distinct[agents] & alive[..., None]
        offered[..., AS_INTENDED] = True
        return offered if sees_intended else without_relative(offered)

    def draw(
        self,
        legal: Annotated[Bools, "row agent action"],
        seeds: Annotated[Seeds, "row"],
        role: str,
        step: int,
    ) -> Annotated[Floats, "row agent dim"]:
        """Uniformly random points."""
        return self.clip(self.low + self.width * uniform(seeds, role, step, self.low.shape))

    def encode(self, actions: Annotated[Floats, "... dim"]) -> Annotated[Floats, "... feature"]:
        return actions

    def to_unit(
        self, points: Annotated[Floats, "... dim"], agents: Annotated[Ints, "..."] | slice
    ) -> Annotated[Floats, "... dim"]:
        """From −1 at the lowest to 1 at the highest, whatever the env's units. Padding gives 0."""
        width = self.width[agents]
        return 2 * ((points - self.low[agents]) / np.where(width > 0, width, 1)) - (width > 0)


ActionSpace: TypeAlias = Discrete | Box


def without_relative(
    legal: Annotated[Bools, "... action"],
) -> Annotated[Bools, "... action"]:
    """A box's candidates, less those that are worked out from the intended action."""
    legal = legal.copy()
    legal[..., -len(RELATIVE) :] = False
    return legal


def written(point: Annotated[ArrayLike, "dim"]) -> str:
    """Such as "(1, -0.25)"."""
    return f"({', '.join(f'{value + 0:.3g}' for value in np.ravel(point).tolist())})"


def _rounded_inwards(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """To float32, so that whatever lies between the results lies between the originals."""
    least, most = low.astype(np.float32), high.astype(np.float32)
    return (
        np.where(least < low, np.nextafter(least, np.float32(np.inf)), least),
        np.where(most > high, np.nextafter(most, np.float32(-np.inf)), most),
    )
