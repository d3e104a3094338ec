"""Copies of a VMAS environment with other rows. VMAS has no way to pick or join its worlds."""

import copy
from collections.abc import Iterator, Mapping
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from torch import Tensor

Place: TypeAlias = tuple[str | int, ...]  # the attributes and positions that lead to an object
BATCH_SIZES = ("_batch_dim", "batch_dim", "num_envs")
LEAVES = (type, Enum, FunctionType, MethodType, ModuleType)


def tensors_in(world: Any) -> dict[Place, Tensor]:
    return {place: thing for place, thing in _walk(world, (), set()) if isinstance(thing, Tensor)}


def with_tensors(world: Any, tensors: Mapping[Place, Tensor], rows: int) -> Any:
    """A deep copy that holds these in their places, and takes itself to have so many rows."""
    present = tensors_in(world)
    copied = copy.deepcopy(world, {id(present[place]): new for place, new in tensors.items()})
    for _, thing in _walk(copied, (), set()):
        for name in getattr(thing, "__dict__", {}).keys() & BATCH_SIZES:
            vars(thing)[name] = rows
    return copied


def _walk(thing: Any, place: Place, seen: set[int]) -> Iterator[tuple[Place, Any]]:
    """A tensor is met in each of its places, and any other object once."""
    if isinstance(thing, Tensor):
        yield place, thing
        return
    parts: Any
    if isinstance(thing, dict | list | tuple):
        parts = enumerate(thing.values() if isinstance(thing, dict) else thing)
    elif hasattr(thing, "__dict__") and not isinstance(thing, LEAVES):
        parts = vars(thing).items()
    else:
        return
    if id(thing) not in seen:
        seen.add(id(thing))
        yield place, thing
        for key, part in parts:
            yield from _walk(part, (*place, key), seen)
