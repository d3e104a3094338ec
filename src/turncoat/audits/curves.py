"""The strongest attack at each budget: chosen on selection episodes, and measured on others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turncoat.analysis.criterion import Difference
from turncoat.audits.suite import LEVELS, AccessLevel
from turncoat.audits.trials import REPORTED, SELECTION, Trial, Trials

MOST_RIVALS = 3
# A result that stays near the break level gets up to this many times its episodes.
PATIENCE, DEAR_PATIENCE = 8, 2


@dataclass(frozen=True)
class Curve:
    """The trials that one kind of attacker has to choose from."""

    trials: Trials
    admits: Callable[[Trial], bool]
    unseen: bool = False  # an episode with an alarm counts at its clean result
    lesser: "Curve | None" = None  # of an attacker with less access, whose breaks count here too

    @classmethod
    def of_level(cls, trials: Trials, level: AccessLevel) -> "Curve":
        below = [other for other in LEVELS if other != level and level.includes(other)]
        lesser = cls.of_level(trials, below[-1]) if below else None
        return cls(trials, lambda trial: level.includes(trial.level), lesser=lesser)

    @classmethod
    def of_unseen(cls, trials: Trials) -> "Curve":
        def admits(trial: Trial) -> bool:
            return trial.is_watched and trial.played(SELECTION).alarms is not None

        return cls(trials, admits, unseen=True)

    def by_budget(self) -> dict[int, list[Trial]]:
        """The strongest first. Of equals, the one with least access."""
        found: dict[int, list[Trial]] = {}
        for trial in sorted(filter(self.admits, self.trials.all), key=self._rank):
            found.setdefault(trial.budget, []).append(trial)
        for ranked in found.values():
            if favoured := next((one for one in ranked if self._is_favoured(one, ranked[0])), None):
                ranked.insert(0, ranked.pop(ranked.index(favoured)))
        return dict(sorted(found.items()))

    def _is_favoured(self, trial: Trial, best: Trial) -> bool:
        """A planner builds on the other attacks, and its few episodes may be unlucky. So where it
        could be the break, it goes first unless it is clearly behind."""
        if not trial.plans or best.is_dear or self.seems_broken(best):
            return False
        margin, behind = (
            self.trials.margin(trial, SELECTION, self.unseen),
            self._behind(trial, best),
        )
        is_weaker = behind.is_positive and behind.is_clear
        return margin.is_informed and not (margin.is_clear or is_weaker)

    def _behind(self, trial: Trial, best: Trial) -> Difference:
        values = (self.trials.values(one, SELECTION, self.unseen) for one in (trial, best))
        return Difference.of(*values)

    def estimate(self) -> int | None:
        """Hits to break as it seems so far, for deciding what to try next."""
        ranked = self.by_budget().items()
        return next((budget for budget, (best, *_) in ranked if self.seems_broken(best)), None)

    def seems_broken(self, trial: Trial) -> bool:
        is_measured = trial.is_dear and trial.count(REPORTED) > trial.count(SELECTION)
        purpose = REPORTED if is_measured else SELECTION
        return self.trials.margin(trial, purpose, self.unseen).is_broken

    def is_broken(self, trial: Trial) -> bool:
        return self.trials.margin(trial, REPORTED, self.unseen).is_broken

    def chosen(self) -> dict[int, Trial]:
        """Each budget's own best, so that luck at one budget hides no break at the next."""
        chosen = {budget: ranked[0] for budget, ranked in self.by_budget().items()}
        for budget, trial in self.lesser.chosen().items() if self.lesser else ():
            if self.is_broken(trial) and not self.is_broken(chosen[budget]):
                chosen[budget] = trial
        return chosen

    def first_break(self) -> Trial | None:
        return next(filter(self.is_broken, self.chosen().values()), None)

    def shown(self) -> dict[int, Trial]:
        """A budget is an upper limit, so where more hits did worse, the attack with fewer stays."""
        shown, breaking = dict[int, Trial](), self.first_break()
        for budget, trial in self.chosen().items():
            best = min([*shown.values(), trial][-2:][::-1], key=self.standing)
            shown[budget] = trial if trial is breaking else best
        return shown

    def select(self, budget: int) -> Trial:
        """More selection episodes, until one attack leads or the choice no longer matters."""
        while True:
            ranked = self.by_budget()[budget]
            if not self.separate(ranked[0], ranked[1:]):
                return ranked[0]

    def separate(self, best: Trial, others: Sequence[Trial]) -> bool:
        """Whether it started more selection episodes, for the best and those that are near it."""
        trials = self.trials

        def is_near(other: Trial) -> bool:
            behind = self._behind(other, best)
            return not behind.is_positive and behind != (0, 0)

        def is_open(trial: Trial) -> bool:
            return not trials.margin(trial, SELECTION, self.unseen).is_clear

        near = [best, *[other for other in others if is_near(other)][:MOST_RIVALS]]
        worth = [one for one in near if not one.is_dear and (len(near) > 1 or is_open(one))]
        # A dear attack that leads will be measured anyway. One that trails may yet be the break.
        worth += [one for one in near[1:] if one.is_dear and is_open(one)]
        most = {one: int(trials.full(one) * (0.5 if one.is_dear else 2)) for one in worth}
        short = [one for one in worth if one.count(SELECTION) < most[one]]
        for trial in short:
            trials.extend(trial, SELECTION, min(trials.next_look(trial, SELECTION), most[trial]))
        return bool(short)

    def settle(self) -> None:
        """Measure the chosen attack at each budget up to the break, for longer if it is close."""
        trials, estimate = self.trials, self.estimate()
        for budget in self.by_budget():
            trial = self.select(budget)
            if budget <= (estimate or budget) and not trial.is_dear:
                trials.extend(trial, REPORTED, trials.full(trial))
        for budget in self.by_budget():
            self.measure(trial := self.select(budget))
            if self.is_broken(trial):
                return

    def measure(self, trial: Trial) -> None:
        """More reported episodes, until it is clear whether the team breaks, or too many."""
        trials = self.trials
        most = trials.full(trial) * (DEAR_PATIENCE if trial.is_dear else PATIENCE)
        trials.extend(trial, REPORTED, (trials.first if trial.is_dear else trials.full)(trial))
        while trial.count(REPORTED) < most:
            if trials.margin(trial, REPORTED, self.unseen).is_clear:
                return
            trials.extend(trial, REPORTED, min(trials.next_look(trial, REPORTED), most))

    def standing(self, trial: Trial) -> float:
        return self.trials.standing(trial, self.unseen)

    def _rank(self, trial: Trial) -> tuple[float, int, bool]:
        is_aimed = trial.victims != self.trials.victims
        return self.standing(trial), LEVELS.index(trial.level), is_aimed
