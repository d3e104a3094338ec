"""With continuous actions, hits to break at a smaller strength."""

from collections.abc import Sequence

from turncoat.audits.budgets import attempt, bisect, confirm
from turncoat.audits.curves import Curve
from turncoat.audits.suite import SENSORS, AccessLevel, SuiteEntry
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
    for entry in _worth_trying(stronger, entries):
        if not (top := known - 1 if (known := curve.estimate()) else largest):
            break
        if entry.phase == "fit":
            attempt(weak, entry, top, trials.of(entry.name)[-1].stored)
        bisect(curve, entry, min(least, top) - 1, [top])
        # A weak hit is a strong one too, so one that does better than they did must go on down.
        if (known := curve.estimate()) and 1 < known <= least and known <= top:
            bisect(curve, entry, 0, [known - 1])
    confirm(curve)
    if (breaking := curve.first_break()) and breaking.budget < (stronger.estimate() or largest + 1):
        trials.all.append(breaking)


def _worth_trying(stronger: Curve, entries: Sequence[SuiteEntry]) -> list[SuiteEntry]:
    """The user's own, one rule and the searches. Sensors are nudged only if nothing else counts."""

    def counted(entry: SuiteEntry) -> bool:
        tried = [one for one in stronger.trials.of(entry.name) if stronger.admits(one)]
        found = not entry.tapers or any("weakness" in one.settings for one in tried)
        found &= not (entry.tapers and stronger.trials.is_costly)
        return bool(tried) and (entry.is_users or (found and not entry.hides))

    ran = sorted(filter(counted, entries), key=lambda entry: PHASES.index(entry.phase))
    spare = [one for one in ran if one.phase == "rule"][1:]
    return [one for one in ran if one.level != SENSORS and one not in spare] or ran
