"""Atomic writes, and JSON documents that carry a format version."""

import os
import uuid
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from turncoat.core.errors import InputError, describe_invalid
from turncoat.core.records import Record

MAX_FILE_BYTES = 2**30
PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Readers see the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another folder."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB. Is it the right file?")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


class _Header(BaseModel):
    format_version: int


class Document(Record):
    """A record with a file of its own. A subclass raises `FORMAT_VERSION` when it changes."""

    FORMAT_VERSION: ClassVar[int] = 1
    format_version: int = 1

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_bytes(path).decode("utf-8-sig", errors="replace"), path)

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        try:
            version = _Header.model_validate_json(text).format_version
            if version > cls.FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this turncoat reads up to "
                    f"{cls.FORMAT_VERSION}. Upgrade turncoat."
                )
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged ({describe_invalid(error)}). Restore it or make it again."
            ) from error
