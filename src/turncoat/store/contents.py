"""Takes live objects apart into texts that are the same in any process."""

import copyreg
import functools
import gc
import hashlib
import io
import logging
import marshal
import os
import pickle
import re
import sys
import weakref
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch
from numba.core.dispatcher import Dispatcher

from turncoat.envs.simulator import Simulator
from turncoat.store.sources import instructions, is_dunder, is_users_module, reached_by
from turncoat.util.user_modules import home_of, imports_in, is_users_file

MAX_PARTS = 2_000_000
LONG = 1000  # a container with more items is hashed in one go, if they are plain
PLAIN = (type(None), bool, int, float, complex, type(...), type(NotImplemented))
# Types whose objects draw, wait or describe other types, and so decide nothing.
INERT = re.compile(
    r"(pyglet|tqdm|rich|threading|_abc|matplotlib(?!\.path)|_thread(?!\._local))\..*"
    r"|pygame\.(.*\.)?(Surface|Font|Clock)"
    r"|.*\.(_lru_list_elem|(getset|member)_descriptor|_tuplegetter|Schema(Validator|Serializer))"
)
# What Python and libraries note on a class for themselves.
CLASS_NOTES = re.compile(
    r"__(module|doc|dict|weakref|slotnames|firstlineno|annotat\w+|orig_bases|parameters|signature"
    r"|static_attributes|dataclass_\w+|pydantic_(?!fields__|decorators__)\w+|abstractmethods)__"
)
# TorchScript numbers its classes in the order in which a process compiled them.
SCRIPT_CLASS = re.compile(rb"__torch__[\w.]*(\n\w+)?")
SCRIPT_CONSTANTS = re.compile(rb"(  \w+ : Final\[.*\n)+")  # which it takes from a set
HOOKS = {name for name in vars(torch.nn.Module()) if name.endswith("_hooks")}
NATIVE_TYPE_FLAGS = 1 << 7 | 1 << 8  # CPython's DISALLOW_INSTANTIATION and IMMUTABLETYPE


