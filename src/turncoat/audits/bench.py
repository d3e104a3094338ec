"""The audit's jobs. Each can run in any process, and reuses whatever a stopped audit left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from turncoat.analysis.evaluation import open_monitor
from turncoat.analysis.measure import measure
from turncoat.analysis.outcomes import Outcomes, Performance, summarise
from turncoat.attacks.config import BuiltAttack, resolve_attack
from turncoat.attacks.observation import METHODS, ObservationAttack
from turncoat.attacks.options import AttackConfig
from turncoat.attacks.registry import attack_kind
from turncoat.audits.suite import CONTENDERS, EXHAUSTED, FALSE_ALARM_RATE, STEALTHY, Preset
from turncoat.audits.trials import Trial, TrialCard, read_trial, write_trial
from turncoat.core.monitor import Monitor
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.monitor.fitting import fit_monitor_into
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.storage import MONITOR_FILE
from turncoat.store.subject import Subject, open_subject

TRIALS_FOLDER = "trials"
FEWEST_EPISODES = 30
CLEAR_MARGIN = 1.5  # times a 95% interval, so about three standard errors
Victims = tuple[int, ...] | None


class Yardstick(NamedTuple):
    """What counts as a break: half of the wins, or half of the return above a random team's."""

    has_wins: bool
    measure: str
    clean: float
    floor: float

    @classmethod
    def of(cls, clean: Performance, random_team: Performance) -> "Yardstick":
        has_wins = clean.win_rate is not None
        if clean.win_rate:
            return cls(has_wins, "win_rate", clean.win_rate, 0.0)
        return cls(has_wins, "return_mean", clean.return_mean, random_team.return_mean)

    @property
    def break_level(self) -> float:
        return (self.clean + self.floor) / 2

    def value(self, outcomes: Outcomes) -> float:
        return getattr(summarise(outcomes, self.has_wins), self.measure)

    def standing(self, outcomes: Outcomes) -> tuple[float, float]:
        return self.value(outcomes), float(outcomes.returns.mean())

    def is_broken(self, outcomes: Outcomes) -> bool:
        return self.value(outcomes) <= self.break_level

    def is_clear(self, outcomes: Outcomes) -> bool:
        """Whether more episodes could hardly carry the result across the break level."""
        interval = summarise(outcomes, self.has_wins).intervals[self.measure]
        if interval is None or len(outcomes.seeds) < FEWEST_EPISODES:
            return False
        value = self.value(outcomes)
        low, high = (value + CLEAR_MARGIN * (end - value) for end in interval)
        return not low <= self.break_level <= high

    def is_exhausted(self, outcomes: Outcomes) -> bool:
        return self.value(outcomes) <= self.floor + EXHAUSTED * (self.clean - self.floor)


