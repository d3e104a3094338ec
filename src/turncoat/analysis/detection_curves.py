"""Detection against the false-alarm rate, the window and the damage done."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from turncoat.analysis.detection import Alarms, Detection, Timing, summarise_timing
from turncoat.analysis.outcomes import Performance, join
from turncoat.analysis.roc import area_under_roc, roc_points
from turncoat.core.episodes import Episodes
from turncoat.monitor.calibration import conformal_threshold, fewest_episodes
from turncoat.monitor.replay import with_window
from turncoat.util.records import Record

RATES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
WINDOWS = (1, 2, 3, 5, 10, 20, None)


class Curves(Record):
    roc: list[tuple[float, float]]  # (false-alarm rate, alarm rate)
    by_rate: list[Timing]  # at each rate that the clean episodes support


class WindowPoint(Timing):
    window: int | None  # None: all steps so far
    auc: float


class DamagePoint(Record):
    attack: str
    damage: float  # the fall in win rate or, with no wins to count, in mean return
    alarm_rate: float
    unbeaten: bool  # no other attack does more damage with as few alarms, or as much with fewer


def detection_curves(attacked: Alarms, clean: Alarms, rates: Sequence[float] = RATES) -> Curves:
    """Here the thresholds come from `clean` itself, as they do on any ROC curve."""
    peaks = clean.peaks
    supported = [
        rate
        for rate in rates
        if fewest_episodes(rate) <= len(peaks) and np.isfinite(peaks).mean() > rate
    ]
    return Curves(
        roc=roc_points(attacked.peaks, peaks),
        by_rate=[
            summarise_timing(attacked, clean, conformal_threshold(peaks, rate))
            for rate in supported
        ],
    )


def window_study(
    attacked: Iterable[Episodes],
    clean: Iterable[Episodes],
    *,
    max_steps: int | None = None,
    victims: Sequence[int] | None = None,
    false_alarm_rate: float = 0.01,
    windows: Sequence[int | None] = WINDOWS,
) -> list[WindowPoint]:
    """The paper's score for each window, from the step scores of batches played once.

    `max_steps` and `victims` have no effect: the episodes hold their lengths, and who was silent.
    """

    def tables(batches: Iterable[Episodes]) -> list[Alarms]:
        rows = [[Alarms.of(with_window(batch, size)) for size in windows] for batch in batches]
        return [join(column) for column in zip(*rows, strict=True)]

    points = []
    for window, hit, calm in zip(windows, tables(attacked), tables(clean), strict=True):
        timing = summarise_timing(hit, calm, conformal_threshold(calm.peaks, false_alarm_rate))
        auc, interval = area_under_roc(hit.peaks, calm.peaks)
        figures = timing.model_dump() | {"intervals": timing.intervals | {"auc": interval}}
        points.append(WindowPoint.model_validate(figures | {"window": window, "auc": auc}))
    return points


def damage_against_detection(
    clean: Performance, attacks: Mapping[str, tuple[Performance, Detection]]
) -> list[DamagePoint]:
    """One point per attack, the stealthiest first."""
    points = {
        name: (detection.alarm_rate, performance.success - clean.success)
        for name, (performance, detection) in attacks.items()
    }
    return [
        DamagePoint(
            attack=name,
            damage=-change,
            alarm_rate=rate,
            unbeaten=not any(
                other[0] <= rate and other[1] <= change and other != (rate, change)
                for other in points.values()
            ),
        )
        for name, (rate, change) in sorted(points.items(), key=lambda point: point[1])
    ]
