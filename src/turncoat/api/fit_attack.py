"""Fit or tune an attack against a team, and store it."""

import dataclasses
import time

from turncoat.analysis.evaluation import Evaluation, default_episodes, evaluate_attack, open_monitor
from turncoat.analysis.measure import measure
from turncoat.analysis.outcomes import Performance, summarise
from turncoat.api.options import FitAttackOptions, takes
from turncoat.attacks.config import BuiltAttack, resolve_attack
from turncoat.core.monitor import Monitor
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.defence.config import defended
from turncoat.monitor.storage import MONITOR_FILE, folder_of
from turncoat.store.output import output_folder
from turncoat.store.subject import Subject, open_subject
from turncoat.store.weights import checksum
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


@takes(FitAttackOptions)
def fit_attack(options: FitAttackOptions) -> FittedAttack:
    """Store an attack in `out`, for `evaluate(attack=out)`. The options are `evaluate`'s."""
    if options.budget == 0:
        raise InputError("`budget` must be at least 1 to fit an attack.")
    with open_subject(Source.within(options)) as bare:
        identity = bare.identity  # before the team plays
        monitor = open_monitor(options.monitor, bare, options.score)
        subject = defended(bare, monitor, options.respond)
        resolved = resolve_attack(subject, options, monitor, options.seed)
        kind, context = resolved.kind, resolved.context
        if kind.save is None:
            raise InputError(f"{kind.name} needs no fitting: pass it straight to `evaluate`.")
        context.require(*kind.needs)
        claim = identity | subject.identity | resolved.identity | {"seed": options.seed}
        claim["monitor"] = monitor and checksum(
            read_bytes(folder_of(str(options.monitor)) / MONITOR_FILE)
        )
        with output_folder(options.out, "fit-attack", claim) as folder:
            if (folder / RESULT_FILE).is_file():
                return FittedAttack.read(folder / RESULT_FILE)
            started = time.perf_counter()
            built = resolved.build_into(folder, subject)
            fit_seconds = time.perf_counter() - started
            episodes = default_episodes(subject)
            if options.steps:  # a brief fit is scored on no more than it played
                played = round(options.steps / context.baseline.length)
                episodes = min(episodes, max(played, FEWEST_EPISODES))
            evaluation = evaluate_attack(subject, built, monitor, episodes, options.seed)
            curve = _curve(subject, built, monitor, evaluation) if kind.spans_budgets else []
            result = FittedAttack(**dict(evaluation), fit_seconds=fit_seconds, curve=curve)
            result.write(folder / RESULT_FILE)
            return result


def _curve(
    subject: Subject, built: BuiltAttack, monitor: Monitor | None, whole: Evaluation
) -> list[CurvePoint]:
    """`whole` is the result at the full budget."""
    largest = built.threat.budget or 0
    budgets = {-(-largest * point // CURVE_POINTS) for point in range(1, CURVE_POINTS + 1)} - {0}
    monitor = monitor if "monitor" in built.attack.sees else None
    seeds = episode_seeds(whole.seed, "evaluation", whole.episodes)

    def point(budget: int) -> CurvePoint:
        result: Performance = whole
        if budget < largest:
            capped = built._replace(threat=dataclasses.replace(built.threat, budget=budget))
            played = measure(subject, seeds, capped, monitor)
            result = summarise(played.outcomes, subject.spec.has_wins)
        return CurvePoint(budget=budget, **result.model_dump(include=set(CurvePoint.model_fields)))

    return [point(budget) for budget in sorted(budgets)]
