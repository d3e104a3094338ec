"""Hashes the user's code behind a name. An environment's version covers only its own class."""

import ast
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from turncoat.envs.names import SIMULATORS
from turncoat.envs.options import split_options
from turncoat.studies.keys import digest, source_hashes
from turncoat.util.factories import MissingModuleError, load_module

INSTALLED = ("site-packages", "dist-packages")
_IMPORTED: dict[str, str] = {}  # the hash of each module's code, as it was imported


def import_code(name: str) -> list[str | None]:
    """Import each module that a team's or an environment's name refers to, and give its hash."""
    return [_import(source.strip()) for source in _sources_in(name) if source.strip()]


def _sources_in(name: str) -> list[str]:
    family = name.partition("?")[0].partition(":")[0].strip().lower()
    if family in (*SIMULATORS, "zoo", "smac"):
        return []
    head, options = split_options(name)
    if family in ("pettingzoo", "gym"):
        head = head.partition(":")[2]
    source = head if family == "pettingzoo" and ":" not in head else head.rpartition(":")[0]
    others = [str(value) for key, value in options.items() if key.lower() == "others"]
    return [source, *(factory.rpartition(":")[0] for factory in others)]


def _import(source: str) -> str | None:
    is_file, known = source.lower().endswith(".py"), set(sys.modules)
    try:
        module = load_module(source)
    except MissingModuleError:
        return None  # opening the name says what is wrong with it
    if not getattr(module, "__file__", None):
        return None
    root, files = _own_files(module, is_file)
    code = digest(source_hashes(files, root))
    # Old code must not get a new key. Another command may have read a file before its last edit.
    assumed = None if is_file and module.__name__ in known else code
    if _IMPORTED.get(module.__name__, assumed) != code:
        _forget(files)
        load_module(source)
    _IMPORTED[module.__name__] = code
    return code


def _own_files(module: ModuleType, is_file: bool) -> tuple[Path, set[Path]]:
    """The module's file and package and, unless it is installed, what they import from beside."""
    file = Path(str(module.__file__))
    depth = 0 if is_file else module.__name__.count(".") + (file.stem == "__init__")
    root = file.parents[depth]
    files = {file} | _files_of(file.relative_to(root).parts[0], root)
    unread = [] if root.name in INSTALLED else list(files)
    while unread:
        for name in _imported_by(unread.pop()):
            found = _files_of(name, root) - files
            files |= found
            unread += found
    return root, files


def _files_of(name: str, root: Path) -> set[Path]:
    if name == "turncoat":  # which each key covers anyway
        return set()
    return {file for file in (root / f"{name}.py", *(root / name).rglob("*.py")) if file.is_file()}


def _imported_by(file: Path) -> set[str]:
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _forget(files: set[Path]) -> None:
    paths = set(map(str, files))
    for name, module in list(sys.modules.items()):
        # `getattr` would wake modules that load lazily.
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in paths:
            del sys.modules[name]
