"""The ROC curve of one score per episode, and the area under it."""

import math
from typing import Annotated

import numpy as np
from scipy.special import expit, logit, ndtri

from turncoat.analysis.intervals import UPPER_QUANTILE, Interval, rate_interval
from turncoat.core.arrays import Floats, Ints

MAX_POINTS = 200


def roc_points(
    attacked: Annotated[Floats, "attacked"], clean: Annotated[Floats, "clean"]
) -> list[tuple[float, float]]:
    """(False-alarm rate, alarm rate) from (0, 0) to (1, 1), densest at low false-alarm rates."""
    levels = np.unique(clean)[::-1]
    if len(levels) > MAX_POINTS // 2:
        levels = levels[
            np.unique(np.geomspace(1, len(levels), MAX_POINTS // 2).round()).astype(int) - 1
        ]
    corners = [
        (float(compare(clean, level).mean()), float(compare(attacked, level).mean()))
        for level in levels
        for compare in (np.greater, np.greater_equal)
    ]
    return list(dict.fromkeys([(0.0, 0.0), *corners, (1.0, 1.0)]))


def area_under_roc(
    attacked: Annotated[Floats | Ints, "attacked"], clean: Annotated[Floats | Ints, "clean"]
) -> tuple[float, Interval | None]:
    """The chance that an attacked episode outscores a clean one, with ties as half.

    The interval is DeLong's, on the logit scale.
    """
    beats, beaten = _share_below(attacked, clean), _share_below(clean, attacked)
    area = float(beats.mean())
    if min(len(attacked), len(clean)) < 2:
        return area, None
    if area in (0, 1):
        # No spread shows, but as many independent pairs as the smaller sample all went one way.
        return area, rate_interval(np.full(min(len(attacked), len(clean)), area == 1))
    error = math.sqrt(beats.var(ddof=1) / len(beats) + beaten.var(ddof=1) / len(beaten))
    margin = ndtri(UPPER_QUANTILE) * error / (area * (1 - area))
    return area, (float(expit(logit(area) - margin)), float(expit(logit(area) + margin)))


def _share_below(
    values: Annotated[Floats | Ints, "value"], others: Annotated[Floats | Ints, "other"]
) -> Annotated[Floats, "value"]:
    ordered = np.sort(others)
    below = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return below / (2 * len(others))
