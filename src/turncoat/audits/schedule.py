"""The order of an audit's work. Each phase starts from what the earlier ones found."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from turncoat.analysis.criterion import Difference
from turncoat.analysis.numbers import counted
from turncoat.audits.curves import Curve
from turncoat.audits.ranking import attack_each_agent
from turncoat.audits.suite import (
    FALSE_ALARM_RATE,
    LEVELS,
    OBSERVATION,
    SCORES,
    SENSORS,
    SIMULATOR,
    AccessLevel,
    SuiteEntry,
)
from turncoat.audits.tasks import demonstrate
from turncoat.audits.trials import FEWEST_EPISODES, REPORTED, SELECTION, Sizes, Trial, Trials
from turncoat.core.env import SLOW_STEPS_PER_EPISODE
from turncoat.jobs import tasks
from turncoat.jobs.keys import Job
from turncoat.jobs.runner import LATER
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.storage import MONITOR_FILE, MonitorCard
from turncoat.util.errors import UnsupportedError
from turncoat.util.progress import tell

MONITOR_EFFORT = 0.5
# A team that seldom wins, or whose returns are noisy, gets up to this many times the episodes.
MOST_EPISODES, MOST_PLANNED_EPISODES = 16, 4


class Schedule:
    def __init__(
        self,
        trials: Trials,
        entries: Sequence[SuiteEntry],
        skipped: dict[str, str],
        access: AccessLevel,
    ) -> None:
        self.trials, self.entries, self.skipped = trials, list(entries), skipped
        self.budgets = trials.preset.budgets
        self.beats_random = self.has_hidden = False
        self.access = access
        self.monitor_card: MonitorCard | None = None
        self._provisional: int | None = None

    def begin(self) -> None:
        """The least that a verdict needs: the clean team, a random one, and one attack."""
        trials, env = self.trials, self.trials.subject.env
        clean, floor = trials.clean, trials.random_team
        if not env.is_fast:
            trials.extend(clean, REPORTED, min(2 * FEWEST_EPISODES, trials.sizes.usual))
            share = SLOW_STEPS_PER_EPISODE / clean.played(REPORTED).outcomes.lengths.mean()
            usual = max(clean.count(REPORTED), round(min(share, 1) * trials.sizes.usual))
            trials.sizes = Sizes(usual, min(trials.sizes.planned, 2 * FEWEST_EPISODES))
        for times in 2 ** np.arange(math.log2(MOST_EPISODES) + 1):
            trials.extend(clean, REPORTED, int(times) * trials.sizes.usual)
            lead = Difference.of(*(trials.values(one, REPORTED) for one in (clean, floor)))
            if lead.mean and lead.is_clear:
                break
        self.beats_random = lead.is_positive
        if self.beats_random:
            leads = trials.criterion.leads(
                *(one.played(REPORTED).outcomes for one in (clean, floor))
            )
            times = int(np.clip(leads.var() / leads.mean() ** 2, 1, MOST_EPISODES))
            usual, planned = trials.sizes
            trials.sizes = Sizes(usual * times, planned * min(times, MOST_PLANNED_EPISODES))
        self._try(self._first_rule, self.budgets[0]).played(REPORTED)

    def run(self) -> Iterator[str]:
        """Yields the name of each phase as it starts."""
        trials = self.trials
        monitor = self._start_monitor()
        yield "trying a plain rule"
        for budget in self.budgets:
            if self._whole.seems_broken(self._try(self._first_rule, budget)):
                break
        self._show_progress()
        yield "searching"
        self._search()
        yield "fitting the monitor and the attackers"
        fitted = self._start_fits(hides=False)
        self._watch(monitor)
        self._cover(fitted)
        yield "planning"
        self._plan()
        yield "ranking the agents"
        self._settle()
        if self.access != SENSORS:
            attack_each_agent(trials, self.entries, self.ranking_budget)
        if trials.monitor:
            yield "hiding from the monitor"
            self._hide()
        yield "measuring"
        self._settle()

    @property
    def levels(self) -> list[AccessLevel]:
        """Those that an attack of their own has been tried for."""
        tried = {
            trial.entry.level
            for trial in self.trials.all
            if trial.entry and not trial.entry.is_users
        }
        tried |= {trial.level for trial in self.trials.all}
        levels = [level for level in LEVELS if level in tried]
        return [level for level in levels if self.access.counts(level)] or levels

    @property
    def breaking(self) -> Trial | None:
        """The attack that breaks the team with fewest hits, and of those with least access."""
        breaks = (Curve.of_level(self.trials, level).first_break() for level in self.levels)
        return min(filter(None, breaks), key=lambda trial: trial.budget, default=None)

    @property
    def ranking_budget(self) -> int:
        return self.breaking.budget if self.breaking else max(one.budget for one in self.trials.all)

    @property
    def _whole(self) -> Curve:
        return Curve(self.trials, lambda trial: self.access.counts(trial.level))

    @property
    def _first_rule(self) -> SuiteEntry:
        return self._phase("rule")[0]

    def _phase(self, phase: str, hides: bool = False) -> list[SuiteEntry]:
        chosen = (one for one in self.entries if one.phase == phase)
        return [one for one in chosen if one.hides == hides and not one.is_users]

    def _try(self, entry: SuiteEntry, budget: int, stored: Job | None = None) -> Trial:
        """The entry's trial at this budget, begun if it is new."""
        trials, earlier = self.trials, self.trials.of(entry.name)
        if known := [one for one in earlier if one.budget == budget and not stored]:
            return known[-1]
        if entry.phase == "fit" and earlier and not stored:
            stored = earlier[-1].stored
        trial = trials.start(entry, budget, trials.victims, stored or self._fit(entry, budget))
        trials.extend(trial, REPORTED, trials.first(trial))
        return trial

    def _fit(self, entry: SuiteEntry, budget: int) -> Job | None:
        return self.trials.fit(entry, budget, self.trials.victims)

    def _search(self) -> None:
        """Climb the budgets, each search starting from the last, until each level has a break."""
        for budget in self.budgets:
            due = [entry for entry in self._phase("search") if self._is_open(entry.level, budget)]
            fits = {entry: self._fit(entry, budget) for entry in due if not entry.follows}
            for entry, job in fits.items():
                self._try(entry, budget, job)
            for entry in fits:
                with self._unless_unsupported(entry):
                    pass
            for entry in self._phase("search"):
                if entry.follows and self._is_open(entry.level, budget) and self._has_lead(entry):
                    self._try(entry, budget)
            self._show_progress()
        self._fill_gaps(self._phase("search"))

    def _is_open(self, level: AccessLevel, budget: int) -> bool:
        """Whether the team may still hold with fewer hits than this, at this level of access."""
        curve = Curve.of_level(self.trials, level)
        below = [curve.race(fewer) for fewer in curve.by_budget() if fewer < budget]
        margins = (self.trials.margin(trial, SELECTION) for trial in below)
        return not any(margin.is_broken and margin.is_clear for margin in margins)

    def _has_lead(self, entry: SuiteEntry) -> bool:
        return not entry.follows or any(
            "weakness" in trial.played(SELECTION).card.settings and trial.level != entry.level
            for trial in self.trials.of(entry.follows)
        )

    def _top(self, entry: SuiteEntry, level: AccessLevel | None = None) -> int:
        """The largest budget worth trying: the first with which its level is clearly broken."""
        level = level or (SCORES if entry.level == SENSORS else entry.level)
        tried = sorted({*self.budgets, *(trial.budget for trial in self.trials.all)})
        return [budget for budget in tried if self._is_open(level, budget)][-1]

    def _start_fits(self, hides: bool) -> dict[SuiteEntry, tuple[int, Job | None]]:
        """An attacker learns nothing from budgets with which it cannot fail."""
        tops = {entry: self._top(entry) for entry in self._phase("fit", hides)}
        if hides:  # that takes more hits
            tops = {entry: min(2 * top, self.budgets[-1]) for entry, top in tops.items()}
        return {entry: (top, self._fit(entry, top)) for entry, top in tops.items()}

    def _cover(self, fitted: dict[SuiteEntry, tuple[int, Job | None]]) -> None:
        """Try the rules, the fitted attackers and the user's own at each budget up to the break."""
        tops = {entry: self._top(entry) for entry in self._phase("rule")}
        tops |= {entry: self._top(entry, OBSERVATION) for entry in self.entries if entry.is_users}
        for entry, top in tops.items():
            for budget in reversed(self._up_to(top)):  # one fit for the largest may serve them all
                self._try(entry, budget)
        self._try_fitted(fitted, 1)
        self._fill_gaps([*tops, *(entry for entry in fitted if entry in self.entries)])
        self._show_progress()

    def _try_fitted(self, fitted: dict[SuiteEntry, tuple[int, Job | None]], least: int) -> None:
        for entry, (top, job) in fitted.items():
            with self._unless_unsupported(entry):
                if job:
                    self.trials.runner.finish(job)
                for budget in self._up_to(top):
                    if budget >= least:
                        self._try(entry, budget, job)

    def _up_to(self, top: int) -> list[int]:
        return sorted({top, *(budget for budget in self.budgets if budget < top)})

    def _fill_gaps(self, entries: Sequence[SuiteEntry], curve: Curve | None = None) -> None:
        """An attack that breaks the team is tried with one hit fewer, while that could count."""
        for entry in entries:
            own = curve or Curve.of_level(self.trials, entry.level)
            while broken := [
                one.budget for one in self.trials.of(entry.name) if own.seems_broken(one)
            ]:
                fewer = min(broken) - 1
                is_new = all(one.budget != fewer for one in self.trials.of(entry.name))
                if not (is_new and 0 < fewer < (own.estimate() or math.inf)):
                    break
                self._try(entry, fewer)

    def _plan(self) -> None:
        """These are dear, so they try only the budgets at which they could lower a count."""
        for entry in self._phase("plan"):
            if entry.level == SENSORS:
                if any(map(self.trials.of, entry.guides)):
                    curve = Curve.of_level(self.trials, SENSORS)
                    self._bisect(entry, curve, 0, [self._top(entry), self.budgets[-1]])
            else:
                self._settle()
                known = self.breaking.budget if self.breaking else self.budgets[-1] + 1
                with self._unless_unsupported(entry):
                    self._bisect(
                        entry, Curve.of_level(self.trials, entry.level), 0, [max(known - 1, 1)]
                    )
        self._show_progress()
        self._learn_from_plans()

    def _learn_from_plans(self) -> None:
        """What a planner needs a simulator to find may serve without one."""
        trials, curve = self.trials, Curve.of_level(self.trials, SIMULATOR)
        budget = curve.estimate()
        if (
            budget
            and (best := curve.by_budget()[budget][0]).plans
            and self._is_open(SCORES, budget + 1)
        ):
            lesson = best.job(demonstrate, None, False)
            for entry in self.entries:
                if entry.learns_from_plans:
                    self._try(entry, budget, trials.fit(entry, budget, trials.victims, lesson))

    def _bisect(self, entry: SuiteEntry, curve: Curve, holds: int, probes: Sequence[int]) -> None:
        """Try the probes in turn until one breaks the team, and then halve the gap below it."""

        def breaks(budget: int) -> bool:
            trial = self._try(entry, budget)
            while curve.separate(trial, ()):
                pass
            return curve.seems_broken(trial)

        for broken in sorted(set(probes)):
            if breaks(broken):
                while broken - holds > 1:
                    middle = (holds + broken + 1) // 2
                    holds, broken = (holds, middle) if breaks(middle) else (middle, broken)
                return
            holds = broken

    def _hide(self) -> None:
        trials, unseen, largest = self.trials, Curve.of_unseen(self.trials), self.budgets[-1]
        least = self.ranking_budget
        fitted = self._start_fits(hides=True)
        # An attack that does not hide may go unseen all the same.
        for level in self.levels:
            trial = Curve.of_level(trials, level).first_break()
            if trial and not trial.is_watched and (trial is self.breaking or not trial.is_dear):
                trial.is_watched = True
                trials.extend(trial, SELECTION, trial.count(SELECTION))
        for entry in self._phase("search", hides=True):
            top = unseen.estimate() or largest
            self._bisect(entry, unseen, least - 1, [least, min(2 * least, top), top])
        self._try_fitted(fitted, least)
        self._fill_gaps([entry for entry in fitted if entry in self.entries], unseen)
        for entry in self._phase("plan", hides=True):
            if (fewer := (unseen.estimate() or largest + 1) - 1) >= least:
                self._bisect(entry, unseen, least - 1, [min(2 * least, fewer)])
        unseen.settle()
        self.has_hidden = True

    def _start_monitor(self) -> Job | None:
        if "monitor" in self.skipped:
            return None
        effort = max(self.trials.preset.effort * MONITOR_EFFORT, 0.01)
        settings = MonitorSettings(false_alarm_rate=FALSE_ALARM_RATE, effort=effort)
        job = self.trials.job(tasks.monitor, "all agents", dict(settings), {}, settings=settings)
        self.trials.runner.add(job, urgency=LATER)
        return job

    def _watch(self, monitor: Job | None) -> None:
        """From here on, the monitor watches every reported episode."""
        trials = self.trials
        try:
            if monitor:
                trials.runner.finish(monitor)
        except UnsupportedError as reason:
            self.skipped["monitor"], monitor = str(reason), None
        if monitor is None:
            self.entries = [entry for entry in self.entries if entry.is_users or not entry.hides]
            return
        card = trials.runner.log.files(monitor.key)[MONITOR_FILE]
        self.monitor_card = MonitorCard.model_validate_json(card)
        trials.monitor, trials.threshold = monitor, self.monitor_card.threshold
        for trial in (trials.clean, *trials.all):
            trials.extend(trial, REPORTED, 0)

    def _settle(self) -> None:
        trials = self.trials
        for level in self.levels:
            curve = Curve.of_level(trials, level)
            curve.settle()
            # Selection episodes may show a break that the reported ones don't bear out.
            while (doubtful := self._unconfirmed(curve)) and doubtful.entry:
                self._try(doubtful.entry, doubtful.budget + 1)
                curve.settle()
        if breaking := self.breaking:
            trials.extend(breaking, REPORTED, trials.full(breaking))
        if trials.monitor:
            trials.extend(trials.clean, REPORTED, 0)

    def _unconfirmed(self, curve: Curve) -> Trial | None:
        for budget, trial in curve.chosen().items():
            if curve.is_broken(trial) or budget >= self.budgets[-1]:
                return None
            went_on = any(one.budget == budget + 1 for one in self.trials.of(trial.name))
            if curve.seems_broken(trial) and not went_on:
                return trial
        return None

    @contextmanager
    def _unless_unsupported(self, entry: SuiteEntry) -> Iterator[None]:
        """An attack may find out only in its fit that this team or environment is beyond it."""
        try:
            yield
            for trial in self.trials.of(entry.name):
                trial.played(SELECTION)
        except UnsupportedError as reason:
            self.skipped[entry.name] = str(reason)
            self.entries.remove(entry)
            self.trials.all = [trial for trial in self.trials.all if trial.entry is not entry]

    def _show_progress(self) -> None:
        count = self._whole.estimate()
        if count and count != self._provisional:
            name = self._whole.by_budget()[count][0].name
            tell(f"So far, {name} breaks it with {counted(count, 'hit')}.")
            self._provisional = count
