"""Copies of a VMAS environment with other rows. VMAS has no way to pick or join its worlds."""

import copy
from collections.abc import Iterator, Mapping
from enum import Enum
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import torch
from torch import Tensor

Place: TypeAlias = tuple[str | int, ...]  # the attributes and positions that lead to an object
BATCH_SIZES = ("_batch_dim", "batch_dim", "num_envs")
LEAVES = (type, Enum, MethodType, ModuleType)


def tensors_in(world: Any) -> dict[Place, Tensor]:
    return {place: thing for place, thing in _walk(world, (), set()) if isinstance(thing, Tensor)}


def with_tensors(world: Any, tensors: Mapping[Place, Tensor], rows: int) -> Any:
    """A deep copy that holds these in their places, and takes itself to have so many rows."""
    things = dict(_walk(world, (), set()))
    copies: dict[int, Any] = {id(things[place]): new for place, new in tensors.items()}
    # A scripted agent's closure holds its scenario, and `deepcopy` would share it.
    cells: list[tuple[CellType, CellType]] = []
    for old in {
        each for each in things.values() if type(each) is FunctionType and each.__closure__
    }:
        fresh = tuple(CellType() for _ in old.__closure__ or ())
        copies[id(old)] = FunctionType(old.__code__, old.__globals__, None, old.__defaults__, fresh)
        cells += zip(old.__closure__ or (), fresh, strict=True)
    copied = copy.deepcopy(world, copies)
    for source, target in cells:
        target.cell_contents = copy.deepcopy(source.cell_contents, copies)
    for thing in things.values():
        attributes = getattr(copies.get(id(thing)), "__dict__", {})
        attributes.update(dict.fromkeys(attributes.keys() & BATCH_SIZES, rows))
        if attributes.get("_batch_shape"):  # of a PyTorch distribution
            attributes["_batch_shape"] = torch.Size([rows])
    return copied


def copy_of(world: Any) -> Any:
    return with_tensors(world, {}, world.num_envs)


def _walk(thing: Any, place: Place, seen: set[int]) -> Iterator[tuple[Place, Any]]:
    """A tensor or a function is met in each of its places, and any other object once."""
    if isinstance(thing, Tensor | FunctionType):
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
