"""Atomic writes, and JSON documents that carry a format version."""

import math
import os
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, PositiveInt, ValidationError, field_serializer

from turncoat.util.errors import InputError, describe_invalid
from turncoat.util.records import Record

MAX_FILE_BYTES = 2**30
PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part."""
    write_together({path: content})


def write_together(files: Mapping[Path, bytes | str]) -> None:
    """For files that must match: neither a full disk nor Ctrl-C replaces only some of them."""
    mark = f"{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"
    partials = {path: path.with_name(f".{path.name}.{mark}") for path in files}
    try:
        for path, content in files.items():
            with partials[path].open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        _put_in_place(partials)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another folder."
        ) from error
    finally:
        for partial in filter(os.path.exists, partials.values()):
            partial.unlink()


def _put_in_place(partials: Mapping[Path, Path]) -> None:
    try:
        for path, partial in partials.items():
            partial.replace(path)
    except KeyboardInterrupt:
        _put_in_place({path: partial for path, partial in partials.items() if partial.exists()})
        raise


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES or path.is_char_device():
            raise InputError(f"{path} is over the limit of 1 GiB. Is it the right file?")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it or make it again.")


def require_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this turncoat reads up to {newest}. "
            "Upgrade turncoat."
        )


class _Header(BaseModel):
    format_version: PositiveInt


class Document(Record):
    """A record with a file of its own. A subclass raises `FORMAT_VERSION` when it changes."""

    FORMAT_VERSION: ClassVar[int] = 1
    MAY_HOLD_NAN: ClassVar[bool] = False
    format_version: int = 1  # that of the file that it was read from, if it was

    def model_post_init(self, context: Any) -> None:
        if "format_version" not in self.model_fields_set:
            vars(self)["format_version"] = self.FORMAT_VERSION

    @field_serializer("format_version")
    def _label(self, read_as: int) -> int:
        """Whatever file it came from, it is written with the fields of the present format."""
        return self.FORMAT_VERSION

    def file_content(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def write(self, path: Path) -> None:
        write_atomically(path, self.file_content())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(read_bytes(path).decode("utf-8-sig"), path)
        except UnicodeDecodeError as error:
            raise damaged(path, "it is not text in UTF-8") from error

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        try:
            version = _Header.model_validate_json(text).format_version
            require_version(path, version, cls.FORMAT_VERSION)
            document = cls.model_validate_json(text)
        except ValidationError as error:
            raise damaged(path, describe_invalid(error)) from error
        if not cls.MAY_HOLD_NAN and (name := next(_not_finite(document.model_dump(), ""), None)):
            raise damaged(path, f"{name} is NaN or infinite")
        return document


def _not_finite(value: Any, name: str) -> Iterator[str]:
    """The names of the fields that hold NaN or infinity, at any depth."""
    if isinstance(value, float) and not math.isfinite(value):
        yield name
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _not_finite(item, key or name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _not_finite(item, name)
