"""Output folders: one job each, one process at a time, and nothing overwritten."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from turncoat.store.identity import why_unknown
from turncoat.store.sources import own_build
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError
from turncoat.util.files import PARTIAL_SUFFIX, Document

JOB_FILE = "job.json"
LOCK_FILE = ".lock"
UNIMPORTANT = {LOCK_FILE, ".DS_Store", "lost+found"}
REMEDY = "Choose another `out`, or remove the folder."


class FolderClaim(Document):
    """Everything that decides what a folder holds."""

    FORMAT_VERSION = 2  # the first one's settings missed changes to code, so it matches no job

    command: str
    settings: dict[str, Any]


@contextmanager
def output_folder(out: str | Path, command: str, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Claim a folder that is new, empty, or holds this very job, whose work is then reused.

    Check the job's input first, so that a mistake leaves no folder behind.
    """
    folder = user_path(out)
    # A folder without settings is a study's, in which each job has a key of its own.
    settings = settings and {**settings, "turncoat": own_build()}
    # As it will read back, with lists for tuples and text for infinity.
    job = FolderClaim.model_validate_json(
        FolderClaim(command=command, settings=dict(settings)).file_content()
    )
    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _is_begun(job, folder)  # refuse before leaving a lock file among someone's own
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"{folder} is in use by another turncoat process. Wait, or choose another `out`."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot use {folder}: {error.strerror}. Choose another `out`.") from error
    try:
        if not _is_begun(job, folder):
            job.write(folder / JOB_FILE)
        yield folder
    finally:
        with suppress(OSError):  # the folder may be gone
            if _contents(folder) == {JOB_FILE}:
                (folder / JOB_FILE).unlink()
        lock.release()


def _contents(folder: Path) -> set[str]:
    names = {path.name for path in folder.iterdir() if not path.match(f".*{PARTIAL_SUFFIX}")}
    return names - UNIMPORTANT


def _is_begun(job: FolderClaim, folder: Path) -> bool:
    """Whether the folder holds work of this job. It may hold nothing else."""
    names = _contents(folder)
    if not names:
        return False
    if JOB_FILE not in names:
        raise InputError(f"{folder} already holds other files. {REMEDY}")
    try:
        held = FolderClaim.read(folder / JOB_FILE)
    except InputError as error:
        raise InputError(f"Cannot tell which run {folder} holds: {error} {REMEDY}") from error
    if names == {JOB_FILE}:  # a job that was killed before it had made anything
        return False
    if held != job:
        raise InputError(f"{folder} holds another run, {_difference(held, job)}. {REMEDY}")
    return True


def _difference(held: FolderClaim, job: FolderClaim) -> str:
    if held.command != job.command:
        return f"of `{held.command}`"
    builds = [(claim.format_version, claim.settings.get("turncoat")) for claim in (held, job)]
    if builds[0] != builds[1]:
        return "made with another version of turncoat, PyTorch or NumPy"
    if reason := why_unknown(job.file_content()):
        return f"which cannot be known to be this one, since {reason}"
    names = job.settings | held.settings
    changed = [name for name in names if job.settings.get(name) != held.settings.get(name)]
    return f"which differs in {', '.join(changed or names)}"
