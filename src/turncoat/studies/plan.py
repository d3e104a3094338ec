"""Turns a study's grids into jobs. Equal work gets one key, so it is done once."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from turncoat.report.study_results import Setting
from turncoat.studies.entries import TeamEntry, located
from turncoat.studies.file import Grid
from turncoat.studies.keys import JobKind, build_of, digest
from turncoat.studies.resolve import ResolvedTeam, cast
from turncoat.studies.stages import Stage
from turncoat.studies.validate import VettedAttack, VettedMonitor, vet_attack, vet_monitor


class Job(NamedTuple):
    key: str
    step: JobKind
    label: str
    build: str
    stage: Stage
    seed: int
    arguments: dict[str, Any]
    needs: dict[str, str]  # the key of the job that makes each of its inputs


class PlannedRun(NamedTuple):
    seed: int
    evaluation: str
    curves: str | None


@dataclass
class Plan:
    jobs: dict[str, Job] = field(default_factory=dict)
    runs: dict[Setting, dict[int, PlannedRun]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Chain:
    """Adds jobs on one team, each of which takes the inputs gathered so far."""

    plan: Plan
    team: ResolvedTeam
    needs: Mapping[str, str]

    def add(self, step: JobKind, label: str, seed: int, effective: object, **arguments: Any) -> str:
        stage, build, needs = self.team.stage, build_of(step), dict(self.needs)
        key = digest(step, build, stage.key, seed, effective, needs)
        label = ", ".join(filter(None, [f"{self.team.label} on {stage.env_name}", label]))
        job = Job(key, step, f"{step}: {label}, seed {seed}", build, stage, seed, arguments, needs)
        self.plan.jobs.setdefault(key, job)
        return key

    def using(self, **inputs: str | None) -> "_Chain":
        given = {role: key for role, key in inputs.items() if key}
        return _Chain(self.plan, self.team, {**self.needs, **given})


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
                        teams[named] = cast(entry, grid.folder, device, cleanup)
                    _add_team(plan, grid, entry, teams[named], first_seed)
    return plan


def _add_team(
    plan: Plan, grid: Grid, entry: TeamEntry, team: ResolvedTeam, first_seed: int
) -> None:
    attacks: list[VettedAttack | None] = [None]
    for attack in grid.attacks:
        with located(f"attack {attack.name}"):
            attacks.append(vet_attack(attack, team.subject, watched=None not in grid.monitors))
    monitors = [vet_monitor(asked, team.subject) if asked else None for asked in grid.monitors]
    seeds = [first_seed + seed for seed in grid.seeds]
    chains = {seed: _with_team(_Chain(plan, team, {}), entry, seed) for seed in seeds}
    for monitor in monitors:
        watchers = {seed: _add_monitor(chains[seed], monitor, seed) for seed in seeds}
        for vetted in attacks:
            setting = _setting(grid, team, vetted, monitor, seeds)
            what = ", ".join(filter(None, [setting.aimed_attack, setting.monitor]))
            runs = plan.runs.setdefault(setting, {})
            for seed in seeds:
                run = _add_run(chains[seed], grid, vetted, watchers[seed], what, seed)
                if run.curves or seed not in runs:  # another grid may have this setting too
                    runs[seed] = run


def _setting(
    grid: Grid,
    team: ResolvedTeam,
    attack: VettedAttack | None,
    monitor: VettedMonitor | None,
    seeds: list[int],
) -> Setting:
    return Setting(
        grid=grid.protocol.name,
        env=team.stage.env_name,
        env_version=team.stage.env_version,
        team=team.label,
        fingerprint=team.stage.fingerprint,
        monitor=monitor.label if monitor else "",
        episodes=grid.protocol.episodes,
        seeds=tuple(seeds),
        drop_extremes=grid.protocol.drop_extremes,
        **(attack.labels if attack else {}),
    )


def _with_team(chain: _Chain, entry: TeamEntry, seed: int) -> _Chain:
    if (training := chain.team.training) is None:
        return chain
    seed = seed if entry.seed is None else entry.seed
    return chain.using(team=chain.add("train", "", seed, training.effective, **training.arguments))


def _add_monitor(chain: _Chain, monitor: VettedMonitor | None, seed: int) -> str | None:
    """Monitors that differ only in their score or their threshold share their predictors."""
    if monitor is None:
        return None
    label, shared, own, fixed_seed = monitor
    seed = seed if fixed_seed is None else fixed_seed
    predictors = chain.add("predictors", "", seed, asdict(shared), settings=shared)
    return chain.using(predictors=predictors).add("monitor", label, seed, asdict(own), settings=own)


def _add_run(
    chain: _Chain,
    grid: Grid,
    attack: VettedAttack | None,
    monitor: str | None,
    label: str,
    seed: int,
) -> PlannedRun:
    stored = None
    if attack and attack.fitted:
        fitting = chain.using(monitor=monitor if attack.fits_to_monitor else None)
        request, effective = attack.fitted
        stored = fitting.add("attack", label, seed, effective, request=request)
    playing = chain.using(monitor=monitor, attack=stored)
    episodes = grid.protocol.episodes
    arguments = {"request": attack and attack.measured.request, "episodes": episodes}
    played = [attack and attack.measured.effective, episodes]
    evaluation = playing.add("evaluate", label, seed, played, **arguments)
    if not (attack and monitor and grid.protocol.curves):
        return PlannedRun(seed, evaluation, None)
    windows = grid.windows
    curves = playing.add("curves", label, seed, [played, windows], windows=windows, **arguments)
    return PlannedRun(seed, evaluation, curves)
