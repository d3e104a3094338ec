"""Fit or tune an attack against a team, and store it."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from turncoat.analysis.evaluation import DEFAULT_EPISODES, Evaluation, evaluate_armed, open_monitor
from turncoat.analysis.measure import measure
from turncoat.analysis.outcomes import Performance, summarise
from turncoat.attacks.config import Armed, Order, Request, arm_into, place_order
from turncoat.attacks.context import AttackOptions
from turncoat.attacks.registry import attack_kind
from turncoat.attacks.threats import StartLike, VictimsLike
from turncoat.core.seeds import episode_seeds
from turncoat.monitor.storage import MONITOR_FILE, folder_of
from turncoat.store.output import output_folder
from turncoat.store.subject import EnvLike, Source, Subject, TeamLike, open_subject
from turncoat.store.weights import checksum
from turncoat.util.arguments import checks_arguments
from turncoat.util.errors import InputError
from turncoat.util.files import Document, read_bytes
from turncoat.util.records import Record

RESULT_FILE = "result.json"
CURVE_POINTS = 8
FEWEST_EPISODES = 100


class CurvePoint(Record):
    budget: int
    win_rate: float | None
    return_mean: float
    hits_mean: float


class FittedAttack(Evaluation, Document):
    """The stored attack's results on fresh episodes."""

    fit_seconds: float
    curve: list[CurvePoint]  # at smaller budgets too, for an attacker that is told its budget


@checks_arguments
def fit_attack(
    team: TeamLike,
    *,
    attack: str,
    out: str | Path,
    env: EnvLike | None = None,
    opponent: str | Path | None = None,
    layout: str | None = None,
    victims: VictimsLike | None = None,
    budget: int | None = None,
    start: StartLike | None = None,
    norm: str | None = None,
    epsilon: float | None = None,
    access: str | Sequence[str] | None = None,
    last_action: str | None = None,
    monitor: str | Path | None = None,
    seed: int = 0,
    device: str = "cpu",
    workers: int = 1,
    **options: Any,
) -> FittedAttack:
    """Store an attack in `out`, for `evaluate(attack=out)`. The arguments are `evaluate`'s."""
    kind = attack_kind(attack)
    if "rollouts" in kind.options:
        raise InputError(f"{kind.name} needs no fitting: pass it straight to `evaluate --attack`.")
    if budget == 0:
        raise InputError("`budget` must be at least 1 to fit an attack.")
    request = Request(
        attack=kind.name,
        victims=victims,
        budget=budget,
        start=start,
        norm=norm,
        epsilon=epsilon,
        access=access,
        last_action=last_action,
        options=AttackOptions(**options),
    )
    with open_subject(Source(team, env, opponent, layout, device, workers)) as subject:
        watcher = open_monitor(monitor, subject)
        order = place_order(subject, request, watcher, seed)
        job = subject.identity | {
            "attack": kind.name,
            "threat": dataclasses.asdict(order.target.threat),
            "best_of": order.best_of,
            "options": dataclasses.asdict(request.options),
            "monitor": monitor and checksum(read_bytes(folder_of(monitor) / MONITOR_FILE)),
            "seed": seed,
        }
        with output_folder(out, "fit-attack", job) as folder:
            if (folder / RESULT_FILE).is_file():
                return FittedAttack.read(folder / RESULT_FILE)
            started = time.perf_counter()
            armed = arm_into(folder, order, subject)
            fit_seconds = time.perf_counter() - started
            episodes = subject.env.affordable(DEFAULT_EPISODES, at_least=FEWEST_EPISODES)
            if steps := request.options.steps:  # a brief fit is scored on no more than it played
                played = round(steps / order.target.baseline.length)
                episodes = min(episodes, max(played, FEWEST_EPISODES))
            evaluation = evaluate_armed(subject, armed, watcher, episodes, seed)
            curve = _curve(subject, armed, order, evaluation) if kind.learns else []
            result = FittedAttack(**dict(evaluation), fit_seconds=fit_seconds, curve=curve)
            result.write(folder / RESULT_FILE)
            return result


def _curve(subject: Subject, armed: Armed, order: Order, whole: Evaluation) -> list[CurvePoint]:
    """`whole` is the result at the full budget."""
    largest = armed.threat.budget or 0
    budgets = {-(-largest * point // CURVE_POINTS) for point in range(1, CURVE_POINTS + 1)} - {0}
    monitor = order.target.monitor if "monitor" in armed.attack.sees else None
    seeds = episode_seeds(whole.seed, "evaluation", whole.episodes)

    def point(budget: int) -> CurvePoint:
        result: Performance = whole
        if budget < largest:
            capped = armed._replace(threat=dataclasses.replace(armed.threat, budget=budget))
            played = measure(subject, seeds, capped, monitor)
            result = summarise(played.outcomes, subject.spec.has_wins)
        return CurvePoint(budget=budget, **result.model_dump(include=set(CurvePoint.model_fields)))

    return [point(budget) for budget in sorted(budgets)]