class Contents:
    """Everything that some objects hold or can reach, as `parts`."""

    def __init__(self, things: Iterable[object], seen: dict[int, Any] | None = None) -> None:
        self.parts: list[str] = []
        self.texts: set[str] = set()  # any may name a file or an environment variable
        self.modules: set[str] = set()  # the homes of the code that was met
        self.folders: set[Path] = set()  # those of the user's functions
        self.reads_variables = False
        self.unknown: str | None = None  # why the parts do not tell all
        self._seen = seen or {}  # holds each object, or a later one could take its id
        waiting = [(thing, False) for thing in things]
        while waiting and len(self.parts) < MAX_PARTS:
            thing, self._in_library_env = waiting.pop()
            label, inner = self._split(thing)
            self.parts.append(f"{label} {len(inner)}")
            waiting += [(each, self._in_library_env) for each in reversed(inner)]
        if waiting:
            self.unknown = "it holds too many objects to compare"

    def _split(self, thing: Any) -> tuple[str, list[Any]]:
        """A label, and the objects within."""
        kind = type(thing)
        if kind in PLAIN:
            return hex(thing) if kind is int else repr(thing), []
        if kind is str or issubclass(kind, PurePath):
            self.texts.add(text := str(thing))
            return f"'{text}'", []
        if kind in (bytes, bytearray):
            return _hash(thing), []
        if kind in (tuple, list, dict, set, frozenset) and len(thing) > LONG:
            with suppress(ValueError):
                return _hash(marshal.dumps(thing, 2)), []
        if kind is tuple:
            return "tuple", list(thing)
        if kind is CodeType:
            self.reads_variables |= not {"environ", "getenv"}.isdisjoint(thing.co_names)
            return "code", list(instructions(thing))
        if kind is not frozenset and not issubclass(kind, np.generic | np.dtype):
            if id(thing) in self._seen:
                return self._seen[id(thing)][0], []
            self._seen[id(thing)] = f"as {len(self._seen)}", thing
        if issubclass(kind, type | ModuleType | FunctionType | BuiltinFunctionType):
            return self._split_code(thing)
        try:
            return "object", [kind, *self._state(thing)]
        except Exception:
            # A library's env makes its own handles, from what its release and arguments say.
            if not self._in_library_env:
                self.unknown = f"the state of a {home_of(kind)}.{kind.__name__} cannot be read"
            return "opaque", [kind]

    def _split_code(self, thing: Any) -> tuple[str, list[Any]]:
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
            if not is_users_module(thing):
                return f"module {thing.__name__}", []
            return "module", _by_name({n: v for n, v in vars(thing).items() if not is_dunder(n)})
        home = home_of(thing)
        self.modules.add(home)
        name = f"{home}.{thing.__qualname__}"
        if isinstance(thing, BuiltinFunctionType):
            is_method = not isinstance(thing.__self__, ModuleType) and thing.__module__ is None
            is_shared = any(thing.__self__ is each for each in _global_generators())
            return name, [thing.__self__] if is_method and not is_shared else []
        if isinstance(thing, FunctionType):
            given = [thing.__defaults__, thing.__kwdefaults__, thing.__closure__]
            if _is_users_function(thing):
                self.modules.update(
                    imports_in(thing.__code__, thing.__globals__.get("__package__"))
                )
                if not (file := thing.__code__.co_filename).startswith("<"):
                    self.folders.add(Path(file).absolute().parent)
                notes = {n: v for n, v in vars(thing).items() if not is_dunder(n)}
                return "function", [thing.__code__, *given, reached_by(thing), notes]
            is_made = "<locals>" in thing.__code__.co_qualname and not _is_exported(thing)
            return thing.__code__.co_qualname, given if is_made else [name]
        members = {n: v for n, v in vars(thing).items() if not CLASS_NOTES.fullmatch(n)}
        if _is_users_class(thing):
            return f"class {thing.__name__}", [type(thing), thing.__bases__, *_by_name(members)]
        patches = {n: v for n, v in members.items() if _is_users_function(v)}
        return name, [*thing.__bases__, *_by_name(patches)]

    def _state(self, thing: Any) -> list[Any]:
        """Raises if the object keeps it where Python cannot look."""
        kind = type(thing)
        if kind is list:
            return thing
        if issubclass(kind, tuple) and _is_ours(kind):  # a step's answers, by agent in any order
            return [_by_name(field) if type(field) is dict else field for field in thing]
        if kind is dict and self._in_library_env and all(type(key) is str for key in thing):
            return _by_name(thing)
        if kind in (dict, MappingProxyType):
            return [each for pair in thing.items() for each in pair]
        if kind in (set, frozenset):
            return sorted(thing, key=self._order)
        if thing is os.environ:
            self.reads_variables = True
            return []
        if _is_inert(thing):
            return []
        if issubclass(kind, Simulator) and not _is_users_class(kind):
            return _by_name({n: v for n, v in _attributes(thing).items() if n != "world"})
        if hasattr(kind, "identity_parts"):
            parts = kind.identity_parts(thing)
            return _by_name(parts) if type(parts) is dict else [parts]
        if (wrapped := _wrapped(thing)) is not None:
            return wrapped
        if hasattr(kind, "step") and hasattr(kind, "reset"):
            self._in_library_env = not _is_users_class(kind) and not _is_ours(kind)
        return [*_native_state(thing), *_by_name(_attributes(thing))]

    def _order(self, member: Any) -> str:
        """A set's own order changes from process to process."""
        if type(member) in (str, *PLAIN):
            return repr(member)
        return " ".join(Contents([member], dict(self._seen)).parts)


