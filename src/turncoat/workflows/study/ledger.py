"""Finished jobs: one line each in `jobs.jsonl`, and a folder for those that make files."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from turncoat.core.errors import InputError
from turncoat.store.files import Document, read_bytes, write_atomically
from turncoat.store.weights import checksum
from turncoat.workflows.study.plan import Job
from turncoat.workflows.study.work import Files, Output

LEDGER_FILE = "jobs.jsonl"
FILES_FOLDER = "jobs"
SYNC_SECONDS = 2.0


class Finished(Document):
    key: str
    job: str
    seconds: float
    files: dict[str, str]  # the checksum of each
    result: dict[str, Any]


class Ledger:
    """A line is handed to the system before the next job is looked at, so a kill loses none.

    It is forced to the disk only now and then: a power cut may cost the last few small jobs.
    """

    def __init__(self, folder: Path, wanted: Collection[str]) -> None:
        self._folder, self._path = folder, folder / LEDGER_FILE
        self._file: BinaryIO | None = None
        self._synced = time.monotonic()
        self.finished: dict[str, Finished] = {}
        if self._path.is_file():
            with self._path.open("rb") as lines:
                for line in lines:
                    # A line that was cut short, or whose files are damaged, is a job to do again.
                    with suppress(ValidationError, InputError):
                        self._recall(Finished.model_validate_json(line), wanted)

    def _recall(self, entry: Finished, wanted: Collection[str]) -> None:
        if entry.key in wanted:
            self._read_files(entry)
            self.finished[entry.key] = entry

    def files(self, key: str) -> Files:
        return self._read_files(self.finished[key])

    def _read_files(self, entry: Finished) -> Files:
        folder = self._folder / FILES_FOLDER / entry.key
        files = {name: read_bytes(folder / name) for name in entry.files}
        if {name: checksum(content) for name, content in files.items()} != entry.files:
            raise InputError(f"{folder} was changed. Run the study again, to make it afresh.")
        return files

    def add(self, job: Job, output: Output) -> None:
        folder = self._folder / FILES_FOLDER / job.key
        for name, content in output.files.items():
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content)
        entry = Finished(
            key=job.key,
            job=job.label,
            seconds=output.seconds,
            files={name: checksum(content) for name, content in output.files.items()},
            result=output.result,
        )
        self._append(entry.model_dump_json().encode() + b"\n")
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
            with self._file:
                os.fsync(self._file.fileno())
