"""The `study` command: plan, run what is not finished, and write the results."""

import time
from contextlib import AbstractContextManager, closing
from typing import Any

from pydantic import Field

import turncoat
from turncoat.api.options import StudyOptions, takes
from turncoat.jobs.executors import Executor, default_workers, lasting_pool
from turncoat.report import REPORT_FILE
from turncoat.report.study_files import write_study
from turncoat.report.study_results import Run, Series, StudyResults
from turncoat.report.wording import printable
from turncoat.store.output import output_folder
from turncoat.studies.cluster import ray_pool
from turncoat.studies.file import read_study
from turncoat.studies.ledger import Ledger
from turncoat.studies.plan import Job, Plan, PlannedRun, make_plan
from turncoat.studies.schedule import Schedule
from turncoat.studies.work import WARM, Output, perform
from turncoat.util.arguments import user_path
from turncoat.util.command_line import command_line
from turncoat.util.progress import progress, tell
from turncoat.util.records import Record
from turncoat.util.runtime import computing_on

# Much waits for these, so they start first. The rest keep the order of the file.
URGENT_STEPS = ("train", "predictors", "monitor")
PROGRESS_SECONDS = 0.05


class Study(Record):
    """`jobs` is the sum of the next four, except in a dry run."""

    title: str
    jobs: int
    reused: int
    ran: int = 0
    failed: int = 0
    blocked: int = 0  # not started, since a job that they need failed
    seconds: float
    job_seconds: float = 0.0  # within the jobs that ran, summed over the workers
    planning_seconds: float = 0.0  # to read the file, open its teams and check its settings
    report_seconds: float = 0.0
    report: str | None = None
    failures: dict[str, str] = Field(default_factory=dict)  # by key: the job, and why it failed
    plan: dict[str, str] = Field(default_factory=dict)  # in a dry run: every job, by key


@takes(StudyOptions)
def study(options: StudyOptions) -> Study:
    """Run the grids of a TOML file. The same call resumes, and retries the jobs that failed.

    `seed` is added to each of the file's seeds. With `ray`, `workers` caps the jobs under way.
    """
    started = time.perf_counter()
    file, out, seed, device = options.file, options.out, options.seed, options.device
    ray, workers, dry_run = options.ray, options.workers, options.dry_run
    title, grids = read_study(user_path(file))
    with computing_on(device if ray is None else "cpu"):
        plan = make_plan(grids, seed, device)
    counts: dict[str, Any] = {"title": title, "jobs": len(plan.jobs)}
    counts["planning_seconds"] = time.perf_counter() - started
    if dry_run:
        finished = Ledger(user_path(out), plan.jobs).finished
        listed = {
            key: job.label + " (finished)" * (key in finished) for key, job in plan.jobs.items()
        }
        seconds = time.perf_counter() - started
        return Study(**counts, reused=len(finished), seconds=seconds, plan=listed)

    command = command_line("study", file, {"seed": seed or None, "out": out})
    with output_folder(out, "study", {}) as folder, closing(Ledger(folder, plan.jobs)) as ledger:
        pending = [job for job in plan.jobs.values() if job.key not in ledger.finished]
        failures: dict[str, str] = {}
        if pending:
            with _pool(ray, workers, device, len(pending)) as pool:
                try:
                    _run(pending, pool, ledger, failures)
                except KeyboardInterrupt:
                    write_study(_results(title, command, plan, ledger, failures), folder)
                    raise
        jobs_ended = time.perf_counter()
        write_study(_results(title, command, plan, ledger, failures), folder)
        counts["report_seconds"] = time.perf_counter() - jobs_ended
    ran = [ledger.finished[job.key].seconds for job in pending if job.key in ledger.finished]
    return Study(
        **counts,
        reused=len(plan.jobs) - len(pending),
        ran=len(ran),
        failed=len(failures),
        blocked=len(pending) - len(ran) - len(failures),
        seconds=time.perf_counter() - started,
        job_seconds=sum(ran),
        report=str(folder / REPORT_FILE),
        failures=failures,
    )


def _pool(
    ray: str | None, workers: int | None, device: str, jobs: int
) -> AbstractContextManager[Executor]:
    if ray is not None:
        return ray_pool(ray.strip(), workers, device)
    workers = workers or default_workers()
    # Even one job gets a process of its own, so that it cannot take the driver down.
    return lasting_pool(min(workers, max(jobs, 2)))


def _run(pending: list[Job], pool: Executor, ledger: Ledger, failures: dict[str, str]) -> None:
    ordered = sorted(pending, key=lambda job: job.step not in URGENT_STEPS)
    jobs = {job.key: job for job in ordered}
    before, shown = len(ledger.finished), 0.0

    def call(key: str) -> tuple[Any, ...]:
        job = jobs[key]
        return perform, job, {role: ledger.files(maker) for role, maker in job.needs.items()}

    def settle(key: str, output: Output | str) -> bool:
        nonlocal shown
        if isinstance(output, str):
            failures[key] = f"{jobs[key].label}: {output}"
            tell(printable(f"Failed: {failures[key]}"))
        else:
            ledger.add(jobs[key], output)
        if (now := time.monotonic()) - shown > PROGRESS_SECONDS:
            shown, done = now, len(ledger.finished) - before + len(failures)
            bar.update(done, f"{done:,} of {len(jobs):,} jobs")
        return key in ledger.finished

    with progress("Running the study", len(jobs)) as bar:
        try:
            Schedule({job.key: job.needs.values() for job in ordered}, pool).run(call, settle)
        finally:
            WARM.release()


def _results(
    title: str, command: str, plan: Plan, ledger: Ledger, failures: dict[str, str]
) -> StudyResults:
    finished = ledger.finished

    def run_of(planned: PlannedRun) -> Run:
        curves = finished.get(planned.curves or "")
        found = {"figures": finished[planned.evaluation].result, "curves": curves and curves.result}
        return Run.model_validate(found | {"seed": planned.seed, "job": planned.evaluation})

    return StudyResults(
        title=title,
        command=command,
        version=turncoat.__version__,
        unfinished_jobs=len(plan.jobs) - len(finished),
        failures=sorted(failures.values()),
        series=[
            Series(
                setting=setting,
                runs=[run_of(run) for run in runs.values() if run.evaluation in finished],
            )
            for setting, runs in plan.runs.items()
        ],
    )
