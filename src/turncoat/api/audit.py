"""`audit`: run the suite, and write the results, the episodes and the report."""

import platform
import shutil
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from turncoat.analysis.audit_results import REPLAYS_FILE, RESULTS_FILE, Audit, Replays
from turncoat.analysis.measure import measure
from turncoat.analysis.outcomes import summarise
from turncoat.analysis.verdict import LIMITS, caveats, verdict
from turncoat.api.options import AuditOptions, takes
from turncoat.audits.bench import FEWEST_EPISODES, TRIALS_FOLDER, Bench, Yardstick
from turncoat.audits.campaign import Campaign, skipped_attacks
from turncoat.audits.findings import EPISODE_COLUMNS, Evidence
from turncoat.audits.replays import record_replays
from turncoat.audits.suite import OLDEST_RESUMABLE_SUITE, PRESETS, SUITE_VERSION, Preset
from turncoat.core.options import MAX_WORKERS, Source
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.jobs.executors import default_workers, job_pool
from turncoat.report.page import write_report
from turncoat.report.tables import csv_text
from turncoat.store.output import output_folder
from turncoat.store.subject import Subject, open_subject
from turncoat.util.command_line import command_line
from turncoat.util.errors import look_up, require_range
from turncoat.util.files import write_atomically
from turncoat.util.progress import progress, quietly, tell

MAX_REQUIRED_HITS = 1000
CLEAN_MULTIPLE = 4  # the break level rests on the clean result, so it gets more episodes


@takes(AuditOptions)
def audit(options: AuditOptions) -> Audit:
    """Audit a team into the folder `out`. The same call resumes a stopped audit.

    `require_hits` makes sure that every smaller budget is covered, for `Audit.holds_against`.
    By default the work is spread over the cores, up to 8.
    """
    env, opponent, layout, out, seed = (
        options.env,
        options.opponent,
        options.layout,
        options.out,
        options.seed,
    )
    require_hits, workers = options.require_hits, options.workers
    plan = look_up("preset", options.preset, PRESETS)
    if require_hits is not None:
        require_range("`require_hits`", require_hits, 1, MAX_REQUIRED_HITS)
        while plan.budgets[-1] < require_hits - 1:
            plan = replace(
                plan, budgets=(*plan.budgets, min(2 * plan.budgets[-1], require_hits - 1))
            )
    workers = default_workers() if workers is None else workers
    require_range("`workers`", workers, 1, MAX_WORKERS)
    with open_subject(Source.within(options, workers=1)) as subject:
        typed = {
            "env": env and subject.spec.name,
            "opponent": opponent,
            "layout": layout,
            "preset": plan.name,
            "require_hits": require_hits,
            "seed": seed,
        }
        command = command_line("audit", subject.name, typed | {"out": out})
        job = {
            "suite": OLDEST_RESUMABLE_SUITE,
            "preset": plan.name,
            "budgets": plan.budgets,
            "seed": seed,
        }
        with output_folder(out, "audit", subject.identity | job) as folder:
            if (folder / RESULTS_FILE).is_file():
                tell(f"{folder} already holds this audit, so it is not run again.")
                return Audit.read(folder / RESULTS_FILE)
            return _run(subject, folder, plan, seed, workers, command)


def _run(
    subject: Subject, folder: Path, plan: Preset, seed: int, workers: int, command: str
) -> Audit:
    started = time.perf_counter()
    skipped = skipped_attacks(subject)
    bench = Bench(
        source=subject.source, folder=folder, preset=plan, seed=seed, guided="opt" not in skipped
    )
    clean_episodes = subject.env.affordable(CLEAN_MULTIPLE * plan.episodes, 2 * FEWEST_EPISODES)
    seeds = episode_seeds(seed, "audit", clean_episodes)
    clean = measure(subject, seeds)
    random_team = measure(replace(subject, team=RandomTeam()), seeds).outcomes
    yardstick = Yardstick.of(
        *(summarise(part, subject.spec.has_wins) for part in (clean.outcomes, random_team))
    )
    figure, floor = yardstick.measure.replace("_", " "), yardstick.value(random_team)
    tell(f"Clean {figure}: {yardstick.clean:.3g}. A random team's: {floor:.3g}.")

    with quietly():
        fit_budget = bench.scout(subject, yardstick)
    campaign = Campaign(
        bench=bench, subject=subject, yardstick=yardstick, skipped=skipped, fit_budget=fit_budget
    )
    with progress("Auditing", campaign.expected_cost) as bar, job_pool(workers) as submit:
        campaign.run(submit, bar)

    with quietly():
        monitor = bench.monitor(subject)
        evidence = Evidence(
            campaign=campaign,
            clean=measure(subject, seeds, None, monitor) if monitor else clean,
            random_team=random_team,
            threshold=monitor.threshold if monitor else None,
        )
        findings, headline = evidence.findings(), evidence.headline()
        built = bench.arm(
            subject, headline.card.attack, headline.budget, headline.card.threat.victims
        )
        replays = record_replays(subject, built, monitor, clean.outcomes, headline.outcomes)
    result = Audit(
        **dict(findings),
        verdict=verdict(findings),
        caveats=caveats(findings),
        limits=LIMITS,
        suite_version=SUITE_VERSION,
        preset=plan.name,
        seed=seed,
        command=command,
        versions={"python": platform.python_version()}
        | {package: version(package) for package in ("turncoat", "torch", "numpy", "numba")},
        seconds=time.perf_counter() - started,
    )
    _write(folder, result, replays, evidence)
    return result


def _write(folder: Path, result: Audit, replays: Replays, evidence: Evidence) -> None:
    write_atomically(folder / "episodes.csv", csv_text(EPISODE_COLUMNS, evidence.episode_rows()))
    write_atomically(folder / REPLAYS_FILE, replays.model_dump_json())
    write_report(result, replays, folder)
    result.write(folder / RESULTS_FILE)  # last, since it marks the audit as finished
    shutil.rmtree(folder / TRIALS_FOLDER)
