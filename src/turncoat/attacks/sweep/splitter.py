"""Grows a short list of conditions greedily, as rule learners such as FOIL do."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.sweep.replays import COLUMNS
from turncoat.attacks.sweep.tactic import Condition, Variable
from turncoat.core.arrays import Bools, Floats, Ints

MOST_CONDITIONS = 4
LEAST_GAIN = 1.04  # what a condition must multiply a score by


class Bias(NamedTuple):
    """What one fit prefers. Few replays fit many tactics, so several fits are tried in play."""

    sees_intended: bool = False
    sees_step: bool = True
    varies_action: bool = True
    caution: float = 2  # the power of precision against coverage
    noise: float = 0  # in the choice among conditions


class Splitter:
    """Finds the conditions that best gather the deadly ones among some situations."""

    def __init__(
        self,
        situations: Annotated[Floats, "example column"],
        variables: Sequence[Variable],
        bias: Bias,
        rng: np.random.Generator,
    ) -> None:
        hidden = {"intended": not bias.sees_intended, "step": not bias.sees_step}
        usable = np.ptp(situations, axis=0) > 0
        usable[: len(COLUMNS)] &= [not hidden.get(str(name)) for name in COLUMNS]
        self._variables = [variables[column] for column in np.flatnonzero(usable).tolist()]
        self._values = situations[:, usable]
        self._order = self._values.argsort(axis=0, kind="stable")
        self._sorted = np.take_along_axis(self._values, self._order, axis=0)
        self._caution = bias.caution
        # A flag is likelier to be the cause than a threshold that happens to fit.
        kinds = 1 + (np.diff(self._sorted, axis=0) > 0).sum(axis=0)
        is_named = np.array([isinstance(each, str) for each in self._variables], bool)
        self._is_countable = is_named | (kinds <= min(12, max(2, len(situations) / 3)))
        self._favour = np.select([is_named, kinds == 2], [1, 0.995], 0.97)
        self._favour *= 1 - bias.noise * rng.random(len(kinds))

    def grow(
        self,
        deadliness: Annotated[Floats, "example"],
        among: Annotated[Bools, "example"],
        most: int = MOST_CONDITIONS,
    ) -> tuple[tuple[Condition, ...], Annotated[Bools, "example"], float]:
        """The conditions, the examples that meet them, and their score."""
        conditions: list[Condition] = []
        score = float(self._score(deadliness[among].sum(), among.sum()))
        while self._variables and len(conditions) < most:
            column, condition = self._best_condition(deadliness, among)
            fewer = among & condition.holds(self._values[:, column])
            better = float(self._score(deadliness[fewer].sum(), fewer.sum()))
            if better <= max(LEAST_GAIN * score, 0):
                break
            conditions.append(condition)
            among, score = fewer, better
        return tuple(conditions), among, score

    def _score(self, deadly: Floats, count: Ints) -> Floats:
        return deadly * (np.maximum(deadly, 0) / (count + 0.5)) ** self._caution

    def _best_condition(self, deadliness: Floats, among: Bools) -> tuple[int, Condition]:
        count, columns = int(among.sum()), len(self._variables)
        inside = among[self._order].T
        values = self._sorted.T[inside].reshape(columns, count)
        below = deadliness[self._order].T[inside].reshape(columns, count).cumsum(axis=1)
        below = np.pad(below, ((0, 0), (1, 0)))
        ends_run = np.diff(values, axis=1, append=np.inf) > 0
        sizes = np.arange(1, count + 1)
        starts = np.maximum.accumulate(np.where(np.roll(ends_run, 1, axis=1), sizes - 1, 0), axis=1)
        in_run = below[:, 1:] - np.take_along_axis(below, starts, axis=1)
        is_countable = self._is_countable[:, None]
        is_ordered = np.array([each not in ("agent", "intended") for each in self._variables])
        can_cut = ends_run & (sizes < count) & is_ordered[:, None]
        scores = np.stack(
            [
                self._score(in_run, sizes - starts) * (ends_run & is_countable),
                self._score(below[:, 1:], sizes) * can_cut,
                self._score(below[:, -1:] - below[:, 1:], count - sizes) * can_cut,
            ]
        )
        best = (scores * self._favour[:, None]).argmax()
        kind, column, place = map(int, np.unravel_index(best, scores.shape))
        variable, value = self._variables[column], float(values[column, place])
        if kind == 0:
            return column, Condition(of=variable, low=value, high=value)
        cut = _round_between(value, float(values[column, min(place + 1, count - 1)]))
        return column, Condition(of=variable, **{"high" if kind == 1 else "low": cut})


def _round_between(low: float, high: float) -> float:
    """A number near the middle with few digits, for people to read."""
    middle = (low + high) / 2
    short = (float(f"{middle:.{digits}g}") for digits in range(1, 10))
    return next((each for each in short if abs(each - middle) <= (high - low) / 4), middle)