def _hash(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()


def _by_name(members: dict[Any, Any]) -> list[Any]:
    return [each for name in sorted(members, key=str) for each in (name, members[name])]


def _is_users_function(thing: object) -> bool:
    if type(thing) is not FunctionType:
        return False
    file = thing.__code__.co_filename
    # Generated code, as a dataclass's, has no file and belongs with the module that it is for.
    home = sys.modules.get(thing.__globals__.get("__name__", ""))
    return is_users_module(home) if file.startswith("<") else is_users_file(file)


def _is_users_class(kind: type) -> bool:
    if kind.__flags__ & NATIVE_TYPE_FLAGS:
        return False
    # A class that was made by a call, as by `make_dataclass`, claims a library as its home.
    is_made = home_of(kind) in ("types", "abc") and not _is_exported(kind)
    return is_made or is_users_module(sys.modules.get(home_of(kind)))


def _is_ours(kind: type) -> bool:
    return home_of(kind).startswith("turncoat.")


def _is_exported(thing: Any) -> bool:
    """Whether it is part of the library that it names, rather than made by one of its calls."""
    home = sys.modules.get(home_of(thing))
    return not is_users_module(home) and vars(home).get(thing.__name__) is thing


def _global_generators() -> tuple[object, ...]:
    """Their state says only what ran before, and episodes seed them."""
    return sys.modules["random"]._inst, np.random.mtrand._rand, torch.default_generator


def _is_inert(thing: Any) -> bool:
    kind = type(thing)
    return (
        bool(INERT.fullmatch(f"{home_of(kind)}.{kind.__name__}"))
        or issubclass(kind, logging.Filterer | logging.LoggerAdapter | torch.device)
        or any(thing is each for each in (*_global_generators(), sys.stdout, sys.stderr))
        or (issubclass(kind, io.IOBase) and not thing.closed and not thing.readable())
    )


def _wrapped(thing: Any) -> list[Any] | None:
    """What is inside the kinds of object that cannot be pickled, or not repeatably."""
    kind = type(thing)
    if kind is CellType:
        with suppress(ValueError):  # its variable has no value yet
            return [thing.cell_contents]
        return []
    if kind is MethodType:
        return [thing.__func__, thing.__self__]
    if issubclass(kind, staticmethod | classmethod):
        return [thing.__func__]
    if issubclass(kind, property):
        return [thing.fget, thing.fset]
    if issubclass(kind, weakref.ref):
        return [thing()]
    if kind is functools._lru_cache_wrapper:  # what it remembers may be older than its files
        return gc.get_referents(thing)
    if issubclass(kind, Dispatcher):  # a Numba function
        return [thing.py_func, thing.targetoptions]
    if issubclass(kind, io.IOBase) and isinstance(name := getattr(thing, "name", None), str):
        return [name]
    if issubclass(kind, torch.jit.ScriptModule):
        return _script(thing._c)
    if issubclass(kind, torch.jit.ScriptFunction):
        return _script(thing)
    return None


def _script(compiled: Any) -> list[bytes]:
    """TorchScript's own file, without the parts that tell where and when it was made."""
    numbers: dict[bytes, bytes] = {}

    def renumber(name: re.Match[bytes]) -> bytes:
        return numbers.setdefault(name[0].replace(b"\n", b"."), b"class %d" % len(numbers))

    def in_order(lines: re.Match[bytes]) -> bytes:
        return b"".join(sorted(lines[0].splitlines(keepends=True)))

    with zipfile.ZipFile(io.BytesIO(compiled.save_to_buffer())) as archive:
        names = [n for n in archive.namelist() if not n.endswith(("debug_pkl", "serialization_id"))]
        files = [SCRIPT_CLASS.sub(renumber, archive.read(name)) for name in names]
    return [SCRIPT_CONSTANTS.sub(in_order, file) for file in files]


def _attributes(thing: Any) -> dict[str, Any]:
    kind = type(thing)
    try:
        # A library may pickle only its constructor's arguments, as Gymnasium's EzPickle does.
        state: Any = (thing.__getstate__() if _is_ours(kind) else object.__getstate__(thing)) or {}
    except TypeError:
        return {}
    found = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state
    if issubclass(kind, torch.nn.Module):  # a process numbers its hooks as it makes them
        hooks = {n: [*v.values()] for n, v in found.items() if n in HOOKS}
        found = found | hooks
    if not _is_ours(kind):
        return found
    return {
        name: value
        for name, value in found.items()
        if not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def _native_state(thing: Any) -> list[Any]:
    """What an object holds outside its attributes."""
    kind = type(thing)
    if issubclass(kind, torch.Tensor):
        tensor = thing.detach().cpu()
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        raw = tensor.contiguous().flatten().view(torch.uint8).numpy()
        return [f"{thing.dtype} {tuple(thing.shape)}", _hash(raw)]
    if issubclass(kind, np.ndarray | np.generic):
        array = np.asarray(thing)
        if array.dtype.names:  # the bytes between fields are arbitrary
            return [array.dtype.names, *(array[name] for name in array.dtype.names)]
        content = array.tolist() if array.dtype.hasobject else _hash(array.tobytes())
        return [f"{array.dtype} {array.shape}", content]
    if not any(map(_is_native, kind.__mro__[:-1])):
        return []
    reduced = copyreg.dispatch_table.get(kind, lambda each: each.__reduce_ex__(4))(thing)
    if isinstance(reduced, str):
        return [pickle.dumps(thing, 4)]  # which raises if the name leads to no such object
    # The last two are iterators over a list's or a dictionary's items.
    return [*reduced[:3], *(list(items) for items in reduced[3:5] if items)]


def _is_native(kind: type) -> bool:
    is_compiled = isinstance(vars(kind).get("__new__"), BuiltinFunctionType)
    return is_compiled or bool(kind.__flags__ & NATIVE_TYPE_FLAGS)
