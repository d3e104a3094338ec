"""Keeps a user's imported modules in step with their files.

Python reads a module once per process, and trusts a `.pyc` whose source has the same size and
second. Either would play old code after an edit.
"""

import dis
import functools
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from turncoat.util.file_use import content_hash, files_named, files_read

PACKAGE = Path(__file__).parents[1]
INSTALLED = {"site-packages", "dist-packages"}
NOT_USERS = (f"{PACKAGE}{os.sep}", sysconfig.get_path("stdlib") + os.sep, "<frozen ")


@functools.cache
def is_users_file(file: str) -> bool:
    """Neither Python's, ours nor an installed package's. A notebook's cell counts as a file."""
    return not file.startswith(NOT_USERS) and INSTALLED.isdisjoint(Path(file).parts)


def file_of(module: object) -> str | None:
    # `getattr` would wake modules that load lazily.
    return object.__getattribute__(module, "__dict__").get("__file__") if module else None


def compiled(path: Path) -> CodeType:
    return _compile(path.read_bytes(), str(path))


@functools.lru_cache(maxsize=1024)
def _compile(source: bytes, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


@functools.lru_cache(maxsize=4096)
def imports_in(code: CodeType, package: str | None) -> list[str]:
    """The full names of all that it may import. In `from a import b`, `a.b` may be no module."""
    names = set()
    for part in with_nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):  # relative, and outside any package
                    name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                    names |= {name, *(f"{name}.{member}" for member in members.argval or ())}
                    names |= {name[:end] for end, letter in enumerate(name) if letter == "."}
    return sorted(names)


class _Imported(NamedTuple):
    """What a module was made from."""

    file: Path
    imports: Sequence[str]
    contents: dict[Path, str | None]
    variables: dict[str, str | None]

    def is_outdated(self) -> bool:
        return any(content_hash(path) != was for path, was in self.contents.items()) or any(
            os.environ.get(name) != was for name, was in self.variables.items()
        )


_imported: dict[str, _Imported] = {}


class FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compiled(Path(self.path))

    def exec_module(self, module: ModuleType) -> None:
        with files_read() as read:
            super().exec_module(module)
        _imported.pop(self.name, None)
        track(self.name, {path for path in read if is_users_file(str(path))})


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and is_users_file(str(spec.origin)):
            spec.loader = FreshLoader(name, str(spec.origin))
        return spec if spec and spec.loader else None


def track(name: str, read: set[Path] | None = None) -> None:
    """Note what an imported module, and those that it imports, are made from now."""
    module = sys.modules.get(name)
    file = file_of(module) or ""
    if (
        name in _imported
        or name == "__main__"
        or not (file.endswith(".py") and is_users_file(file))
    ):
        return
    path = Path(file)
    with suppress(OSError, SyntaxError):
        code = compiled(path)
        texts = [c for part in with_nested(code) for c in part.co_consts if isinstance(c, str)]
        files = {path, *(read or ()), *files_named(texts, [path.parent])}
        _imported[name] = _Imported(
            path,
            imports_in(code, vars(module).get("__package__")),
            {each: content_hash(each) for each in files},
            {text: os.environ.get(text) for text in texts if text.isidentifier()},
        )
        for other in _imported[name].imports:
            track(other)


def forget_outdated(folder: Path) -> None:
    """Make the next import, from `folder`, read again what has changed and what imports that."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    outdated = {
        name
        for name, made in list(_imported.items())
        if made.is_outdated() or _has_namesake(name, made.file, folder)
    }
    while outdated:
        for name in outdated:
            del _imported[name]
            parent, _, child = name.rpartition(".")
            if sys.modules.pop(name, None) and parent in sys.modules:
                vars(sys.modules[parent]).pop(child, None)
        outdated = {
            name
            for name, made in _imported.items()
            if not outdated.isdisjoint([*made.imports, name.rpartition(".")[0]])
        }


def _has_namesake(name: str, file: Path, folder: Path) -> bool:
    """Two projects may each have a `game.py`."""
    place = folder.joinpath(*name.split("."))
    others = place.with_name(f"{place.name}.py"), place / "__init__.py"
    return any(other.is_file() and not other.samefile(file) for other in others)


def home_of(thing: object) -> str:
    """The name of a class's or function's module. SWIG makes types that have none, as in Box2D."""
    return str(getattr(thing, "__module__", None))
