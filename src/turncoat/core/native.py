"""An agent's observations and actions in its environment's own terms.

Attacks, monitors and learners see flat float32 vectors and numbered or flat actions. A user's
policy was written for the environment, so it is spoken to in these terms instead.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turncoat.core.arrays import Floats, Ints

MASK_KEY = "action_mask"


@dataclass(frozen=True)
class ObsPart:
    """One array or number of an observation, and where the flat vector keeps it."""

    columns: slice
    shape: tuple[int, ...]
    dtype: str = "float32"
    categories: tuple[range, ...] = ()  # what each entry may be, where the vector has it one-hot

    def values(self, flat: Annotated[Any, "... obs"], stack: Callable[..., Any]) -> Any:
        """For NumPy or PyTorch, given its `stack`."""
        values = flat[..., self.columns]
        if self.categories:
            ends = np.cumsum([len(entry) for entry in self.categories]).tolist()
            entries = [
                values[..., end - len(entry) : end].argmax(-1) + entry.start
                for entry, end in zip(self.categories, ends, strict=True)
            ]
            values = stack(entries, -1)
        return values.reshape((*flat.shape[:-1], *self.shape))

    def array(self, flat: Annotated[Floats, "obs"]) -> Any:
        values = self.values(flat, np.stack)
        return (values if "float" in self.dtype else values.round()).astype(self.dtype)[()]


ObsTree: TypeAlias = "ObsPart | tuple[ObsTree, ...] | dict[Any, ObsTree]"


def map_parts(function: Callable[[ObsPart], Any], tree: ObsTree) -> Any:
    if isinstance(tree, dict):
        return {key: map_parts(function, branch) for key, branch in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_parts(function, branch) for branch in tree)
    return function(tree)


def parts_of(tree: ObsTree) -> list[ObsPart]:
    parts: list[ObsPart] = []
    map_parts(parts.append, tree)
    return parts


@dataclass(frozen=True)
class NativeActions:
    """Every combination of choices is one of our actions, with the last dimension fastest."""

    dimensions: tuple[range, ...]
    shape: tuple[int, ...] = ()  # of an action; empty where it is a plain number
    dtype: str = "int64"
    is_binary: bool = False  # Gymnasium's MultiBinary, whose scores and masks have their own forms

    @cached_property
    def sizes(self) -> list[int]:
        return [len(dimension) for dimension in self.dimensions]

    @cached_property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def encoded_size(self) -> int:
        return self.count

    @cached_property
    def choices(self) -> Annotated[Ints, "action dimension"]:
        """Counted from 0 in each dimension."""
        return np.indices(self.sizes).reshape(len(self.sizes), -1).T

    @cached_property
    def columns(self) -> Annotated[Ints, "action dimension"]:
        """Where each choice is, in a vector that joins one group of numbers per dimension."""
        return self.choices + np.cumsum([0, *self.sizes[:-1]])

    def action(self, number: int) -> Any:
        if not self.shape:
            return self.dimensions[0][number]
        starts = [dimension.start for dimension in self.dimensions]
        return (self.choices[number] + starts).astype(self.dtype).reshape(self.shape)

    def number(self, action: NDArray[Any]) -> int | None:
        """None for what lies outside the space."""
        number = 0
        for choice, dimension in zip(action.ravel().tolist(), self.dimensions, strict=True):
            if choice not in dimension:
                return None
            number = number * len(dimension) + dimension.index(choice)
        return number

    def label(self, number: int) -> str:
        return str(np.asarray(self.action(number)).tolist())


@dataclass(frozen=True)
class NativeBox:
    """Continuous actions, whose bounds are listed flat."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: str = "float32"

    @property
    def dims(self) -> int:
        return len(self.low)

    @property
    def encoded_size(self) -> int:
        return self.dims

    def action(self, point: Annotated[Any, "dim"]) -> NDArray[Any]:
        """Without the padding."""
        return np.array(point[: self.dims], self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class NativeSpaces:
    obs: ObsTree  # without the mask; a dict is in the order in which the env gives it
    actions: NativeActions | NativeBox
    has_mask: bool = False  # the observation is a dict that holds the action mask too
    obs_key: Any = None  # if that dict has just one other entry, its key; `obs` is then that entry

    @classmethod
    def plain(cls, obs_size: int, n_actions: int) -> "NativeSpaces":
        return cls(ObsPart(slice(0, obs_size), (obs_size,)), NativeActions((range(n_actions),)))

    @cached_property
    def obs_size(self) -> int:
        return max((part.columns.stop for part in parts_of(self.obs)), default=0)

    @property
    def observes_vector(self) -> bool:
        """Whether the flat vector is the observation as it stands."""
        obs = self.obs
        return isinstance(obs, ObsPart) and len(obs.shape) == 1 and not obs.categories

    def observation(self, flat: Annotated[Floats, "obs"], legal: NDArray[np.bool_]) -> Any:
        """What the env would have given for this vector, to float32's precision."""
        obs = map_parts(lambda part: part.array(flat), self.obs)
        if not self.has_mask or isinstance(self.actions, NativeBox):
            return obs
        mask = legal[: self.actions.count].astype(np.int8)
        return {**(obs if self.obs_key is None else {self.obs_key: obs}), MASK_KEY: mask}


def copy_of(obs: Any) -> Any:
    return obs.copy() if isinstance(obs, np.ndarray) else copy.deepcopy(obs)


class NativeObs(NamedTuple):
    """Observations exactly as the env gave them: float32 loses large integers and fine detail."""

    given: Annotated[NDArray[np.object_], "row agent"]
    flat: Annotated[Floats, "row agent obs"]  # an attack that changes this outdates `given`