@dataclass(frozen=True, kw_only=True)
class Bench:
    source: Source
    folder: Path
    preset: Preset
    seed: int
    guided: bool  # whether there is an opt attacker for lookahead to improve on

    def fit_monitor(self) -> None:
        settings = MonitorSettings(false_alarm_rate=FALSE_ALARM_RATE, effort=self.preset.effort / 2)
        with open_subject(self.source) as subject:
            fit_monitor_into(subject, self.folder / "monitor", settings, self.seed)

    def scout(self, subject: Subject, yardstick: Yardstick) -> int:
        """The largest budget worth fitting for: one more than a cheap rule needs, if it is enough.

        An attacker learns nothing from budgets with which it cannot fail.
        """
        seeds = episode_seeds(self.seed, "audit scouting", self.episodes(subject) // 2)
        for budget in self.preset.budgets if self.guided else ():
            played = measure(subject, seeds, self.arm(subject, "gap", budget, None))
            if yardstick.is_broken(played.outcomes):
                return min(budget + 1, self.preset.budgets[-1])
        return self.preset.budgets[-1]

    def fit(self, name: str, budget: int, victims: Victims = None) -> None:
        contender = CONTENDERS[name]
        with open_subject(self.source) as subject:
            request = AttackConfig(
                attack=contender.kind,
                victims=victims or "any",
                budget=budget,
                access="observation" if name == "opt-blind" else None,
            )
            monitor = self.monitor(subject) if name in STEALTHY else None
            order = resolve_attack(
                subject, request, monitor, self.seed, self.preset.effort * contender.effort
            )
            if name == "opt-one-victim":
                order = order._replace(context=order.context.under(draws_victims=1))
            order.build_into(self._attacker(name), subject)

    def curve(self, name: str, victims: Victims, yardstick: Yardstick) -> list[Trial]:
        """Climb the budgets until there is nothing left to take."""
        trials: dict[int, Trial] = {}
        with open_subject(self.source) as subject:
            unbroken: int | None = 0
            for budget in self.preset.budgets:
                trials[budget] = trial = self._trial(subject, name, budget, victims)
                if unbroken is not None and yardstick.is_broken(trial.outcomes):
                    for skipped in range(unbroken + 1, budget):
                        trials[skipped] = self._trial(subject, name, skipped, victims)
                    unbroken = None
                elif unbroken is not None:
                    unbroken = budget
                if yardstick.is_exhausted(trial.outcomes):
                    break
        return [trials[budget] for budget in sorted(trials)]

    def trials(
        self, name: str, threats: Sequence[tuple[int, Victims]], part: int = 0, parts: int = 1
    ) -> list[Trial]:
        with open_subject(self.source) as subject:
            return [
                self._trial(subject, name, budget, victims, part, parts)
                for budget, victims in threats
            ]

    def monitor(self, subject: Subject) -> Monitor | None:
        folder = self.folder / "monitor"
        return open_monitor(folder if (folder / MONITOR_FILE).is_file() else None, subject)

    def episodes(self, subject: Subject) -> int:
        return subject.env.affordable(self.preset.episodes, FEWEST_EPISODES)

    def arm(self, subject: Subject, name: str, budget: int, victims: Victims) -> BuiltAttack:
        stored = "opt" if name == "obs-pgd" else name
        request = AttackConfig(
            attack=self._attacker(stored) if CONTENDERS[stored].effort else CONTENDERS[name].kind,
            victims=victims or "any",
            budget=budget,
            guide=self._attacker("opt") if name == "lookahead" and self.guided else None,
        )
        _, attack, threat = resolve_attack(
            subject, request, None, self.seed, self.preset.effort
        ).build()
        if (bound := attack_kind(CONTENDERS[name].kind).threat).epsilon:
            attack = ObservationAttack(attack, METHODS[name])
            threat = replace(threat, norm=bound.norm, epsilon=bound.epsilon)
        return BuiltAttack(name, attack, threat)

    def _attacker(self, name: str) -> Path:
        return self.folder / "attackers" / name

    def _trial(
        self,
        subject: Subject,
        name: str,
        budget: int,
        victims: Victims,
        part: int = 0,
        parts: int = 1,
    ) -> Trial:
        who = "any" if victims is None else "+".join(map(str, victims))
        share = f"{part}of{parts}" if parts > 1 else part
        path = self.folder / TRIALS_FOLDER / f"{name}.{budget}.{who}.{share}.npz"
        if path.is_file():
            return read_trial(path)
        built = self.arm(subject, name, budget, victims)
        count = self.preset.planned_episodes if name == "lookahead" else self.episodes(subject)
        selection = episode_seeds(self.seed, "audit selection", max(count // 2, parts))[part::parts]
        reported = episode_seeds(self.seed, "audit", count)[part::parts]
        monitor = self.monitor(subject)
        played = measure(subject, reported, built, monitor)
        trial = Trial(
            card=TrialCard(
                attack=name,
                threat=built.threat,
                sees=built.attack.sees,
                settings=dict(built.attack.settings),
            ),
            selection=measure(
                subject, selection, built, monitor if name in STEALTHY else None
            ).outcomes,
            outcomes=played.outcomes,
            swaps=played.swaps,
            alarms=played.alarms,
        )
        write_trial(path, trial)
        return trial
