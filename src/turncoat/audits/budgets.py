"""Which budgets are worth trying for an attack, and the ways of going through them."""

import math
from collections.abc import Sequence

from turncoat.audits.curves import Curve
from turncoat.audits.suite import SCORES, SENSORS, AccessLevel, SuiteEntry
from turncoat.audits.trials import REPORTED, SELECTION, Trial, Trials
from turncoat.jobs.keys import Job


def attempt(trials: Trials, entry: SuiteEntry, budget: int, stored: Job | None = None) -> Trial:
    """The entry's trial at this budget. It is begun if there is none, or if `stored` is given."""
    earlier = trials.of(entry.name)
    if stored is None:
        if known := [one for one in earlier if one.budget == budget]:
            return known[-1]
        fits_once = entry.phase == "fit" and earlier
        stored = earlier[-1].stored if fits_once else trials.fit(entry, budget, trials.victims)
    trial = trials.start(entry, budget, trials.victims, stored)
    trials.extend(trial, REPORTED, trials.first(trial))
    return trial


def is_open(trials: Trials, level: AccessLevel, budget: int) -> bool:
    """Whether the team may still hold with fewer hits than this, at this level of access."""
    curve = Curve.of_level(trials, level)
    below = [curve.select(fewer) for fewer in curve.by_budget() if fewer < budget]
    margins = (trials.margin(trial, SELECTION) for trial in below)
    return not any(margin.is_broken and margin.is_clear for margin in margins)


def top_budget(trials: Trials, level: AccessLevel) -> int:
    """The largest worth trying: the first with which the level clearly breaks the team."""
    level = SCORES if level == SENSORS else level
    tried = sorted({*trials.preset.budgets, *(trial.budget for trial in trials.all)})
    return [budget for budget in tried if is_open(trials, level, budget)][-1]


def budgets_up_to(trials: Trials, top: int) -> list[int]:
    if trials.is_costly:
        return [top]
    return sorted({top, *(budget for budget in trials.preset.budgets if budget < top)})


def fill_gap(trials: Trials, entry: SuiteEntry, curve: Curve | None = None) -> None:
    """An attack that breaks the team is tried with one hit fewer, while that could count."""
    curve = curve or Curve.of_level(trials, entry.level)
    while broken := [one.budget for one in trials.of(entry.name) if curve.seems_broken(one)]:
        fewer = min(broken) - 1
        is_new = all(one.budget != fewer for one in trials.of(entry.name))
        if not (is_new and 0 < fewer < (curve.estimate() or math.inf)):
            return
        attempt(trials, entry, fewer)


def bisect(
    curve: Curve, entry: SuiteEntry, holds: int, probes: Sequence[int], is_likely: bool = False
) -> None:
    """Try the probes in turn until one breaks the team, and then halve the gap below it.

    Where that probe `is_likely` to be the count, one hit fewer is tried first.
    """

    def breaks(budget: int) -> bool:
        trial = attempt(curve.trials, entry, budget)
        if trial.is_dear and curve.select(budget) is trial:
            curve.measure(trial)
        while curve.separate(trial, ()):
            pass
        return curve.seems_broken(trial)

    for broken in sorted(set(probes)):
        if breaks(broken):
            while broken - holds > 1:
                middle, is_likely = broken - 1 if is_likely else (holds + broken + 1) // 2, False
                holds, broken = (holds, middle) if breaks(middle) else (middle, broken)
            return
        holds = broken


def confirm(curve: Curve) -> None:
    """Settle the curve, and go on where reported episodes do not bear out a seeming break."""
    curve.settle()
    while (doubtful := _unconfirmed(curve)) and doubtful.entry:
        attempt(curve.trials, doubtful.entry, doubtful.budget + 1)
        curve.settle()


def _unconfirmed(curve: Curve) -> Trial | None:
    trials = curve.trials
    for budget, trial in curve.chosen().items():
        if curve.is_broken(trial) or budget >= trials.preset.budgets[-1]:
            return None
        went_on = any(one.budget == budget + 1 for one in trials.of(trial.name))
        if curve.seems_broken(trial) and not (went_on or _is_spared(curve, trial)):
            return trial
    return None


def _is_spared(curve: Curve, trial: Trial) -> bool:
    """Whether it is dear, and another attack already breaks the team with one hit more."""
    following = curve.chosen().get(trial.budget + 1)
    return trial.is_dear and following is not None and curve.is_broken(following)
