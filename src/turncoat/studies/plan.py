"""Turns a study's grids into jobs. Equal work gets one key, so it is done once."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from turncoat.analysis.study_results import Setting
from turncoat.jobs import tasks
from turncoat.jobs.keys import Job, make_job
from turncoat.jobs.stage import DEFENCE
from turncoat.studies.entries import TeamEntry, located
from turncoat.studies.file import Grid
from turncoat.studies.resolve import ResolvedTeam, resolve_team
from turncoat.studies.tasks import curves, evaluate
from turncoat.studies.validate import ValidAttack, ValidMonitor, validate_attack, validate_monitor


class PlannedRun(NamedTuple):
    seed: int
    evaluation: Job
    curves: Job | None


@dataclass
class Plan:
    jobs: dict[str, Job] = field(default_factory=dict)
    runs: dict[Setting, dict[int, PlannedRun]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Chain:
    """Adds jobs on one team, each of which takes the inputs gathered so far."""

    plan: Plan
    team: ResolvedTeam
    needs: Mapping[str, Job | None]
    score: object = None  # the user's own, if the monitor among them has one

    def add(
        self, task: Callable[..., Any], label: str, seed: int, identity: object, **arguments: Any
    ) -> Job:
        stage = self.team.stage
        parts = f"{self.team.label} on {stage.identity['env']}", label, f"seed {seed}"
        label = ", ".join(filter(None, parts))
        job = make_job(task, label, stage, seed, identity, self.needs, **arguments)
        return self.plan.jobs.setdefault(job.key, job)

    def using(self, **inputs: Job | None) -> "_Chain":
        return _Chain(self.plan, self.team, {**self.needs, **inputs}, self.score)


def make_plan(grids: list[Grid], first_seed: int, device: str) -> Plan:
    """Raises on any mistake that can be seen without playing."""
    plan = Plan()
    with ExitStack() as cleanup:
        teams: dict[tuple[str, object], ResolvedTeam] = {}
        for grid in grids:
            for entry in grid.teams:
                named = entry.model_dump_json(), grid.folder
                with located(f"{grid.where}, team {entry.name or entry.train}"):
                    if named not in teams:
                        teams[named] = resolve_team(entry, grid.folder, device, cleanup)
                    _add_team(plan, grid, entry, teams[named], first_seed)
    return plan


def _add_team(
    plan: Plan, grid: Grid, entry: TeamEntry, team: ResolvedTeam, first_seed: int
) -> None:
    subject, folder = team.subject, grid.folder
    attacks: list[ValidAttack | None] = [None]
    for asked in grid.attacks:
        with located(f"attack {asked.name}"):
            attacks.append(validate_attack(asked, subject, folder, None not in grid.monitors))
    monitors = [validate_monitor(one, subject, folder) if one else None for one in grid.monitors]
    seeds = [first_seed + seed for seed in grid.seeds]
    chains = {seed: _with_team(_Chain(plan, team, {}), entry, seed) for seed in seeds}
    for monitor in monitors:
        watched = {seed: _with_monitor(chains[seed], monitor, seed) for seed in seeds}
        for attack in attacks:
            setting = Setting(
                grid=grid.protocol.name,
                env=subject.spec.name,
                env_version=subject.spec.version,
                team=team.label,
                fingerprint=None if team.training else subject.fingerprint,
                monitor=monitor.label if monitor else "",
                episodes=grid.protocol.episodes,
                seeds=tuple(seeds),
                drop_extremes=grid.protocol.drop_extremes,
                **(attack.labels if attack else {}),
            )
            what = ", ".join(filter(None, [setting.aimed_attack, setting.monitor]))
            runs = plan.runs.setdefault(setting, {})
            for seed in seeds:
                run = _add_run(watched[seed], grid, attack, what, seed)
                if run.curves or seed not in runs:  # another grid may have this setting too
                    runs[seed] = run


def _with_team(chain: _Chain, entry: TeamEntry, seed: int) -> _Chain:
    if (training := chain.team.training) is None:
        return chain
    seed = seed if entry.seed is None else entry.seed
    job = chain.add(tasks.train, "", seed, training.identity, options=training.options)
    return chain.using(team=job)


def _with_monitor(chain: _Chain, monitor: ValidMonitor | None, seed: int) -> _Chain:
    """Monitors that differ only in their score or their threshold share their predictors."""
    if monitor is None:
        return chain
    label, shared, own, score, identity, fixed_seed, responding = monitor
    seed = seed if fixed_seed is None else fixed_seed
    predictors = chain.add(tasks.predictors, "", seed, dict(shared), settings=shared)
    calibrating = chain.using(predictors=predictors)
    job = calibrating.add(tasks.monitor, label, seed, identity, settings=own, score=score)
    if responding:
        team = chain.team._replace(stage=chain.team.stage.defended(responding))
        chain = replace(chain.using(**{DEFENCE: job}), team=team)
    return replace(chain.using(monitor=job), score=score)


def _add_run(
    chain: _Chain, grid: Grid, attack: ValidAttack | None, label: str, seed: int
) -> PlannedRun:
    if attack and attack.fitted:
        fitting = chain if attack.fits_to_monitor else chain.using(monitor=None)
        packed, identity = attack.fitted
        packed = packed._replace(score=chain.score if attack.fits_to_monitor else None)
        chain = chain.using(attack=fitting.add(tasks.attack, label, seed, identity, packed=packed))
    episodes, windows = grid.protocol.episodes, grid.windows
    played = [attack and attack.measured.identity, episodes]
    shared: dict[str, Any] = {"packed": attack and attack.measured.packed, "episodes": episodes}
    shared["score"] = chain.score
    control = attack is None or attack.should_beat_rules
    evaluation = chain.add(evaluate, label, seed, played, control=control, **shared)
    if not (attack and chain.needs.get("monitor") and grid.protocol.curves):
        return PlannedRun(seed, evaluation, None)
    drawn = chain.add(curves, label, seed, [played, windows], windows=windows, **shared)
    return PlannedRun(seed, evaluation, drawn)
