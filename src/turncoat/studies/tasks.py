"""The kinds of job that only studies have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turncoat.analysis.detection_curves import detection_curves, window_study
from turncoat.analysis.evaluation import DEFAULT_EPISODES, Evaluation, evaluate_attack
from turncoat.analysis.measure import measure
from turncoat.analysis.outcomes import Performance, summarise
from turncoat.analysis.study_results import StudyCurves
from turncoat.attacks.config import BuiltAttack, ResolvedAttack
from turncoat.attacks.rules import plain_rule
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.jobs.context import JobContext
from turncoat.jobs.tasks import PackedAttack, monitor_of
from turncoat.rollout import play_batches

FEWEST_CONTROLS = 100  # for the window study's 1% of false alarms
CONTROL_EPISODES = 200
CONTROL_EFFORT = 0.25


class ControlledEvaluation(Evaluation):
    control: Performance | None  # see `analysis.study_results.Figures`


def evaluate(
    context: JobContext, packed: PackedAttack | None, score: object, episodes: int, control: bool
) -> ControlledEvaluation:
    subject, monitor = context.subject, monitor_of(context, score)
    resolved = packed.resolve(context, monitor) if packed else None
    built = resolved.build() if resolved else None
    evaluation = evaluate_attack(subject, built, monitor, episodes, context.seed)
    beside = _control(context, resolved, min(episodes, CONTROL_EPISODES)) if control else None
    return ControlledEvaluation(**dict(evaluation), control=beside)


def _control(context: JobContext, resolved: ResolvedAttack | None, episodes: int) -> Performance:
    subject, rule = context.subject, None
    if resolved is None:
        subject = replace(subject, team=RandomTeam())
    else:
        rival = replace(resolved.context, effort=CONTROL_EFFORT)
        rule = BuiltAttack("rule", plain_rule(rival), rival.threat)
    played = measure(subject, episode_seeds(context.seed, "evaluation", episodes), rule)
    return summarise(played.outcomes, subject.spec.has_wins)


def curves(
    context: JobContext,
    packed: PackedAttack,
    score: object,
    episodes: int,
    windows: tuple[int, ...],
) -> StudyCurves:
    """On the episodes that `evaluate` plays, so that the curves and its figures agree."""
    subject, monitor = context.subject, monitor_of(context, score)
    built = packed.resolve(context, monitor).build()
    controls = max(episodes, subject.env.affordable(DEFAULT_EPISODES, FEWEST_CONTROLS))
    attacked_seeds = episode_seeds(context.seed, "evaluation", episodes)
    clean_seeds = episode_seeds(context.seed, "clean control", controls)
    attacked = measure(subject, attacked_seeds, built, monitor).alarms
    clean = measure(subject, clean_seeds, None, monitor).alarms
    assert attacked is not None and clean is not None

    def batches(seeds: Any, **options: Any) -> Iterator[Episodes]:
        return play_batches(subject.env, subject.team, seeds, monitor=monitor, **options)

    by_window = []
    if windows:
        by_window = window_study(
            batches(attacked_seeds, attack=built.attack, threat=built.threat),
            batches(clean_seeds),
            max_steps=subject.spec.max_steps,
            victims=built.threat.victims,
            windows=[*windows, None],
        )
    return StudyCurves(**dict(detection_curves(attacked, clean)), by_window=by_window)
