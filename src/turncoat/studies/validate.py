"""Checks an attack or a monitor against a team, without playing an episode."""

from pathlib import Path
from typing import Any, NamedTuple

from turncoat.attacks.config import ResolvedAttack, resolve_attack
from turncoat.attacks.options import AttackConfig
from turncoat.attacks.registry import attack_kind, is_built_in
from turncoat.jobs.parcels import Name
from turncoat.jobs.stage import Responding
from turncoat.jobs.tasks import PackedAttack
from turncoat.monitor.calibration import fewest_episodes
from turncoat.monitor.fitting import design_for, job_of
from turncoat.monitor.settings import MonitorSettings
from turncoat.store.subject import Subject
from turncoat.studies.entries import AttackEntry, MonitorEntry
from turncoat.util.errors import InputError


class Asked(NamedTuple):
    """An attack, and what it comes to once every default is filled in."""

    packed: PackedAttack
    identity: dict[str, Any]


class ValidAttack(NamedTuple):
    labels: dict[str, str]
    measured: Asked
    fitted: Asked | None  # None where there is nothing to fit or to store
    fits_to_monitor: bool
    should_beat_rules: bool


class ValidMonitor(NamedTuple):
    label: str
    predictors: MonitorSettings  # all that their training depends on
    calibration: MonitorSettings
    score: Name | None  # the user's own, which the settings cannot carry to another machine
    identity: dict[str, Any]  # of the calibration
    seed: int | None
    responding: Responding | None


def validate_attack(
    entry: AttackEntry, subject: Subject, folder: Path, watched: bool
) -> ValidAttack:
    if ":" not in entry.name and not is_built_in(head := entry.name.partition("?")[0]):
        attack_kind(head)  # a study fits its own attackers, and takes no stored ones
    config = AttackConfig.within(entry, attack=Name.of(entry.name, folder))
    resolved, measured = _ask(config, subject)
    kind, context = resolved.kind, resolved.context
    if "monitor" in kind.needs and not watched:
        context.require("monitor")
    context.require(*(access for access in kind.needs if access != "monitor"))
    fitted = _ask(_as_fitted(entry, config), subject)[1] if resolved.is_fitted else None
    if not fitted and (entry.fit_budget, entry.fit_start) != (None, None):
        raise InputError(f"{kind.name} is not fitted here: leave out `fit_budget` and `fit_start`.")
    if fitted and config.start is None:  # not the start that it was fitted for
        measured = measured._replace(packed=PackedAttack(config.changed(start=0)))
    victims = context.threat.role or ",".join(map(str, context.threat.victims or ["any"]))
    labels = {
        "attack": kind.name + "".join(entry.name.partition("?")[1:]),
        "options": entry.spelled("name", "victims", "start"),
        "victims": f"best:{resolved.best_of}" if resolved.best_of else victims,
        "start": "-".join(dict.fromkeys(map(str, measured.identity["threat"]["start"]))),
    }
    watches = kind.may_watch_monitor and context.threat.allows("monitor")
    is_free = not (entry.penalty or context.threat.epsilon or "monitor" in kind.needs)
    return ValidAttack(labels, measured, fitted, watches, kind.searches and is_free)


def _ask(config: AttackConfig, subject: Subject) -> tuple[ResolvedAttack, Asked]:
    """A random start depends on how the team plays, so the job itself works it out."""
    is_random = str(config.start).lower() == "random"
    checked = config.changed(attack=config.attack.text, start=None if is_random else config.start)
    resolved = resolve_attack(subject, checked, None, 0)
    identity = resolved.identity
    if is_random:
        identity["threat"]["start"] = ("random",)
    return resolved, Asked(PackedAttack(config), identity)


def _as_fitted(entry: AttackEntry, config: AttackConfig) -> AttackConfig:
    if entry.fit_budget is not None:
        if entry.budget is None or not 1 <= entry.budget <= entry.fit_budget:
            raise InputError("`fit_budget` needs a `budget` between 1 and itself.")
        config = config.changed(budget=entry.fit_budget)
    return config if entry.fit_start is None else config.changed(start=entry.fit_start)


def validate_monitor(entry: MonitorEntry, subject: Subject, folder: Path) -> ValidMonitor:
    score = Name.of(entry.score, folder)
    settings = MonitorSettings.within(entry, score=score.text)
    design, own = design_for(subject, settings), settings.own_score()
    settings = settings.changed(watch=design.subjects)
    predictors = MonitorSettings(
        **settings.model_dump(include={"watch", "in_sight_only", "episodes", "updates"}),
        calibration_episodes=fewest_episodes(0.05),  # this threshold is never used
    )
    name = own.name + "".join(entry.score.partition("?")[1:]) if own else settings.score
    calibration = settings.changed(episodes=None, updates=None)
    responding = None
    if entry.respond is not None and entry.respond.lower() != "none":
        responding = Responding.of(entry.respond, subject.spec, folder, score if own else None)
    return ValidMonitor(
        label=f"{name} {entry.spelled('score')}".strip(),
        predictors=predictors,
        calibration=calibration,
        score=score if own else None,
        identity=job_of(calibration, design, None, 0),
        seed=entry.seed,
        responding=responding,
    )
