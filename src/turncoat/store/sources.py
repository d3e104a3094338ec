"""What code consists of: a user's own by its instructions, a library's by its release."""

import dis
import functools
import hashlib
import importlib.metadata
import importlib.util
import itertools
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from turncoat.envs.adapters.guard import contained
from turncoat.util.user_modules import (
    PACKAGE,
    compiled,
    file_of,
    imports_in,
    is_users_file,
    with_nested,
)

# Code that uses one of these may reach any global of its module.
REACH_ANYTHING = {"globals", "eval", "exec"}
# A package with no more files than this is read, since people patch and reinstall small ones.
SMALL_PACKAGE = 300
DECIDE_NO_RESULT = ("cli/", "report/")


def is_users_module(module: ModuleType | None) -> bool:
    """A module that is not imported counts too: no release vouches for it."""
    if module is None or module.__name__ == "__main__":
        return True
    places = [file] if (file := file_of(module)) else vars(module).get("__path__", ())
    return any(map(is_users_file, places)) or not (places or _is_native_part(module.__name__))


def _is_native_part(name: str) -> bool:
    package = name.partition(".")[0]
    return package in sys.stdlib_module_names or file_of(sys.modules.get(package)) is not None


def instructions(code: CodeType) -> tuple[Any, ...]:
    """Without its file and line numbers, so that comments and moves change nothing."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, repr((arguments, names)), code.co_consts


def reached_by(function: FunctionType) -> dict[str, Any]:
    """The globals that it reads, and the user's modules that it imports as it runs."""
    code, space = function.__code__, function.__globals__
    names = _globals_in(code)
    if not REACH_ANYTHING.isdisjoint(names):
        names = sorted(space)
    reached = {name: space[name] for name in names if name in space and not is_dunder(name)}
    for name in imports_in(code, space.get("__package__")):
        if source_of(name):
            with contained(), suppress(Exception, SystemExit):  # which shows if it is ever run
                reached[f"import {name}"] = importlib.import_module(name)
    return reached


@functools.lru_cache(maxsize=4096)
def _globals_in(code: CodeType) -> list[str]:
    steps = (step for part in with_nested(code) for step in dis.get_instructions(part))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def source_of(name: str) -> Path | None:
    """The file of a user's module, found without running it."""
    file, places = file_of(sys.modules.get(name)), None
    if name not in sys.modules and name.partition(".")[0] not in sys.stdlib_module_names:
        for part in name.split("."):
            if not (spec := PathFinder.find_spec(part, places)):
                return None
            file, places = spec.origin, list(spec.submodule_search_locations or ())
    is_source = file and file.endswith(".py") and is_users_file(file) and name != "__main__"
    return Path(str(file)) if is_source else None


def sources_behind(modules: Iterable[str]) -> Iterator[tuple[Path, CodeType] | str]:
    """The code of users' modules and of all that they import, and the names of the libraries.

    A module may act on more than its own globals, as when it patches or registers an env.
    """
    waiting, seen = list(modules), set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if path := source_of(name):
            with suppress(OSError, SyntaxError):
                code = compiled(path)
                package = name if path.stem == "__init__" else name.rpartition(".")[0]
                waiting += imports_in(code, package)
                yield path, code
        elif not source_of(package := name.partition(".")[0]):
            yield package


@functools.cache
def release_of(package: str) -> str | None:
    """None for Python's own modules, ours, and what is not installed."""
    if package in sys.stdlib_module_names or package in ("turncoat", "__main__"):
        return None
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = [Path(place) for place in spec.submodule_search_locations or [str(spec.origin)]]
    if all(is_users_file(str(place)) for place in places) and not spec.has_location:
        return None
    sources = itertools.chain.from_iterable(
        place.rglob("*.py") if place.is_dir() else [place] for place in places
    )
    files = list(itertools.islice(sources, SMALL_PACKAGE + 1))
    try:
        version = importlib.metadata.version(package).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return _hash_of([*files, *sources], places[0].parent)
    return version + (_hash_of(files, places[0].parent) if len(files) <= SMALL_PACKAGE else "")


@functools.cache
def own_build(unused: tuple[str, ...] = DECIDE_NO_RESULT) -> str:
    """Changes with our code, since many commits share one version, and with what computes for it.

    Read once, since a process keeps the code that it started with.
    """
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.toml")]
    used = [file for file in files if not file.relative_to(PACKAGE).as_posix().startswith(unused)]
    releases = [release_of(name) for name in ("numpy", "torch")]
    return hashlib.sha256(f"{_hash_of(used, PACKAGE)} {releases}".encode()).hexdigest()[:16]


def _hash_of(files: Iterable[Path], root: Path) -> str:
    """The same on any machine, whatever its line endings."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        digest.update(file.as_posix().removeprefix(root.as_posix()).encode())
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
