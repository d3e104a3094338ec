"""Copies of a running foreign episode, in which every random generator can start anew.

`copy.deepcopy` won't do. It keeps each generator, and so the episode's future. It shares whatever
a closure holds. And of an env that uses Gymnasium's `EzPickle` it builds a new one, never reset.
"""

import copy
import io
import pickle
import random
import sys
import weakref
from collections.abc import Collection
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from turncoat.envs.adapters.game import SEED_RANGE
from turncoat.util.user_modules import home_of

SHARED_TYPES = type, ModuleType, io.IOBase, weakref.ref, random.SystemRandom
SHARED_PACKAGES = "pygame", "pyglet", "matplotlib", "_thread"  # windows, fonts and locks
PYGAME_VALUES = "Rect", "FRect", "Vector2", "Vector3", "Sprite", "Group"  # these hold game state
NUMPY_GENERATORS = np.random.Generator, np.random.RandomState
SEEDED_TYPES = np.random.BitGenerator, np.random.SeedSequence, random.Random
SMALLEST_RARE_SEED = 2**16  # a smaller one may equal a count by chance


class Snapshot:
    """`seed` is what the episode was reset with, from which an env may derive later draws."""

    def __init__(self, episode: Any, seed: int, shared: Collection[Any] = ()) -> None:
        stream = io.BytesIO()
        writer = _Writer(stream, seed, shared)
        writer.dump(episode)
        self._bytes, self._set_aside = stream.getvalue(), writer.set_aside

    def copy(self, seed: int | None) -> Any:
        """Its draws come from `seed`. With None, they are those that the original would make."""
        rng = random.Random(seed)
        objects = [
            value
            if not is_random
            else copy.deepcopy(value)
            if seed is None
            else _reseeded(value, rng.randrange(SEED_RANGE))
            for value, is_random in self._set_aside
        ]
        return _Reader(self._bytes, objects).load()


class _Reader(pickle.Unpickler):
    def __init__(self, content: bytes, objects: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._objects = objects

    def persistent_load(self, index: int) -> Any:
        return self._objects[index]


class _Writer(pickle.Pickler):
    """Sets aside the sources of randomness, and what copies may share since it never changes."""

    def __init__(self, stream: io.BytesIO, seed: int, shared: Collection[Any]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.set_aside: list[tuple[Any, bool]] = []  # each with whether it is random
        self._places: dict[int, int] = {}
        self._seed = seed if seed >= SMALLEST_RARE_SEED else None
        torch = sys.modules.get("torch")
        self._generators = (*NUMPY_GENERATORS, *SEEDED_TYPES, *([torch.Generator] if torch else []))
        # An episode seeds the global generators before each step, from one of its own.
        bound: list[Any] = [random.random, np.random.random]
        globals_ = [*(method.__self__ for method in bound), torch and torch.default_generator]
        self._shared = {id(value) for value in (*shared, *globals_) if value is not None}

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if kind is int and value == self._seed:
            value, is_random = self._seed, True
        elif kind in (int, float, str, bool, tuple, list, bytes):
            return None
        elif id(value) in self._shared or _never_changes(value):
            is_random = False
        elif not (is_random := issubclass(kind, self._generators)):
            return None
        if id(value) not in self._places:
            self._places[id(value)] = len(self.set_aside)
            self.set_aside.append((value, is_random))
        return self._places[id(value)]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType:
            self._shared.update((id(value.__code__), id(value.__globals__)))
            parts = value.__code__, value.__globals__, value.__name__, None, value.__closure__
            held = {name: getattr(value, name) for name in ("__defaults__", "__kwdefaults__")}
            return FunctionType, parts, (dict(vars(value)), held)
        if kind is CellType:
            is_empty = value == CellType()
            return (
                CellType,
                (),
                None if is_empty else (None, {"cell_contents": value.cell_contents}),
            )
        # Unpickling a wrapper that passes every attribute on would recurse without end.
        passes_on = hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__")
        is_plain = kind.__new__ is object.__new__ and hasattr(value, "__dict__")
        if is_plain and (passes_on or any(base.__name__ == "EzPickle" for base in kind.__mro__)):
            return object.__new__, (kind,), vars(value), None, None, _fill
        return NotImplemented


def _fill(instance: Any, attributes: dict[str, Any]) -> None:
    vars(instance).update(attributes)


def _never_changes(value: Any) -> bool:
    kind = type(value)
    if kind is FunctionType:
        return "<locals>" not in value.__qualname__  # one made in a call holds that call's state
    package = home_of(kind).partition(".")[0]
    is_handle = package in SHARED_PACKAGES and kind.__name__ not in PYGAME_VALUES
    return kind is object or issubclass(kind, SHARED_TYPES) or is_handle


def _reseeded(source: Any, seed: int) -> Any:
    if isinstance(source, np.random.Generator):
        return type(source)(type(source.bit_generator)(seed))
    if isinstance(source, np.random.RandomState):
        return np.random.RandomState(np.random.PCG64(seed))
    if isinstance(source, (int, *SEEDED_TYPES)):
        return type(source)(seed)
    return type(source)(source.device).manual_seed(seed)  # PyTorch's
