"""Fits the attackers that learn, and tries them.

Where all episodes start alike, a learner seldom improves on the best script. There it gets a short
pilot fit first, and the full one only if looking at the game turns out to pay.
"""

from typing import NamedTuple

from turncoat.audits.budgets import attempt, budgets_up_to, fill_gap
from turncoat.audits.curves import Curve
from turncoat.audits.suite import SuiteEntry
from turncoat.audits.trials import Trial, Trials
from turncoat.jobs.keys import Job
from turncoat.jobs.runner import SOON

PROMISING_LEAD = 0.05  # over the searches, as a share of what the team has to lose


class Fit(NamedTuple):
    entry: SuiteEntry
    top: int  # the largest budget that it is for
    effort: float
    guide: Job | None  # that it starts from, before the entry's usual ones
    job: Job | None


def start_fit(
    trials: Trials,
    entry: SuiteEntry,
    top: int,
    effort: float,
    guide: Job | None = None,
    urgency: int = SOON,
) -> Fit:
    job = trials.fit(entry, top, trials.victims, guide, effort, urgency=urgency)
    return Fit(entry, top, effort, guide, job)


def try_fit(curve: Curve, fit: Fit, least: int) -> None:
    """At each budget from `least` to its top."""
    trials, entry = curve.trials, fit.entry
    budgets = [budget for budget in budgets_up_to(trials, fit.top) if budget >= least]
    tried = [attempt(trials, entry, budget, fit.job) for budget in budgets]
    if fit.effort < 1 and any(_shows_promise(curve, trial) for trial in tried):
        try_fit(curve, start_fit(trials, entry, fit.top, 1.0, fit.guide), least)
    fill_gap(trials, entry, curve)


def _shows_promise(curve: Curve, pilot: Trial) -> bool:
    """Whether it, or a plain rule, beats the searches where the team still holds against those."""
    curve.select(pilot.budget)
    rivals = [one for one in filter(curve.admits, curve.trials.all) if one.budget <= pilot.budget]
    searches = [one for one in rivals if one.phase == "search"]
    rules = [one for one in rivals if one.phase == "rule" and not (one.hides or pilot.hides)]
    searched, found = (
        min(map(curve.standing, some), default=1) for some in (searches, [pilot, *rules])
    )
    return searched - found >= PROMISING_LEAD and not any(map(curve.seems_broken, searches))
