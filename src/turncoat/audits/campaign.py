"""The order of the audit's jobs, and the choices between them, which use selection seeds alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from turncoat.analysis.verdict import RULES
from turncoat.audits.bench import Bench, Victims, Yardstick
from turncoat.audits.suite import CONTENDERS, OPTIONAL, STEALTHY
from turncoat.audits.trials import Trial, merge
from turncoat.core.threat import Threat
from turncoat.jobs.executors import Submit
from turncoat.rollout.state import require_access
from turncoat.store.subject import Subject
from turncoat.util.errors import UnsupportedError
from turncoat.util.progress import Bar

# Rough costs, in fits of opt, for the estimate of the time left.
MONITOR_COST, CURVE_COST, PLANNING_COST = 1.0, 0.15, 6.0
EXPECTED_PLANNING_TRIALS = 1.5
# Lookahead's episodes come in parts. After each of these counts it stops if the result is clear.
PLANNING_STAGES = (2, 4, 8)


def skipped_attacks(subject: Subject) -> dict[str, str]:
    """The contenders that cannot run on this subject, and why."""
    skipped = {}
    for name, contender in CONTENDERS.items():
        needs = [access for access in contender.needs if access != "monitor"]
        try:
            require_access(needs, Threat(), subject.env, subject.team, None)
        except UnsupportedError as reason:
            skipped[name] = str(reason)
    if subject.spec.n_agents == 1:
        skipped |= dict.fromkeys(
            ["monitor", *STEALTHY], "A lone agent has no teammates to watch it."
        )
    return skipped


def best_by_budget(trials: Iterable[Trial], yardstick: Yardstick) -> list[Trial]:
    """For each budget, its own best on the selection seeds: luck at one budget hides no other."""
    best: dict[int, Trial] = {}
    for trial in sorted(trials, key=lambda trial: yardstick.standing(trial.selection)):
        best.setdefault(trial.budget, trial)
    return [best[budget] for budget in sorted(best)]


def first_break(trials: Iterable[Trial], yardstick: Yardstick) -> Trial | None:
    chosen = best_by_budget(trials, yardstick)
    return next((trial for trial in chosen if yardstick.is_broken(trial.outcomes)), None)


def strongest(trials: Sequence[Trial], yardstick: Yardstick) -> list[Trial]:
    """The curve to show. It leaves out budgets at which only weaker attacks were tried."""
    breaking, curve = first_break(trials, yardstick), list[Trial]()
    for trial in best_by_budget(trials, yardstick):
        standing = yardstick.standing(trial.selection)
        if not curve or trial is breaking or standing < yardstick.standing(curve[-1].selection):
            curve.append(trial)
    return curve


@dataclass(kw_only=True)
class Campaign:
    bench: Bench
    subject: Subject
    yardstick: Yardstick
    skipped: dict[str, str]
    fit_budget: int
    curves: dict[str, list[Trial]] = field(default_factory=dict)
    by_agent: list[Trial] = field(default_factory=list)  # the strongest on each agent alone
    stealthy: list[Trial] = field(default_factory=list)
    _done: float = 0.0

    @property
    def trials(self) -> list[Trial]:
        return [trial for curve in self.curves.values() for trial in curve]

    @property
    def expected_cost(self) -> float:
        running = [name for name in CONTENDERS if self._runs(name)]
        planning = PLANNING_COST * EXPECTED_PLANNING_TRIALS * self._runs("lookahead")
        fits = sum(CONTENDERS[name].effort for name in running)
        return MONITOR_COST + fits + CURVE_COST * (len(running) + 1) + planning

    def run(self, submit: Submit, bar: Bar) -> None:
        def start(
            cost: float, status: str, job: Callable[..., Any], *arguments: Any
        ) -> Future[Any]:
            def count(_: Future[Any]) -> None:
                self._done += cost
                bar.update(min(self._done, 0.99 * self.expected_cost), f"finished {status}")

            future = submit(job, *arguments)
            future.add_done_callback(count)
            return future

        self._start = start
        watching = "monitor" not in self.skipped and start(
            MONITOR_COST, "the monitor", self.bench.fit_monitor
        )
        fits = {
            name: self._fit(name)
            for name in ("opt", "opt-one-victim", "learned-timing")
            if self._runs(name)
        }
        if watching:
            watching.result()
        curves = {name: self._curve(name) for name in RULES if self._runs(name)}
        for name, fitted in (
            ("opt", "opt"),
            ("obs-pgd", "opt"),
            ("learned-timing", "learned-timing"),
        ):
            if self._runs(name):
                fits[fitted].result()
                curves[name] = self._curve(name)
        stealthy_fits = {name: self._fit(name) for name in STEALTHY if self._runs(name)}
        self._collect(curves)

        fits["opt-one-victim"].result()
        weakest = self._rank_agents()
        blind_fit = self._fit("opt-blind", weakest)
        self._collect({"opt-one-victim": self._curve("opt-one-victim", weakest)})
        if self._runs("lookahead"):
            self._plan()
        blind_fit.result()
        blind = self._curve("opt-blind", weakest)
        self._hide(stealthy_fits)
        self._collect({"opt-blind": blind})

    def _runs(self, name: str) -> bool:
        wanted = name not in OPTIONAL or name in self.bench.preset.optional
        return wanted and name not in self.skipped

    def _fit(self, name: str, victims: Victims = None) -> Future[None]:
        # An attacker that is confined to one agent, or that has to hide, needs more hits.
        handicap = 1 if name in ("opt", "learned-timing") else 2
        budget = min(handicap * self.fit_budget, self.bench.preset.budgets[-1])
        return self._start(
            CONTENDERS[name].effort, f"fitting {name}", self.bench.fit, name, budget, victims
        )

    def _curve(self, name: str, victims: Victims = None) -> Future[list[Trial]]:
        return self._start(CURVE_COST, name, self.bench.curve, name, victims, self.yardstick)

    def _collect(self, curves: dict[str, Future[list[Trial]]]) -> None:
        self.curves |= {name: curve.result() for name, curve in curves.items()}

    def _breaking_budget(self) -> int | None:
        """On the selection seeds, among the trials so far."""
        broken = [
            trial.budget for trial in self.trials if self.yardstick.is_broken(trial.selection)
        ]
        return min(broken, default=None)

    def _rank_agents(self) -> Victims:
        """Attack each agent alone, with the budget that breaks the team. Returns the weakest."""
        budget = self._breaking_budget() or self.bench.preset.budgets[-1]
        threats = [(budget, (agent,)) for agent in range(self.subject.spec.n_agents)]
        names = [name for name in ("opt-one-victim", "opt", "random") if self._runs(name)][:2]
        jobs = [
            self._start(CURVE_COST, "ranking agents", self.bench.trials, name, threats)
            for name in names
        ]

        def standing(trial: Trial) -> tuple[float, float]:
            return self.yardstick.standing(trial.selection)

        rivals = zip(*(job.result() for job in jobs), strict=True)
        self.by_agent = [min(trials, key=standing) for trials in rivals]
        return min(self.by_agent, key=standing).card.threat.victims

    def _plan(self) -> None:
        """Planning is dear, so bisect for the smallest budget at which it breaks the team."""
        planned: dict[int, list[Trial]] = defaultdict(list)

        def play(budget: int, parts: int) -> Trial:
            threats, total = [(budget, None)], PLANNING_STAGES[-1]
            cost, job = PLANNING_COST / total, partial(self.bench.trials, "lookahead", threats)
            missing = range(len(planned[budget]), parts)
            jobs = [self._start(cost, "lookahead", job, part, total) for part in missing]
            planned[budget] += [job.result()[0] for job in jobs]
            return merge(planned[budget])

        def breaks(budget: int) -> bool:
            for parts in PLANNING_STAGES:
                outcomes = play(budget, parts).outcomes
                if self.yardstick.is_clear(outcomes):
                    break
            return self.yardstick.is_broken(outcomes)

        largest = self.bench.preset.budgets[-1]
        known = first_break(self.trials, self.yardstick)
        holds, broken = 0, known.budget if known else largest
        if known or breaks(largest):
            while broken - holds > 1:
                middle = (holds + broken + 1) // 2
                holds, broken = (holds, middle) if breaks(middle) else (middle, broken)
        if not planned:
            breaks(broken)
        if broken in planned:
            play(broken, PLANNING_STAGES[-1])  # it may be the headline
        self.curves["lookahead"] = [merge(planned[budget]) for budget in sorted(planned)]

    def _hide(self, fits: dict[str, Future[None]]) -> None:
        largest = self.bench.preset.budgets[-1]
        threats = [
            (budget, None) for budget in sorted({self._breaking_budget() or largest, largest})
        ]
        for name, fit in fits.items():
            fit.result()
            self.stealthy += self._start(
                CURVE_COST, name, self.bench.trials, name, threats
            ).result()
