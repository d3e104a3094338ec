"""Which files and environment variables a user's code depends on."""

import functools
import hashlib
import itertools
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LONGEST_PATH = 400
SHORTEST_STEM = 3
ENDING = re.compile(r"([_-]\w*)?\.(?!py$)\w+")
LARGE_BYTES = 2**24
NO_DATA = ("/proc/", "/sys/", "/dev/")

_readers: list[set[Path]] = []
_written: set[Path] = set()


@contextmanager
def files_read() -> Iterator[set[Path]]:
    """Collects the files that Python opens to read. Native code opens its own unseen."""
    _listen()
    _readers.append(read := set[Path]())
    try:
        yield read
    finally:
        _readers[:] = [other for other in _readers if other is not read]


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _readers or isinstance(arguments[0], int):
        return
    path, access = Path(os.fsdecode(arguments[0])).absolute(), arguments[2]
    if access & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_CREAT):
        _written.add(path)
    elif "__pycache__" not in path.parts and not str(path).startswith(NO_DATA):
        _readers[-1].add(path)


def files_named(texts: Iterable[str], folders: Collection[Path]) -> set[Path]:
    """The files that these texts name or may be joined to name, apart from those that code writes.

    The texts of `f"maps/{name}.npy"` and `f"level_{n}.npy"` stand for all such files.
    """
    names = {os.path.expanduser(text) for text in texts if 0 < len(text) < LONGEST_PATH}  # noqa: PTH111
    homes = {Path.cwd(), *folders}
    endings = tuple(filter(ENDING.fullmatch, names))
    paths = set()
    for home, name in itertools.product(homes, names):
        if "." in name or "/" in name:
            paths.add(home / name)
        if endings and len(name) >= SHORTEST_STEM:
            paths |= {path for path in _begun_by(home / name, homes) if path.name.endswith(endings)}
    found = set(filter(os.path.isfile, paths)) - _written
    return {path for path in found if not str(path).startswith(NO_DATA)}


def _begun_by(start: Path, homes: Collection[Path]) -> list[Path]:
    """What a data folder holds, or else the files whose names begin so."""
    try:
        if not start.is_dir():
            return [path for path in start.parent.iterdir() if path.name.startswith(start.name)]
        is_home = any(home.is_relative_to(start.resolve()) for home in homes)
        return [] if is_home else list(start.iterdir())
    except (OSError, ValueError):
        return []


def with_kin(read: Iterable[Path], folders: Collection[Path]) -> Iterator[Path]:
    """Other episodes may load `level_7.json` for `level_2.json`, or any other of `levels/`."""
    homes = {Path.cwd(), *folders}
    for path in filter(Path.is_file, read):
        is_data_folder = path.parent not in homes and any(map(path.is_relative_to, homes))
        shape = re.sub(r"\d+", "0", path.name)
        for other in path.parent.iterdir():
            is_alike = is_data_folder and other.suffix == path.suffix
            if is_alike or re.sub(r"\d+", "0", other.name) == shape:
                yield other


def content_hash(path: Path) -> str | None:
    """None for what is missing, or no ordinary file."""
    try:
        if not path.is_file():
            return None
        status = path.stat()
        # A small file can change twice within one tick of the clock that stamps it.
        read = _hash if status.st_size > LARGE_BYTES else _hash.__wrapped__
        return read(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
    except OSError:
        return None


@functools.cache
def _hash(path: Path, stamp: tuple[int, ...]) -> str:
    with files_read(), path.open("rb") as file:  # our own reading is nobody's dependency
        return hashlib.file_digest(file, "sha256").hexdigest()
