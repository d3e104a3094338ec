"""The `study` command: plan, run what is not finished, and write the results."""

import time
from importlib.metadata import version
from typing import Any

from pydantic import Field

from turncoat.analysis.study_caveats import with_caveats
from turncoat.analysis.study_results import StudyResults
from turncoat.api.options import StudyOptions, takes
from turncoat.jobs.log import JobLog
from turncoat.jobs.runner import Runner, open_runner
from turncoat.report import REPORT_FILE
from turncoat.report.study_files import write_study
from turncoat.store.output import output_folder
from turncoat.studies.file import read_study
from turncoat.studies.plan import Plan, make_plan
from turncoat.studies.results import run_jobs, series_of
from turncoat.util.arguments import user_path
from turncoat.util.command_line import command_line
from turncoat.util.records import Record
from turncoat.util.runtime import computing_on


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
    caveats: dict[str, str] = Field(default_factory=dict)  # by the row that they are about
    plan: dict[str, str] = Field(default_factory=dict)  # in a dry run: every job, by key
    results: StudyResults | None = Field(None, exclude=True, repr=False)  # as in results.json


@takes(StudyOptions)
def study(options: StudyOptions) -> Study:
    """Run the grids of a TOML file. The same call resumes, and retries the jobs that failed.

    `seed` is added to each of the file's seeds. With `ray`, `workers` caps the jobs under way.
    """
    started = time.perf_counter()
    file, out = options.file, options.out
    title, grids = read_study(user_path(file))
    with computing_on(options.device if options.ray is None else "cpu"):
        plan = make_plan(grids, options.seed, options.device)
    counts: dict[str, Any] = {"title": title, "jobs": len(plan.jobs)}
    counts["planning_seconds"] = time.perf_counter() - started
    if options.dry_run:
        log = JobLog(user_path(out))
        listed = {key: job.label + " (finished)" * log.has(key) for key, job in plan.jobs.items()}
        seconds = time.perf_counter() - started
        return Study(**counts, reused=len(log.finished), seconds=seconds, plan=listed)

    command = command_line("study", file, {"seed": options.seed or None, "out": out})
    with output_folder(out, "study", {}) as folder, open_runner(folder, options) as runner:
        log = runner.log
        pending = [job for job in plan.jobs.values() if not log.has(job.key)]
        try:
            run_jobs(pending, runner)
        except KeyboardInterrupt:
            write_study(_results(title, command, plan, runner), folder)
            raise
        jobs_ended = time.perf_counter()
        write_study(results := _results(title, command, plan, runner), folder)
        counts["report_seconds"] = time.perf_counter() - jobs_ended
    ran = [log.finished[job.key].seconds for job in pending if log.has(job.key)]
    return Study(
        **counts,
        reused=len(plan.jobs) - len(pending),
        ran=len(ran),
        failed=len(runner.failures),
        blocked=len(pending) - len(ran) - len(runner.failures),
        seconds=time.perf_counter() - started,
        job_seconds=sum(ran),
        report=str(folder / REPORT_FILE),
        results=results,
        failures=_failures(plan, runner),
        caveats={
            f"{series.setting.team}, {series.setting.aimed_attack}": series.doubts
            for series in results.series
            if series.caveats
        },
    )


def _failures(plan: Plan, runner: Runner) -> dict[str, str]:
    return {key: f"{plan.jobs[key].label}: {why.message}" for key, why in runner.failures.items()}


def _results(title: str, command: str, plan: Plan, runner: Runner) -> StudyResults:
    return StudyResults(
        title=title,
        command=command,
        version=version("turncoat"),
        unfinished_jobs=len(plan.jobs) - len(runner.log.finished),
        failures=sorted(_failures(plan, runner).values()),
        series=with_caveats(series_of(plan, runner.log)),
    )
