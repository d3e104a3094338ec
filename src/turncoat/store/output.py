"""Output folders: one job each, one process at a time, and nothing overwritten."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from turncoat.core.errors import InputError
from turncoat.store.files import PARTIAL_SUFFIX, Document

JOB_FILE = "job.json"
LOCK_FILE = ".lock"


class Job(Document):
    """Everything that decides what a folder holds."""

    command: str
    settings: dict[str, Any]


@contextmanager
def output_folder(out: str | Path, command: str, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Claim a folder that is new, empty, or holds this very job, whose work is then reused.

    Check the job's input first, so that a mistake leaves no folder behind.
    """
    folder = Path(out)
    job = Job(command=command, settings=json.loads(json.dumps(settings)))
    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _require_free_for(job, folder)
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{folder} is in use by another turncoat process. Wait, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot use {folder}: {error.strerror}. Choose another --out.") from error
    try:
        _require_free_for(job, folder)  # another process may have finished in between
        job.write(folder / JOB_FILE)
        yield folder
    finally:
        if not _contents(folder) - {JOB_FILE}:
            (folder / JOB_FILE).unlink(missing_ok=True)
        lock.release()


def _contents(folder: Path) -> set[str]:
    names = {path.name for path in folder.iterdir()} - {LOCK_FILE}
    return {name for name in names if not name.endswith(PARTIAL_SUFFIX)}


def _require_free_for(job: Job, folder: Path) -> None:
    contents = _contents(folder)
    remedy = "Choose another --out, or remove the folder."
    if contents and JOB_FILE not in contents:
        raise InputError(f"{folder} already holds other files. {remedy}")
    if contents - {JOB_FILE} and (held := Job.read(folder / JOB_FILE)) != job:
        changed = [
            name
            for name in job.settings | held.settings
            if job.settings.get(name) != held.settings.get(name)
        ]
        why = f"of `{held.command}`" if held.command != job.command else f"with other {changed}"
        raise InputError(f"{folder} holds another run, {why}. {remedy}")
