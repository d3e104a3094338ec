"""Finished jobs: one line each in `jobs.jsonl`, and a folder for those that make files."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, Field, ValidationError

from turncoat.jobs.context import JobOutput
from turncoat.jobs.keys import Job
from turncoat.jobs.parcels import Files
from turncoat.store.weights import checksum
from turncoat.util.errors import InputError
from turncoat.util.files import Document, read_bytes, require_version, write_atomically

LOG_FILE = "jobs.jsonl"
FILES_FOLDER = "jobs"
SYNC_SECONDS = 2.0


class FinishedJob(Document):
    key: str
    job: str
    seconds: float
    files: dict[str, str]  # the checksum of each
    result: dict[str, Any]
    checksum: str = Field(default="", alias="seal")  # of the rest

    def line(self) -> tuple[bytes, str]:
        """With its checksum, added as text: small jobs would feel a second serialisation."""
        content = self.model_dump_json(exclude={"checksum"}).encode()
        digest = checksum(content)[:16]
        return content[:-1] + f',"seal":"{digest}"}}\n'.encode(), digest


class _AnyLine(BaseModel):
    format_version: int


class JobLog:
    """A line is handed to the system before the next job is looked at, so a kill loses none.

    It is forced to the disk only now and then: a power cut may cost the last few small jobs.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / LOG_FILE
        self._file: BinaryIO | None = None
        self._synced = time.monotonic()
        self.finished: dict[str, FinishedJob] = {}  # of those that `has` was asked about
        with self._on_disk():
            self._unchecked: dict[str, list[FinishedJob]] = defaultdict(list)
            for entry in _entries(self._path):
                self._unchecked[entry.key].append(entry)

    def has(self, key: str) -> bool:
        """A job whose line or files are damaged is one to do again."""
        for entry in self._unchecked.pop(key, ()):
            if entry.checksum == entry.line()[1]:
                with suppress(InputError):
                    self._read_files(entry)
                    self.finished[key] = entry
        return key in self.finished

    def result(self, key: str) -> dict[str, Any]:
        return self.finished[key].result

    def files(self, key: str) -> Files:
        return self._read_files(self.finished[key])

    def _read_files(self, entry: FinishedJob) -> Files:
        folder = self._folder / FILES_FOLDER / entry.key
        files = {name: read_bytes(folder / name) for name in entry.files}
        if _checksums(files) != entry.files:
            raise InputError(f"{folder} was changed. Run the command again, to make it afresh.")
        return files

    def add(self, job: Job, output: JobOutput) -> None:
        entry = FinishedJob(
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
            self._folder.mkdir(exist_ok=True)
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


def _entries(path: Path) -> Iterator[FinishedJob]:
    if not path.is_file():
        return
    with path.open("rb") as lines:
        for line in lines:
            with suppress(ValidationError):
                version = _AnyLine.model_validate_json(line).format_version
                require_version(path, version, FinishedJob.FORMAT_VERSION)
                yield FinishedJob.model_validate_json(line)


def _checksums(files: Files) -> dict[str, str]:
    return {name: checksum(content) for name, content in files.items()}
