"""The order of an audit's work. Each phase starts from what the earlier ones found."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from turncoat.analysis.numbers import counted
from turncoat.audits.budgets import (
    attempt,
    bisect,
    budgets_up_to,
    confirm,
    fill_gap,
    is_open,
    top_budget,
)
from turncoat.audits.curves import Curve
from turncoat.audits.learners import Fit, start_fit, try_fit
from turncoat.audits.ranking import agents_of, attack_each, roles_of
from turncoat.audits.sizing import size_by_clean_play, starts_alike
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
from turncoat.audits.trials import REPORTED, SELECTION, Trial, Trials
from turncoat.audits.weaker import search_weaker, weaker_curve
from turncoat.jobs import tasks
from turncoat.jobs.keys import Job
from turncoat.jobs.runner import LATER, SOON
from turncoat.jobs.stage import Responding
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.storage import MONITOR_FILE, MonitorCard
from turncoat.util.errors import UnsupportedError
from turncoat.util.progress import silently, tell

MONITOR_EFFORT = 0.5
REFINING = 0.5  # of a search's effort


class Schedule:
    def __init__(
        self,
        trials: Trials,
        entries: Sequence[SuiteEntry],
        skipped: dict[str, str],
        access: AccessLevel,
        responding: Responding | None,
    ) -> None:
        self.trials, self.entries, self.skipped = trials, list(entries), skipped
        self.access, self.responding = access, responding
        self._monitor: Job | None = None
        self.beats_random = self.has_ranked = self.has_hidden = False
        self.monitor_card: MonitorCard | None = None
        self.weaker: Curve | None = None  # once it is measured
        self._budgets = trials.preset.budgets
        self._whole = Curve(trials, lambda trial: access.counts(trial.level))
        self._provisional: int | None = None
        self._starts_alike = False

    def begin(self) -> None:
        """The least that a verdict needs: the clean team, a random one, and one attack."""
        self._monitor = self._start_monitor()
        if self.responding and self._monitor:
            self.trials.runner.finish(self._monitor)
            self.trials.defend(self.responding, self._monitor)
        self.beats_random = size_by_clean_play(self.trials)
        trial = attempt(self.trials, self._phase("rule")[0], self._budgets[0])
        for purpose in (SELECTION, REPORTED):
            self.trials.margin(trial, purpose)

    def run(self) -> Iterator[str]:
        """Yields the name of each phase as it starts."""
        yield "trying a plain rule"
        for budget in self._budgets:
            if self._whole.seems_broken(attempt(self.trials, self._phase("rule")[0], budget)):
                break
        self._show_progress()
        yield "searching"
        self._starts_alike = starts_alike(self.trials.subject)
        if self.trials.bare:
            self._search_bare(self.trials.bare)
        self._search()
        yield "fitting the monitor and the attackers"
        fits = self._start_fits(hides=False)
        self._watch(self._monitor)
        hiding_fits = self._start_fits(hides=True) if self.trials.monitor else []
        self._cover(fits)
        yield "planning"
        self._plan()
        if self.trials.subject.spec.box:
            yield "trying a smaller strength"
            weaker = weaker_curve(self.trials, self.access)
            search_weaker(weaker, self._whole, self.entries)
            self.weaker = weaker
        if self.responding:  # hiding is then one more way to do harm, and may lower the count
            yield "hiding from the monitor"
            self._hide(hiding_fits, 1)
        yield "ranking the agents"
        self._settle()
        if self.access != SENSORS:
            for suspects in (agents_of(self.trials), roles_of(self.trials)):
                attack_each(self.trials, self.entries, self.ranking_budget, suspects)
            self.has_ranked = True
        if self.trials.monitor and not self.responding:
            yield "hiding from the monitor"
            self._hide(hiding_fits, self.ranking_budget)
        yield "measuring"
        self._settle()

    @property
    def levels(self) -> list[AccessLevel]:
        """Those that an attack was given, or turned out to need."""
        tried = {trial.level for trial in self.trials.all}
        entries = (trial.entry for trial in self.trials.all)
        tried |= {entry.level for entry in entries if entry and not entry.is_users}
        levels = [level for level in LEVELS if level in tried]
        return [level for level in levels if self.access.counts(level)] or levels

    @property
    def breaking(self) -> Trial | None:
        """The attack that breaks the team with fewest hits, and of those with least access."""
        breaks = (Curve.of_level(self.trials, level).first_break() for level in self.levels)
        return min(filter(None, breaks), key=lambda trial: trial.budget, default=None)

    @property
    def ranking_budget(self) -> int:
        breaking = self.breaking
        return breaking.budget if breaking else max(trial.budget for trial in self.trials.all)

    def _phase(self, phase: str, hides: bool = False) -> list[SuiteEntry]:
        ours = (entry for entry in self.entries if not entry.is_users)
        return [entry for entry in ours if (entry.phase, entry.hides) == (phase, hides)]

    def _search(self) -> None:
        (self._search_from_above if self.trials.is_costly else self._search_from_below)()

    def _search_from_below(self) -> None:
        """Climb the budgets, each search starting from the last, until each level has a break."""
        trials = self.trials
        for budget in self._budgets:
            due = [one for one in self._phase("search") if is_open(trials, one.level, budget)]
            # All are started before any is waited for, so that they run side by side.
            fits = {one: trials.fit(one, budget, trials.victims) for one in due if not one.follows}
            restarts = [(one, job) for one in due for job in self._restarts(one, budget)]
            for entry in due:
                has_lead = entry.follows and self._has_lead(entry)
                if entry in fits or (has_lead and is_open(trials, entry.level, budget)):
                    with self._unless_unsupported(entry):
                        attempt(trials, entry, budget, fits.get(entry))
            for entry, job in restarts:
                attempt(trials, entry, budget, job)
            self._show_progress()
        for entry in self._phase("search"):
            fill_gap(trials, entry)
        # What was found with more hits, or by another search, may hold a better start.
        for entry in (one for one in self._phase("search") if self._can_restart(one)):
            tried = sorted({one.budget for one in trials.of(entry.name)})
            again = [trials.fit(entry, budget, trials.victims, effort=REFINING) for budget in tried]
            for budget, job in zip(tried, again, strict=True):
                attempt(trials, entry, budget, job)

    def _search_from_above(self) -> None:
        """Each search tries one hit fewer than its level's count, and fewer if that breaks."""
        trials = self.trials
        for entry in [one for one in self.entries if one.needs_cheap_steps]:
            self.skipped[entry.name] = "Episodes here are too long and slow for it to learn from."
            self.entries.remove(entry)
        for entry in self._phase("search"):
            curve = Curve.of_level(trials, entry.level)
            top = max(known - 1, 1) if (known := curve.estimate()) else self._budgets[-1]
            if not entry.follows or self._has_lead(entry):
                with self._unless_unsupported(entry):
                    bisect(curve, entry, 0, [top])
            self._show_progress()

    def _search_bare(self, bare: Trials) -> None:
        """A response hides a weakness from the searches, but not from one who gets past it."""
        with silently():
            if size_by_clean_play(bare):
                Schedule(bare, self.entries, {}, self.access, None)._search()

    def _can_restart(self, entry: SuiteEntry) -> bool:
        return entry.restarts > 0 and self._starts_alike and self.trials.preset.effort >= 1

    def _restarts(self, entry: SuiteEntry, budget: int) -> list[Job | None]:
        """One search can settle on a poor family of attacks, or miss a weak one."""
        count = entry.restarts * self._can_restart(entry)
        victims = self.trials.victims
        return [self.trials.fit(entry, budget, victims, restart=1 + n) for n in range(count)]

    def _has_lead(self, entry: SuiteEntry) -> bool:
        return any(
            "weakness" in trial.played(SELECTION).card.settings and trial.level != entry.level
            for trial in self.trials.of(entry.follows or "")
        )

    @property
    def _first_effort(self) -> float:
        return self.trials.preset.pilot if self._starts_alike else 1.0

    def _start_fits(self, hides: bool) -> list[Fit]:
        """An attacker learns nothing from budgets with which it cannot fail."""
        trials, fits = self.trials, []
        for entry in self._phase("fit", hides):
            # One that has to hide needs more hits.
            top = min((1 + hides) * top_budget(trials, entry.level), self._budgets[-1])
            urgency = LATER if hides else SOON
            fits.append(start_fit(trials, entry, top, self._first_effort, urgency=urgency))
        return fits

    def _cover(self, fits: Sequence[Fit]) -> None:
        """Try the rules, the fitted attackers and the user's own at each budget up to the break."""
        trials = self.trials
        tops = {entry: top_budget(trials, entry.level) for entry in self._phase("rule")}
        tops |= {one: top_budget(trials, OBSERVATION) for one in self.entries if one.is_users}
        for entry, top in tops.items():
            for budget in reversed(budgets_up_to(trials, top)):  # one fit may serve them all
                attempt(trials, entry, budget)
        self._try_fitted(fits, 1)
        for entry in tops:
            fill_gap(trials, entry)
        self._show_progress()

    def _try_fitted(self, fits: Sequence[Fit], least: int, curve: Curve | None = None) -> None:
        for fit in fits:
            with self._unless_unsupported(fit.entry):
                try_fit(curve or Curve.of_level(self.trials, fit.entry.level), fit, least)

    def _plan(self) -> None:
        """These are dear, so they try only the budgets at which they could lower a count."""
        trials, largest = self.trials, self._budgets[-1]
        for entry in self._phase("plan"):
            if entry.level == SENSORS:
                if entry.guides and not any(map(trials.of, entry.guides)):
                    continue
                known = Curve.of_level(trials, SENSORS).estimate()
                top = max(known - 1, 1) if known else largest
                probes = [min(top_budget(trials, SENSORS), top), top]
            else:
                self._settle()
                probes = [max(self.breaking.budget - 1, 1) if self.breaking else largest]
            with self._unless_unsupported(entry):
                bisect(Curve.of_level(trials, entry.level), entry, 0, probes)
        self._show_progress()
        self._learn_from_plans()

    def _learn_from_plans(self) -> None:
        """What a planner needs a simulator to find may serve without one."""
        trials, curve = self.trials, Curve.of_level(self.trials, SIMULATOR)
        if not (budget := curve.estimate()):
            return
        if (best := curve.by_budget()[budget][0]).plans and is_open(trials, SCORES, budget + 1):
            shown = best.job(demonstrate, None, False)
            fits = [
                start_fit(
                    trials, one, budget, self._first_effort if one.phase == "fit" else 1, shown
                )
                for one in self.entries
                if one.learns_from_plans
            ]
            self._try_fitted(fits, budget)

    def _hide(self, fits: Sequence[Fit], least: int) -> None:
        trials, unseen, largest = self.trials, Curve.of_unseen(self.trials), self._budgets[-1]
        agents = trials.subject.spec.n_agents
        breaks = [Curve.of_level(trials, level).first_break() for level in self.levels]
        # An attack that does not hide may go unseen all the same.
        for trial in filter(None, breaks):
            if not trial.is_watched and (trial is self.breaking or not trial.is_dear):
                trial.is_watched = True
                trials.extend(trial, SELECTION, trial.count(SELECTION))
        if trials.bare:
            breaks.append(Curve(trials.bare, lambda trial: True).first_break())
        # An agent that is hit keeps silent, so a hit on each of them is a likely budget.
        everyone = min(max(agents, least), largest)
        for entry in self._phase("rule", hides=True):
            silenced = [*(one.budget + agents - 1 for one in breaks if one), largest]
            beyond = unseen.estimate() or largest + 1
            bisect(
                unseen, entry, everyone - 1, [one for one in silenced if everyone <= one < beyond]
            )
        for entry in (*self._phase("plan", hides=True), *self._phase("search", hides=True)):
            known = unseen.estimate()
            if known != least or entry.level != SIMULATOR:
                top = max(known - 1, least) if known else largest
                probes = [top] if known else [everyone, min(everyone + 1, top), top]
                # A planner mostly hides as `silence` does, and each of its trials is dear.
                is_likely = bool(known) and entry.phase == "plan"
                likely = self.ranking_budget + agents - 1
                probes += [min(likely, top), min(likely + 1, top)] * is_likely
                with self._unless_unsupported(entry):
                    bisect(unseen, entry, least - 1, probes, is_likely)
        self._try_fitted(fits, least, unseen)
        confirm(unseen)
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
            return
        card = trials.runner.log.files(monitor.key)[MONITOR_FILE]
        self.monitor_card = MonitorCard.model_validate_json(card)
        trials.monitor, trials.threshold = monitor, self.monitor_card.threshold
        for trial in (trials.clean, *trials.all):
            trials.extend(trial, REPORTED, 0)

    def _settle(self) -> None:
        trials = self.trials
        for level in self.levels:
            confirm(Curve.of_level(trials, level))
        if breaking := self.breaking:
            trials.extend(breaking, REPORTED, trials.full(breaking))
        trials.extend(trials.clean, REPORTED, 0)  # so that the monitor has seen all of its episodes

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
