"""95% confidence intervals over independent episodes."""

import math
from typing import Annotated

import numpy as np
from scipy.special import ndtri, stdtrit

from turncoat.core.arrays import Bools, Floats, Ints

Interval = tuple[float, float]
UPPER_QUANTILE = 0.975
ENOUGH_FOR_RANGE = 6  # the range of this many values holds their median 97% of the time


def rate_interval(happened: Annotated[Bools, "episode"]) -> Interval:
    """Wilson's score interval, which stays honest near 0 and 1."""
    count, rate, z = len(happened), float(happened.mean()), float(ndtri(UPPER_QUANTILE))
    centre = rate + z**2 / (2 * count)
    margin = z * math.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    scale = 1 + z**2 / count
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return (low if rate > 0 else 0.0), (high if rate < 1 else 1.0)


def half_width(values: Annotated[Floats | Ints, "episode"]) -> float:
    """Of Student's t interval for their mean."""
    if len(values) < 2:
        return math.inf
    return half_width_for(float(np.std(values, ddof=1, dtype=np.float64)), len(values))


def half_width_for(deviation: float, count: int) -> float:
    return float(stdtrit(max(count - 1, 1), UPPER_QUANTILE) * (deviation / math.sqrt(count)))


def mean_interval(
    values: Annotated[Floats | Ints, "episode"], possible: Interval = (-math.inf, math.inf)
) -> Interval | None:
    """Student's t interval, cut off where it passes what is possible. One value gives none.

    It passes the range of more than a few values only when they crowd against a limit, such as a
    budget or the highest return. That limit need not be known: the interval stops at their range.
    """
    if len(values) < 2:
        return None
    mean, margin = np.mean(values, dtype=np.float64), half_width(values)
    if len(values) >= ENOUGH_FOR_RANGE:
        possible = min(values.min(), mean), max(values.max(), mean)
    low, high = np.clip([mean - margin, mean + margin], *possible).tolist()
    return low, high
