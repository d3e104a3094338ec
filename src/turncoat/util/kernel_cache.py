"""Makes Numba's cache safe for our kernels: after an upgrade, and in a read-only install."""

import atexit
import functools
import hashlib
import inspect
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import Cache, IndexDataCacheFile

from turncoat.util.progress import tell
from turncoat.util.user_modules import PACKAGE, with_nested


def provide_kernel_cache() -> None:
    _key_on_all_sources()
    _find_folder()


def _key_on_all_sources() -> None:
    """Numba watches only a kernel's own file, yet compiles in what it uses from others.

    The key goes in the files' names, since an older index may name classes that no longer exist.
    """
    numbas_load = Cache.load_overload

    def load(cache: Any, *arguments: Any) -> Any:
        if _is_ours(cache._py_func):
            stamp = cache._cache_file._source_stamp
            key = hashlib.sha256(f"{stamp} {_sources_of(cache._py_func)}".encode()).hexdigest()
            name = f"{cache._impl.filename_base}-{key[:16]}"
            cache._cache_file = IndexDataCacheFile(cache.cache_path, name, stamp)
        return numbas_load(cache, *arguments)

    Cache.load_overload = load  # type: ignore[method-assign]


def _is_ours(function: FunctionType) -> bool:
    return function.__code__.co_filename.startswith(f"{PACKAGE}{os.sep}")


@functools.cache
def _sources_of(kernel: FunctionType) -> str:
    own = kernel.__globals__.get(kernel.__name__, kernel)  # which also holds Numba's options
    return hashlib.sha256(repr([*_parts_of((own, kernel), set())]).encode()).hexdigest()


def _parts_of(thing: Any, seen: set[FunctionType]) -> Iterator[object]:
    """The code and constants that a kernel is compiled from, in whichever of our files."""
    if hasattr(thing, "py_func"):
        yield from _parts_of((sorted(thing.targetoptions.items()), thing.py_func), seen)
    elif isinstance(thing, FunctionType):
        if _is_ours(thing) and thing not in seen:
            seen.add(thing)
            yield from _parts_of((thing.__code__, thing.__defaults__, _used_by(thing)), seen)
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names, thing.co_varnames
        yield from _parts_of(thing.co_consts, seen)
    elif isinstance(thing, tuple | list):
        for item in thing:
            yield from _parts_of(item, seen)
    elif isinstance(thing, set | frozenset):
        yield sorted(thing)
    elif isinstance(thing, np.ndarray):
        yield thing.dtype, thing.tolist()
    elif inspect.isclass(thing):
        yield thing.__name__, getattr(thing, "_fields", None)
    elif not isinstance(thing, ModuleType):
        yield thing


def _used_by(function: FunctionType) -> list[Any]:
    names = sorted({name for code in with_nested(function.__code__) for name in code.co_names})
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for holder in [each for each in used if isinstance(each, ModuleType | type)]:
        if getattr(holder, "__module__", holder.__name__).startswith("turncoat."):
            used += [vars(holder)[name] for name in names if name in vars(holder)]
    return used + [cell.cell_contents for cell in function.__closure__ or ()]


def _find_folder() -> None:
    """Numba tries the package's folder, then the user's cache, and fails if both are read-only."""
    if os.access(Path(__file__).parent, os.W_OK):
        return
    try:
        numba.njit(cache=True)(_find_folder)  # finds a folder, and compiles nothing
    except RuntimeError:
        # A private folder, since the cache holds code. Worker processes inherit it.
        folder = tempfile.mkdtemp(prefix="turncoat-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["NUMBA_CACHE_DIR"] = folder
        numba.config.reload_config()
        tell(
            "Note: no cache folder can be written, so every run compiles its kernels again. "
            "Set NUMBA_CACHE_DIR to a folder of yours to keep them."
        )
