"""Checks an attack or a monitor against a team, without playing an episode."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple, cast

from turncoat.attacks.config import Order, Request, place_order
from turncoat.attacks.context import AttackContext, AttackOptions
from turncoat.attacks.registry import attack_kind
from turncoat.core.attack import Attack
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.threat import Access
from turncoat.monitor.calibration import fewest_episodes
from turncoat.monitor.fitting import design_for
from turncoat.monitor.scores import score_name
from turncoat.monitor.settings import MonitorSettings
from turncoat.store.subject import Subject
from turncoat.studies.entries import AttackEntry, MonitorEntry
from turncoat.util.errors import InputError

LIMITS = {"victims", "budget", "start", "norm", "epsilon", "access", "last_action"}
OPTIONS = {option.name for option in fields(AttackOptions)}


class Asked(NamedTuple):
    """A request, and what it comes to once every default is filled in."""

    request: Request
    effective: dict[str, Any]


class VettedAttack(NamedTuple):
    labels: dict[str, str]
    measured: Asked
    fitted: Asked | None  # None where there is nothing to fit or to store
    fits_to_monitor: bool


class VettedMonitor(NamedTuple):
    label: str
    predictors: MonitorSettings  # all that their training depends on
    calibration: MonitorSettings
    seed: int | None


class _WouldPlayError(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class _Rehearsal(AttackContext):
    """Stops an attack's preparation at its first episode, by when it has checked its options."""

    required: set[Access] = field(default_factory=set)

    def require(self, *sees: Access) -> None:
        self.required.update(sees)
        super().require(*sees)

    def validation_rollouts(
        self, attack: Attack | None, episodes: int, record: Collection[Detail] = ()
    ) -> Iterator[Episodes]:
        self.require(*(attack.sees if attack else ()))
        raise _WouldPlayError


def vet_attack(entry: AttackEntry, subject: Subject, watched: bool) -> VettedAttack:
    kind = attack_kind(entry.name)
    options = AttackOptions(**entry.model_dump(include=OPTIONS))
    request = Request(attack=kind.name, options=options, **entry.model_dump(include=LIMITS))
    order, measured = _ask(request, subject)
    # Only whether there is a monitor matters before the first episode.
    monitor = cast(Monitor, object()) if watched else None
    target = order.target
    rehearsal = _Rehearsal(
        env=target.env, team=target.team, threat=target.threat, options=options, monitor=monitor
    )
    plans, plays = "rollouts" in kind.options, bool(order.best_of)
    try:
        rehearsal.require(*(["simulator"] if plans else kind.prepare(rehearsal).sees))
    except _WouldPlayError:
        plays = True
    fitted = _fitted(entry, measured, subject) if plays and not plans else None
    if not fitted and (entry.fit_budget, entry.fit_start) != (None, None):
        raise InputError(f"{kind.name} is not fitted here: leave out `fit_budget` and `fit_start`.")
    labels = {
        "attack": kind.name,
        "options": entry.spelled("name", "victims", "start"),
        "victims": _victims_label(order),
        "start": "-".join(dict.fromkeys(map(str, measured.effective["start"]))),
    }
    return VettedAttack(labels, measured, fitted, "monitor" in rehearsal.required)


def _ask(request: Request, subject: Subject) -> tuple[Order, Asked]:
    """A random start depends on how the team plays, so the job itself works it out."""
    is_random = str(request.start).lower() == "random"
    order = place_order(subject, replace(request, start=None) if is_random else request, None, 0)
    threat = order.target.threat
    effective = asdict(threat) | asdict(request.options)
    effective |= {"attack": order.name, "best_of": order.best_of}
    effective["start"] = ("random",) if is_random else threat.start
    return order, Asked(request, effective)


def _fitted(entry: AttackEntry, measured: Asked, subject: Subject) -> Asked:
    request = measured.request
    if entry.fit_budget is not None:
        if entry.budget is None or not 1 <= entry.budget <= entry.fit_budget:
            raise InputError("`fit_budget` needs a `budget` between 1 and itself.")
        request = replace(request, budget=entry.fit_budget)
    if entry.fit_start is not None:
        request = replace(request, start=entry.fit_start)
    return _ask(request, subject)[1]


def _victims_label(order: Order) -> str:
    if order.best_of:
        return f"best:{order.best_of}"
    return ",".join(map(str, order.target.threat.victims or ["any"]))


def vet_monitor(entry: MonitorEntry, subject: Subject) -> VettedMonitor:
    settings = MonitorSettings(**entry.model_dump(exclude={"seed"}))
    watch = design_for(subject, settings).subjects
    settings = replace(settings, score=score_name(entry.score), watch=watch)
    predictors = MonitorSettings(
        watch=watch,
        in_sight_only=entry.in_sight_only,
        episodes=entry.episodes,
        updates=entry.updates,
        # This threshold is never used.
        calibration_episodes=fewest_episodes(MonitorSettings.false_alarm_rate),
    )
    label = f"{settings.score} {entry.spelled('score')}".strip()
    calibration = replace(settings, episodes=None, updates=None)
    return VettedMonitor(label, predictors, calibration, entry.seed)
