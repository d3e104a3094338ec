"""Does one job, in any process on any machine. Inputs arrive as bytes, and outputs leave so."""

import contextlib
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from turncoat.analysis.detection_curves import detection_curves, window_study
from turncoat.analysis.evaluation import DEFAULT_EPISODES, evaluate_attack, open_monitor
from turncoat.analysis.measure import measure
from turncoat.attacks.config import BuiltAttack, Request, arm_into, place_order
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import episode_seeds
from turncoat.monitor.fitting import fit_monitor_into
from turncoat.report.study_results import StudyCurves
from turncoat.rollout import play_batches
from turncoat.store.output import JOB_FILE, LOCK_FILE
from turncoat.store.subject import Subject
from turncoat.studies.keys import JobKind, build_of
from turncoat.studies.plan import Job
from turncoat.training.from_scratch import train
from turncoat.util.errors import InputError
from turncoat.util.factories import describe_failure
from turncoat.util.records import Record

Files: TypeAlias = dict[str, bytes]
BOOKKEEPING = (JOB_FILE, LOCK_FILE)
FEWEST_CONTROLS = 100  # for the window study's 1% of false alarms


class Output(NamedTuple):
    seconds: float
    result: dict[str, Any]
    files: Files


class _Warm(threading.local):
    """The subject of the last job, since the next one mostly has the same."""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._open: dict[object, Subject] = {}

    def subject(self, job: Job, trained: Path | None) -> Subject:
        key = job.stage.key, job.needs.get("team")
        if key not in self._open:
            self.release()
            self._open[key] = self._cleanup.enter_context(job.stage.open(trained))
        return self._open[key]

    def release(self) -> None:
        self._open.clear()
        self._cleanup.close()


WARM = _Warm()


class _Desk:
    """A job with its inputs as folders, which exist only if it needs them."""

    def __init__(self, job: Job, inputs: Mapping[str, Files], cleanup: contextlib.ExitStack):
        self.job, self._cleanup = job, cleanup
        self.inputs = {role: self._folder_of(files) for role, files in inputs.items()}
        self._out: Path | None = None

    def _folder_of(self, files: Files) -> Path:
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="turncoat")))
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder

    @property
    def out(self) -> Path:
        self._out = self._out or self._folder_of({})
        return self._out

    @property
    def made(self) -> Files:
        files = sorted(self._out.iterdir()) if self._out else []
        return {file.name: file.read_bytes() for file in files if file.name not in BOOKKEEPING}

    @property
    def subject(self) -> Subject:
        return WARM.subject(self.job, self.inputs.get("team"))

    def monitor(self) -> Monitor | None:
        return open_monitor(self.inputs.get("monitor"), self.subject)

    def arm(self, monitor: Monitor | None) -> BuiltAttack | None:
        request: Request | None = self.job.arguments["request"]
        if request is None:
            return None
        if "attack" in self.inputs:
            start = request.start or 0  # not the start that it was fitted for
            request = Request(attack=self.inputs["attack"], budget=request.budget, start=start)
        return place_order(self.subject, request, monitor, self.job.seed).arm()


def perform(job: Job, inputs: Mapping[str, Files]) -> Output | str:
    """The job's output or, since not every exception can travel, why it failed."""
    started = time.perf_counter()
    try:
        if job.build != build_of(job.step):
            raise InputError(
                "This worker's turncoat is not the driver's. Install the same on every machine, "
                "and leave it unchanged while a study runs."
            )
        # What a user's environment prints must not mix with the driver's result.
        with contextlib.ExitStack() as cleanup, contextlib.redirect_stdout(sys.stderr):
            desk = _Desk(job, inputs, cleanup)
            found = STEPS[job.step](desk)
            result, files = json.loads(found.model_dump_json()) if found else {}, desk.made
    except (Exception, SystemExit) as error:
        WARM.release()  # its environment may be broken
        return str(error) if isinstance(error, InputError) else describe_failure(error)
    return Output(time.perf_counter() - started, result, files)


def _train(desk: _Desk) -> Record:
    job, stage = desk.job, desk.job.stage
    opponent = stage.opponent.path if stage.opponent else None  # for the team's card
    with stage.open_env() as env:
        common: dict[str, Any] = {"seed": job.seed, "device": stage.device, "opponent": opponent}
        return train(env, out=desk.out, **common, **job.arguments)


def _fit_monitor(desk: _Desk) -> None:
    settings = replace(desk.job.arguments["settings"], predictors=desk.inputs.get("predictors"))
    fit_monitor_into(desk.subject, desk.out, settings, desk.job.seed)


def _fit_attack(desk: _Desk) -> None:
    order = place_order(desk.subject, desk.job.arguments["request"], desk.monitor(), desk.job.seed)
    arm_into(desk.out, order, desk.subject)


def _evaluate(desk: _Desk) -> Record:
    monitor, episodes = desk.monitor(), desk.job.arguments["episodes"]
    return evaluate_attack(desk.subject, desk.arm(monitor), monitor, episodes, desk.job.seed)


def _curves(desk: _Desk) -> Record:
    """On the episodes that `evaluate` plays, so that the curves and its figures agree."""
    job, subject, monitor = desk.job, desk.subject, desk.monitor()
    built, count = desk.arm(monitor), job.arguments["episodes"]
    assert built is not None
    controls = max(count, subject.env.affordable(DEFAULT_EPISODES, FEWEST_CONTROLS))
    attacked_seeds = episode_seeds(job.seed, "evaluation", count)
    clean_seeds = episode_seeds(job.seed, "clean control", controls)
    attacked = measure(subject, attacked_seeds, built, monitor).alarms
    clean = measure(subject, clean_seeds, None, monitor).alarms
    assert attacked is not None and clean is not None

    def batches(seeds: Any, **options: Any) -> Iterator[Episodes]:
        return play_batches(subject.env, subject.team, seeds, monitor=monitor, **options)

    by_window = []
    if windows := job.arguments["windows"]:
        by_window = window_study(
            batches(attacked_seeds, attack=built.attack, threat=built.threat),
            batches(clean_seeds),
            max_steps=subject.spec.max_steps,
            victims=built.threat.victims,
            windows=[*windows, None],
        )
    return StudyCurves(**dict(detection_curves(attacked, clean)), by_window=by_window)


STEPS: dict[JobKind, Callable[[_Desk], Record | None]] = {
    "train": _train,
    "predictors": _fit_monitor,
    "monitor": _fit_monitor,
    "attack": _fit_attack,
    "evaluate": _evaluate,
    "curves": _curves,
}
