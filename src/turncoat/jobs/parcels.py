"""Files that travel with a job, so that a machine without them can still do it."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeAlias

from joblib.externals.loky.backend.reduction import dumps

from turncoat.store.weights import checksum
from turncoat.util.arguments import user_path
from turncoat.util.files import read_bytes

Files: TypeAlias = Mapping[str, bytes]

# What comes before a file's path in a name, and then that path.
MAP_FILE = re.compile(r"^(battle\s*:)\s*(.*[./\\].*)", re.IGNORECASE)
PYTHON_FILE = re.compile(
    r"(^(?:(?:pettingzoo|gym)\s*:)?|[?&]\s*others\s*=)\s*([^?]+?\.py)(?=\s*(?:[:?]|$))",
    re.IGNORECASE,
)


def unpacked(files: Files, cleanup: ExitStack) -> Path:
    """A temporary folder that holds them."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="turncoat")))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


class File(NamedTuple):
    path: str
    content: bytes

    @classmethod
    def read(cls, path: str | Path, folder: Path) -> "File":
        file = folder / user_path(path)
        content = read_bytes(file)
        return cls(str(file.resolve()), content)

    def here(self, cleanup: ExitStack) -> str:
        """Its path, or a copy's where this machine lacks the file or has another."""
        file = Path(self.path)
        if file.is_file() and file.read_bytes() == self.content:
            return self.path
        return str(unpacked({file.name: self.content}, cleanup) / file.name)


class Name(NamedTuple):
    """Text such as `battle:maps/mine.toml`, with the content of each file that it names."""

    parts: tuple[str | File, ...]

    @classmethod
    def of(cls, text: str, folder: Path) -> "Name":
        """Its paths are relative to `folder`."""
        pieces = (MAP_FILE if MAP_FILE.match(text) else PYTHON_FILE).split(text)
        pieces[2::3] = [File.read(path, folder) for path in pieces[2::3]]
        return cls(tuple(pieces))

    @property
    def text(self) -> str:
        return "".join(part.path if isinstance(part, File) else part for part in self.parts)

    def here(self, cleanup: ExitStack) -> str:
        parts = (part.here(cleanup) if isinstance(part, File) else part for part in self.parts)
        return "".join(parts)


class Folder(NamedTuple):
    path: str
    files: Files

    @classmethod
    def read(cls, folder: Path) -> "Folder":
        files = sorted(file for file in folder.iterdir() if file.is_file())
        return cls(str(folder), {file.name: read_bytes(file) for file in files})

    def here(self, cleanup: ExitStack) -> Path:
        return unpacked(self.files, cleanup)


def here(thing: object, cleanup: ExitStack) -> object:
    """What to open on this machine, for a parcel. Anything else is itself."""
    return thing.here(cleanup) if isinstance(thing, File | Name | Folder) else thing


def stored_parcel(path: Path) -> File | Folder:
    return Folder.read(path) if path.is_dir() else File.read(path, Path.cwd())


def typed_form(thing: object) -> object:
    """What a parcel was made from, on the machine that made it."""
    if isinstance(thing, File | Folder):
        return Path(thing.path)
    return thing.text if isinstance(thing, Name) else thing


def content_of(thing: object) -> list[str]:
    """The checksums of a stored parcel's files."""
    if isinstance(thing, Folder):
        return [checksum(content) for content in thing.files.values()]
    return [checksum(thing.content)] if isinstance(thing, File) else []


def can_travel(thing: object) -> bool:
    """Whether it can be sent to another process."""
    try:
        dumps(thing)
    except Exception:  # what cannot be pickled may raise anything
        return False
    return True
