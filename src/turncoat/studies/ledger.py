"""Finished jobs: one line each in `jobs.jsonl`, and a folder for those that make files."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, ValidationError

from turncoat.store.weights import checksum
from turncoat.studies.plan import Job
from turncoat.studies.work import Files, Output
from turncoat.util.errors import InputError
from turncoat.util.files import Document, read_bytes, require_version, write_atomically

LEDGER_FILE = "jobs.jsonl"
FILES_FOLDER = "jobs"
SYNC_SECONDS = 2.0


class Finished(Document):
    key: str
    job: str
    seconds: float
    files: dict[str, str]  # the checksum of each
    result: dict[str, Any]
    seal: str = ""  # a checksum of the rest

    def line(self) -> tuple[bytes, str]:
        """With its seal, which is added as text: small jobs would feel a second serialisation."""
        content = self.model_dump_json(exclude={"seal"}).encode()
        seal = checksum(content)[:16]
        return content[:-1] + f',"seal":"{seal}"}}\n'.encode(), seal


class _AnyLine(BaseModel):
    format_version: int


class Ledger:
    """A line is handed to the system before the next job is looked at, so a kill loses none.

    It is forced to the disk only now and then: a power cut may cost the last few small jobs.
    """

    def __init__(self, folder: Path, wanted: Collection[str]) -> None:
        self._folder, self._path = folder, folder / LEDGER_FILE
        self._file: BinaryIO | None = None
        self._synced = time.monotonic()
        self.finished: dict[str, Finished] = {}
        with self._on_disk():
            for entry in _entries(self._path):
                # A job whose line or files are damaged is one to do again.
                if entry.key in wanted and entry.seal == entry.line()[1]:
                    with suppress(InputError):
                        self._read_files(entry)
                        self.finished[entry.key] = entry

    def files(self, key: str) -> Files:
        return self._read_files(self.finished[key])

    def _read_files(self, entry: Finished) -> Files:
        folder = self._folder / FILES_FOLDER / entry.key
        files = {name: read_bytes(folder / name) for name in entry.files}
        if _checksums(files) != entry.files:
            raise InputError(f"{folder} was changed. Run the study again, to make it afresh.")
        return files

    def add(self, job: Job, output: Output) -> None:
        entry = Finished(
            key=job.key,
            job=job.label,
            seconds=output.seconds,
            files=_checksums(output.files),
            result=output.result,
        )
        with self._on_disk():
            for name, content in output.files.items():
                path = self._folder / FILES_FOLDER / job.key / name
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
            self._append(entry.line()[0])
        self.finished[job.key] = entry

    def _append(self, line: bytes) -> None:
        if self._file is None:
            self._file = self._path.open("a+b")
            self._file.seek(max(self._file.tell() - 1, 0))
            if self._file.read(1) not in (b"", b"\n"):
                line = b"\n" + line
        self._file.write(line)
        self._file.flush()
        if time.monotonic() - self._synced > SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        if self._file:
            with self._on_disk(), self._file:
                os.fsync(self._file.fileno())

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot use {error.filename or self._path}: {error.strerror}. Finished jobs are "
                "kept: put that right, and run the same command."
            ) from error


def _entries(path: Path) -> Iterator[Finished]:
    if not path.is_file():
        return
    with path.open("rb") as lines:
        for line in lines:
            with suppress(ValidationError):
                version = _AnyLine.model_validate_json(line).format_version
                require_version(path, version, Finished.FORMAT_VERSION)
                yield Finished.model_validate_json(line)


def _checksums(files: Files) -> dict[str, str]:
    return {name: checksum(content) for name, content in files.items()}
