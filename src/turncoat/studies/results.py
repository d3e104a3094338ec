"""Runs a study's plan, and gathers what its jobs found."""

import time

from turncoat.analysis.study_results import Run, Series
from turncoat.jobs import tasks
from turncoat.jobs.keys import Job
from turncoat.jobs.log import JobLog
from turncoat.jobs.runner import WANTED, Runner
from turncoat.studies.plan import Plan, PlannedRun
from turncoat.util.arguments import printable
from turncoat.util.progress import progress, tell

# Much waits for these, so they start first. The rest keep the order of the file.
URGENT_TASKS = (tasks.train, tasks.predictors, tasks.monitor)
PROGRESS_SECONDS = 0.05


def run_jobs(jobs: list[Job], runner: Runner) -> None:
    done, shown = 0, 0.0

    def show(job: Job) -> None:
        nonlocal done, shown
        done += 1
        if failure := runner.failures.get(job.key):
            tell(printable(f"Failed: {job.label}: {failure.message}"))
        if (now := time.monotonic()) - shown > PROGRESS_SECONDS:
            shown = now
            bar.update(done, f"{done:,} of {len(jobs):,} jobs")

    runner.on_settled = show
    runner.add(*(job for job in jobs if job.task in URGENT_TASKS), urgency=WANTED)
    runner.add(*jobs)
    with progress("Running the study", len(jobs)) as bar:
        runner.finish_all()


def series_of(plan: Plan, log: JobLog) -> list[Series]:
    def run_of(planned: PlannedRun) -> Run:
        seed, evaluation, curves = planned
        found = {"seed": seed, "job": evaluation.key, "figures": log.result(evaluation.key)}
        drawn = log.result(curves.key) if curves and log.has(curves.key) else None
        return Run.model_validate(found | {"curves": drawn})

    return [
        Series(
            setting=setting,
            runs=[run_of(run) for run in runs.values() if log.has(run.evaluation.key)],
        )
        for setting, runs in plan.runs.items()
    ]
