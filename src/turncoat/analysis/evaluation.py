"""A team's figures on fresh episodes, clean or under attack, with or without a monitor."""

from pathlib import Path
from typing import Any

from turncoat.analysis.detection import summarise_alarms, summarise_detection
from turncoat.analysis.measure import Measurement, measure
from turncoat.analysis.outcomes import Performance, summarise
from turncoat.attacks.config import BuiltAttack
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Access, Threat
from turncoat.monitor import load_monitor
from turncoat.monitor.fitting import calibrated_for
from turncoat.rollout import typical_length
from turncoat.store.subject import Subject
from turncoat.util.errors import InputError
from turncoat.util.progress import progress, tell

DEFAULT_EPISODES = 1000
DEFAULT_AGENT_STEPS = 25_000_000  # over all episodes of a default evaluation
FEWEST_EPISODES, PILOT_EPISODES = 30, 4


class Evaluation(Performance):
    """The fields on an attack or a monitor are None without one."""

    team: str
    env: str
    env_version: str
    seed: int
    seconds: float  # of playing these episodes, without loading, tuning or fitting

    attack: str | None = None
    attack_settings: dict[str, Any] | None = None
    sees: tuple[Access, ...] | None = None
    threat: Threat | None = None

    alarm_rate: float | None = None
    response: str | None = None

    # With both: see `analysis.detection.Detection`.
    threshold: float | None = None
    false_alarm_rate: float | None = None
    auc: float | None = None
    length_auc: float | None = None
    time_to_detect: float | None = None
    struck_episodes: int | None = None
    detection_rate: float | None = None
    delay: float | None = None
    named_right: float | None = None
    step_named_right: float | None = None
    expectedly_undetectable: bool | None = None


def open_monitor(folder: str | Path | None, subject: Subject, score: Any = None) -> Monitor | None:
    """A stored monitor, with a threshold that holds for this team. The folder is not changed."""
    if folder is None:
        if score is not None:
            raise InputError("`score` belongs to a monitor: name one with `monitor`.")
        return None
    stored = load_monitor(Path(folder), subject.spec, subject.source.device, score)
    monitor = calibrated_for(stored, subject)
    if monitor is not stored:
        tell(
            f"Note: {folder} was fitted to another team or simulator, so it was calibrated again "
            f"for this one, from a threshold of {stored.threshold:.4g} to {monitor.threshold:.4g}. "
            "A monitor fitted to this team may catch more."
        )
    return monitor


def default_episodes(subject: Subject, at_least: int = 100) -> int:
    """Fewer in a slow environment, and where episodes prove to be very long."""
    env, spec = subject.env, subject.spec
    count = env.affordable(DEFAULT_EPISODES, at_least)
    if count * spec.max_steps * spec.n_agents <= DEFAULT_AGENT_STEPS:
        return count
    with progress("Measuring the episodes' length", PILOT_EPISODES):
        length = typical_length(env, subject.team, episode_seeds(0, "probe", PILOT_EPISODES))
    return min(count, max(FEWEST_EPISODES, int(DEFAULT_AGENT_STEPS / length / spec.n_agents)))


def evaluate_attack(
    subject: Subject,
    built: BuiltAttack | None,
    monitor: Monitor | None,
    episodes: int | None,
    seed: int,
) -> Evaluation:
    seeds = episode_seeds(seed, "evaluation", episodes or default_episodes(subject))
    played, spec = measure(subject, seeds, built, monitor), subject.spec
    max_hits = spec.max_steps * len(built.threat.victims_in(spec)) if built else 0
    if built and built.threat.budget is not None:
        max_hits = min(max_hits, built.threat.budget)
    fields = summarise(played.outcomes, spec.has_wins, spec.max_steps, max_hits).model_dump()
    if built:
        fields |= {
            "attack": built.name,
            "attack_settings": dict(built.attack.settings),
            "sees": built.attack.sees,
            "threat": built.threat,
        }
    if monitor:
        detection = _detection(subject, played, monitor, seed)
        fields |= detection | {"intervals": fields["intervals"] | detection["intervals"]}
    return Evaluation(
        team=subject.name,
        env=subject.spec.name,
        env_version=subject.spec.version,
        seed=seed,
        seconds=played.seconds,
        response=subject.team.defence.name if subject.team.defence else None,
        **fields,
    )


def _detection(
    subject: Subject, played: Measurement, monitor: Monitor, seed: int
) -> dict[str, Any]:
    assert played.alarms is not None
    if played.exposure is None:
        return summarise_alarms(played.alarms, monitor.threshold).model_dump()
    count = len(played.outcomes.seeds)
    controls = max(count, default_episodes(subject, at_least=8))
    clean = measure(subject, episode_seeds(seed, "clean control", controls), None, monitor)
    assert clean.alarms is not None
    stealthy = played.exposure.expectedly_undetectable(monitor.threshold, count)
    detection = summarise_detection(played.alarms, clean.alarms, monitor.threshold)
    return detection.model_dump() | {"expectedly_undetectable": stealthy}
