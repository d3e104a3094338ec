"""Which files and environment variables a user's code depends on."""

import functools
import hashlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LONGEST_PATH = 400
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
    """The files that these texts name, apart from logs and whatever else the code writes."""
    names = {text for text in texts if len(text) < LONGEST_PATH and ("." in text or "/" in text)}
    places = {Path.cwd(), *folders}
    paths = {place / os.path.expanduser(name) for name in names for place in places}  # noqa: PTH111
    found = set(filter(os.path.isfile, paths)) - _written
    return {path for path in found if not str(path).startswith(NO_DATA)}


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
