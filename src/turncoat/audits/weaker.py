"""With continuous actions, hits to break at a smaller strength."""

from collections.abc import Sequence

from turncoat.audits.budgets import attempt, bisect, confirm
from turncoat.audits.curves import Curve
from turncoat.audits.suite import AccessLevel, SuiteEntry
from turncoat.audits.trials import Trials

WEAKER_SHARE = 0.25  # of the audit's own strength
PHASES = ("rule", "search", "own", "fit", "plan")  # the cheapest first


def weaker_curve(trials: Trials, access: AccessLevel) -> Curve:
    weak = trials.at_strength(WEAKER_SHARE * trials.strength)
    return Curve(weak, lambda trial: access.counts(trial.level))


def search_weaker(curve: Curve, stronger: Curve, entries: Sequence[SuiteEntry]) -> None:
    """Each attack that may count starts from what it found at the larger strength."""
    weak, trials = curve.trials, stronger.trials
    largest = trials.preset.budgets[-1]
    least = stronger.estimate() or largest
    for entry in sorted(entries, key=lambda entry: PHASES.index(entry.phase)):
        earlier = [one for one in trials.of(entry.name) if stronger.admits(one)]
        found = any("weakness" in one.settings for one in earlier)
        top = known - 1 if (known := curve.estimate()) else largest
        if not top or not earlier or (entry.hides and not entry.is_users) or entry.tapers > found:
            continue
        if entry.phase == "fit":
            attempt(weak, entry, top, earlier[-1].stored)
        bisect(curve, entry, min(least, top) - 1, [top])
        # A weak hit is a strong one too, so one that does better than they did must go on down.
        if (known := curve.estimate()) and 1 < known <= least and known <= top:
            bisect(curve, entry, 0, [known - 1])
    confirm(curve)
    if (breaking := curve.first_break()) and breaking.budget < (stronger.estimate() or largest + 1):
        trials.all.append(breaking)
