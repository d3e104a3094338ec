"""Does one job, in any process on any machine. Inputs arrive as bytes, and outputs leave so."""

import contextlib
import json
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from turncoat.analysis.evaluation import open_monitor
from turncoat.defence.config import defended
from turncoat.jobs.keys import Job, build_of, digest
from turncoat.jobs.parcels import Files, Folder, here, unpacked
from turncoat.jobs.stage import DEFENCE, Stage
from turncoat.store.output import JOB_FILE, LOCK_FILE
from turncoat.store.subject import Subject
from turncoat.util.errors import InputError, UnsupportedError, as_input_error
from turncoat.util.factories import describe_failure

T = TypeVar("T")


class JobOutput(NamedTuple):
    seconds: float
    result: dict[str, Any]
    files: Files


class JobFailure(NamedTuple):
    """Text, since not every exception can travel."""

    message: str
    kind: type[Exception] = InputError
    trace: str = ""

    def error(self) -> Exception:
        return self.kind(f"{self.trace}{self.message}")


class _Warm(threading.local):
    """The subject of the last job, since the next one mostly has the same."""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._open: dict[object, Subject] = {}
        self.prepared: dict[object, Any] = {}  # for that subject, and dear to make again

    def subject(
        self, stage: Stage, inputs: Mapping[str, Files], folders: Mapping[str, Path]
    ) -> Subject:
        made_of = (tuple(inputs.get(role, {}).values()) for role in ("team", DEFENCE))
        key = digest(stage.identity), *made_of
        if key not in self._open:
            self.release()
            subject = self._cleanup.enter_context(stage.open(folders.get("team")))
            if stage.responding:
                respond, _, score = (here(part, self._cleanup) for part in stage.responding)
                subject = defended(subject, open_monitor(folders[DEFENCE], subject, score), respond)
            self._open[key] = subject
        return self._open[key]

    def release(self) -> None:
        self._open.clear()
        self.prepared.clear()
        self._cleanup.close()


WARM = _Warm()


class JobContext:
    """What a task works with: its subject, its inputs as folders, and a folder for its files."""

    def __init__(self, job: Job, inputs: Mapping[str, Files], cleanup: contextlib.ExitStack):
        self.stage, self.seed = job.stage, job.seed
        self.inputs = {role: unpacked(files, cleanup) for role, files in inputs.items()}
        self._input_files, self._cleanup = inputs, cleanup

    @cached_property
    def out(self) -> Path:
        return unpacked({}, self._cleanup)

    @property
    def subject(self) -> Subject:
        return WARM.subject(self.stage, self._input_files, self.inputs)

    def prepared(self, identity: object, roles: Iterable[str], make: Callable[[], T]) -> T:
        """What `make` gives, kept for later jobs with this identity, seed and these inputs."""
        files = (tuple(self._input_files[role].values()) for role in roles)
        key = digest(identity), self.seed, *files
        if key not in WARM.prepared:
            WARM.prepared[key] = make()
        made: T = WARM.prepared[key]
        return made

    def here(self, thing: object) -> Any:
        return here(thing, self._cleanup)


def perform(job: Job, inputs: Mapping[str, Files]) -> JobOutput | JobFailure:
    started = time.perf_counter()
    try:
        if job.build != build_of(job.task.__name__):
            raise InputError(
                "This worker's turncoat is not the driver's. Install the same on every machine, "
                "and leave it unchanged while it runs."
            )
        # What a user's environment prints must not mix with the driver's result.
        with contextlib.ExitStack() as cleanup, contextlib.redirect_stdout(sys.stderr):
            context = JobContext(job, inputs, cleanup)
            found = job.task(context, **job.arguments)
            made = Folder.read(context.out).files if "out" in vars(context) else {}
    except (Exception, SystemExit) as error:
        WARM.release()  # its environment may be broken
        if known := as_input_error(error):
            kind = UnsupportedError if isinstance(known, UnsupportedError) else InputError
            return JobFailure(str(known), kind)
        return JobFailure(describe_failure(error), RuntimeError, traceback.format_exc())
    result = json.loads(found.model_dump_json()) if found else {}
    files = {name: content for name, content in made.items() if name not in (JOB_FILE, LOCK_FILE)}
    return JobOutput(time.perf_counter() - started, result, files)
