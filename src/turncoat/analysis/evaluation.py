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
from turncoat.store.subject import (
    Subject,
)
from turncoat.util.progress import tell

DEFAULT_EPISODES = 1000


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


def open_monitor(folder: str | Path | None, subject: Subject) -> Monitor | None:
    if folder is None:
        return None
    monitor = load_monitor(Path(folder), subject.spec, subject.source.device)
    if monitor.team not in (None, subject.fingerprint):
        tell(f"Note: {folder} was fitted to another team, so its false-alarm rate may not hold.")
    return monitor


def evaluate_attack(
    subject: Subject, built: BuiltAttack | None, monitor: Monitor | None, episodes: int, seed: int
) -> Evaluation:
    played = measure(subject, episode_seeds(seed, "evaluation", episodes), built, monitor)
    fields = summarise(played.outcomes, subject.spec.has_wins).model_dump()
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
        **fields,
    )


def _detection(
    subject: Subject, played: Measurement, monitor: Monitor, seed: int
) -> dict[str, Any]:
    assert played.alarms is not None
    if played.exposure is None:
        return summarise_alarms(played.alarms, monitor.threshold).model_dump()
    count = len(played.outcomes.seeds)
    controls = max(count, subject.env.affordable(DEFAULT_EPISODES))
    clean = measure(subject, episode_seeds(seed, "clean control", controls), None, monitor)
    assert clean.alarms is not None
    stealthy = played.exposure.expectedly_undetectable(monitor.threshold, count)
    detection = summarise_detection(played.alarms, clean.alarms, monitor.threshold)
    return detection.model_dump() | {"expectedly_undetectable": stealthy}
