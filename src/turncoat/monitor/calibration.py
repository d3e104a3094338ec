"""Split-conformal thresholds on the false-alarm rate per episode."""

import math
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.util.errors import InputError

# Teams that repeat an episode exactly tie with the threshold, and rounding must not break the tie.
MARGIN = 1e-3
ROUNDING = 1e-9


def fewest_episodes(rate: float) -> int:
    if not 0 < rate < 1:
        raise InputError(
            f"`false_alarm_rate` must lie between 0 and 1, such as 0.05 for 5%, not {rate}."
        )
    return math.ceil(min(1 / rate, 1e18) - 1 - ROUNDING)


def require_support(rate: float, episodes: int) -> None:
    if episodes < (needed := max(fewest_episodes(rate), 1)):
        raise InputError(
            f"A false-alarm rate of {rate:g} needs at least {needed:,} calibration episodes, and "
            f"there are {episodes:,}. Give more episodes, or ask for a higher rate."
        )


def conformal_threshold(peaks: Annotated[Floats, "episode"], rate: float) -> float:
    """A fresh clean episode's peak exceeds this with probability at most `rate`.

    Among n + 1 exchangeable peaks the fresh one is in the top k with probability k / (n + 1).
    """
    require_support(rate, len(peaks))
    rank = min(math.floor((len(peaks) + 1) * rate + ROUNDING), len(peaks))
    peak = float(np.sort(peaks)[-rank])
    if not math.isfinite(peak):
        raise InputError(
            "In nearly all clean episodes no watched agent was seen by a teammate, so there is "
            "nothing to calibrate. Watch more agents, without `in_sight_only` or `pooled`."
        )
    # Rounded to single precision, so that it compares alike with scores of any precision.
    return float(np.float32(peak + MARGIN * (1 + abs(peak))))
