"""Runs an audit's jobs, and stores what they found."""

import math
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from turncoat.analysis.audit_results import Audit, Replays
from turncoat.analysis.numbers import number
from turncoat.analysis.verdict import LIMITS, caveats, verdict
from turncoat.audits import tasks
from turncoat.audits.findings import FindingsBuilder
from turncoat.audits.options import AuditOptions
from turncoat.audits.plan import ATTACKERS_FOLDER, AuditPlan
from turncoat.audits.replays import telling_seeds
from turncoat.audits.schedule import Schedule
from turncoat.audits.suite import SUITE_VERSION
from turncoat.audits.trials import REPORTED, Trial, Trials
from turncoat.jobs.keys import Job
from turncoat.jobs.parcels import can_travel
from turncoat.jobs.runner import OutOfTimeError, Runner, open_runner
from turncoat.jobs.stage import Stage
from turncoat.store.subject import Subject
from turncoat.util.command_line import command_line
from turncoat.util.files import write_together
from turncoat.util.progress import progress, tell

JOBS_FOLDER = "trials"
REPORT_SECONDS = 3  # of `time`, kept for writing the report
NOT_TYPED = {"team", "out", "device", "workers", "ray"}  # none of them changes a result


class AuditRun(NamedTuple):
    result: Audit
    replays: Replays
    episodes: list[tuple[object, ...]]


def run_audit(
    subject: Subject, plan: AuditPlan, options: AuditOptions, folder: Path, started: float
) -> AuditRun:
    """`started` is by `time.monotonic`. The monitor and the attackers are stored in `folder`."""
    stage = Stage.of(subject, options.device)
    with _runner(folder, options, (stage, plan.entries, plan.responding)) as runner:
        trials = Trials(
            subject,
            stage,
            runner,
            plan.preset,
            plan.criterion,
            plan.victims,
            options.seed,
            plan.strength,
        )
        schedule = Schedule(trials, plan.entries, dict(plan.skipped), plan.access, plan.responding)
        is_complete = _run_phases(
            schedule, options.time and started + options.time - REPORT_SECONDS
        )
        builder = FindingsBuilder(schedule)
        findings = builder.findings().model_copy(update={"is_complete": is_complete})
        replays = (
            _replays(trials, builder.headline) if is_complete else Replays(backdrop=None, pairs=[])
        )
        _keep_monitor_and_attackers(trials, folder)
        episodes = list(builder.episode_rows())
    packages = ("turncoat", "torch", "numpy", "numba")
    result = Audit(
        **dict(findings),
        verdict=verdict(findings),
        caveats=caveats(findings),
        limits=LIMITS,
        baseline=findings.check_against(plan.baseline) if plan.baseline else None,
        suite_version=SUITE_VERSION,
        preset=plan.preset.name,
        seed=options.seed,
        command=_command(subject, options),
        versions={"python": platform.python_version()} | {one: version(one) for one in packages},
        seconds=time.monotonic() - started,
    )
    return AuditRun(result, replays, episodes)


@contextmanager
def _runner(folder: Path, options: AuditOptions, sent: object) -> Iterator[Runner]:
    if options.workers is None and options.ray is None and not can_travel(sent):
        options = options.changed(workers=1)
    with open_runner(folder / JOBS_FOLDER, options) as runner:
        yield runner


def _run_phases(schedule: Schedule, deadline: float | None) -> bool:
    """Whether there was time for them all."""
    trials, phase = schedule.trials, "playing the clean team"
    with progress("Auditing", None) as bar:
        trials.runner.on_settled = lambda job: bar.update(None, phase)
        schedule.begin()
        clean, floor = (
            trials.values(one, REPORTED).mean() for one in (trials.clean, trials.random_team)
        )
        name = "wins" if trials.criterion.measure == "win_rate" else "return"
        texts = (number(value, abs(clean - floor) / 10) for value in (clean, floor))
        tell("Clean {}: {}. A random team's: {}.".format(name, *texts))
        trials.runner.deadline = deadline or trials.runner.deadline
        try:
            for phase in schedule.run() if schedule.beats_random else ():
                bar.update(None, phase)
        except OutOfTimeError:
            trials.drop_unfinished()
            return False
    trials.runner.deadline = math.inf
    return True


def _replays(trials: Trials, headline: Trial) -> Replays:
    seeds = telling_seeds(*(one.played(REPORTED).outcomes for one in (trials.clean, headline)))
    job = headline.job(tasks.replay, seeds, True, seeds=seeds)
    trials.runner.finish(job)
    return Replays.model_validate(trials.runner.log.result(job.key))


def _keep_monitor_and_attackers(trials: Trials, folder: Path) -> None:
    """An attacker that was found for one budget has that in its folder's name."""
    kept: dict[Path, Job | None] = {folder / "monitor": trials.monitor}
    for trial in sorted(trials.all, key=trials.standing, reverse=True):
        if trial.entry and trial.entry.phase in ("search", "fit", "own") and trial.stored:
            parts = [re.sub(r"[^\w.-]", "_", trial.name)]
            if trial.entry.phase != "fit":
                parts.append(str(trial.budget))
            if trial.victims == trials.victims:
                kept[folder / ATTACKERS_FOLDER / "-".join(parts)] = trial.stored
    for place, job in kept.items():
        if job:
            place.mkdir(parents=True, exist_ok=True)
            files = trials.runner.log.files(job.key)
            write_together({place / name: content for name, content in files.items()})


def _command(subject: Subject, options: AuditOptions) -> str:
    typed = {
        name: value
        for name, value in options
        if name not in NOT_TYPED
        and (name in ("preset", "seed") or value != AuditOptions.model_fields[name].default)
    }
    typed |= {"env": None if options.env is None else subject.spec.name, "out": options.out}
    typed["respond"] = options.respond if isinstance(options.respond, str) else None
    typed["attack"] = [one for one in options.attack or () if isinstance(one, str | Path)]
    return command_line("audit", subject.name, typed)
