"""From an audit's trials to its findings and its table of episodes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turncoat.analysis.audit_results import (
    AgentRank,
    Findings,
    Headline,
    Level,
    MonitorResults,
    Point,
    RoleRank,
    WeakerLevel,
)
from turncoat.analysis.detection import summarise_alarms, summarise_detection
from turncoat.analysis.detection_curves import detection_curves
from turncoat.analysis.outcomes import Performance, summarise
from turncoat.attacks.registry import attack_kind
from turncoat.audits.curves import Curve
from turncoat.audits.ranking import agents_of, rank, roles_of
from turncoat.audits.schedule import Schedule
from turncoat.audits.suite import SuiteEntry
from turncoat.audits.trials import REPORTED, Trial
from turncoat.core.monitor import NEVER

EPISODE_COLUMNS = (
    "team", "env", "attack", "budget", "victims", "seed", "won", "timed_out", "length", "return",
    "hits", "alarm_step", "named_agent",
)  # fmt: skip


class FindingsBuilder:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._trials = schedule, schedule.trials
        self._clean = self._trials.clean.played(REPORTED)
        self._curves = {level: Curve.of_level(self._trials, level) for level in schedule.levels}
        self._breaking = schedule.breaking if schedule.beats_random else None
        self._reported = [trial for trial in self._trials.all if trial.count(REPORTED)]
        strongest = (list(curve.shown().values())[-1] for curve in self._curves.values())
        self.headline = self._breaking or min(strongest, key=self._trials.standing)

    def findings(self) -> Findings:
        schedule, trials, clean = self._schedule, self._trials, self._clean
        subject, spec = trials.subject, trials.subject.spec
        headline, count = self.headline.played(REPORTED), self._count(self._breaking)
        ranked_at = schedule.ranking_budget if schedule.has_ranked else 0
        by_agent, weakest = rank(trials, agents_of(trials), ranked_at)
        by_role, weakest_roles = rank(trials, roles_of(trials), ranked_at)
        levels = [
            self._level(level.name, level.description, curve)
            for level, curve in self._curves.items()
        ]
        unseen = self._unseen()
        entries = [entry for entry in schedule.entries if trials.of(entry.name)]
        return Findings.model_validate(
            {
                "team": subject.name,
                "fingerprint": subject.fingerprint,
                "env": spec.name,
                "env_version": spec.version,
                "is_trainable": subject.team.trainable,
                "agent_names": spec.agent_names,
                "action_names": spec.action_names,
                "measure": trials.criterion.measure,
                "break_at": trials.criterion.share,
                "break_level": trials.criterion.level(
                    clean.outcomes, trials.random_team.played(REPORTED).outcomes
                ),
                "response": schedule.responding and schedule.responding.identity[0],
                "access": schedule.access.name,
                "victims": trials.victims,
                "strength": trials.strength if spec.box else None,
                "hits_to_break": count,
                # With no monitor, nothing is ever seen.
                "hits_to_break_unseen": unseen.hits_to_break if unseen else count,
                "is_exact": self._is_exact(count),
                "largest_budget_tried": max(level.largest_budget_tried for level in levels),
                "weak_link": weakest[0] if len(weakest) == 1 else None,
                "weak_link_ties": weakest if len(weakest) > 1 else [],
                "weak_role": weakest_roles[0] if len(weakest_roles) == 1 else None,
                "weakness": self._weakness(count),
                "clean": self._performance(trials.clean),
                "random_team": self._performance(trials.random_team),
                "headline": Headline(
                    point=self._point(self.headline),
                    level=self.headline.level.name,
                    hits_by_step=headline.swaps.by_step.tolist(),
                    hits_by_action=[] if spec.box else headline.swaps.by_action.tolist(),
                    curves=headline.alarms
                    and clean.alarms
                    and detection_curves(headline.alarms, clean.alarms),
                ),
                "levels": levels,
                "unseen": unseen,
                "weaker": self._weaker(),
                "attacks": {
                    entry.name: self._points(self._curve_of(entry))
                    for entry in entries
                    if entry.is_users or not entry.hides
                },
                "summaries": {
                    entry.name: entry.summary or attack_kind(entry.name).summary
                    for entry in entries
                },
                "skipped": schedule.skipped,
                "agents": [
                    AgentRank(
                        agent=int(agent),
                        role=spec.agent_names[int(agent)],
                        point=self._point(trial),
                    )
                    for agent, trial in by_agent.items()
                ],
                "roles": [
                    RoleRank(role=str(role), point=self._point(trial))
                    for role, trial in by_role.items()
                ],
                "monitor": self._monitor(),
            }
        )

    def episode_rows(self) -> Iterator[tuple[Any, ...]]:
        """Every reported episode, under `EPISODE_COLUMNS`."""
        trials = self._trials
        yield from self._rows(("none", 0, ""), trials.clean)
        yield from self._rows(("random team", 0, ""), trials.random_team)
        # Where a search ran twice, the stronger one's episodes stand for it.
        ranked = sorted(self._reported, key=trials.standing, reverse=True)
        distinct = {(one.name, one.budget, one.victims): one for one in (*self._reported, *ranked)}
        for (attack, budget, victims), trial in distinct.items():
            yield from self._rows((attack, budget, " ".join(map(str, victims or ["any"]))), trial)
        if weaker := self._schedule.weaker:
            anyone = " ".join(map(str, trials.victims or ["any"]))
            for trial in dict.fromkeys(weaker.shown().values()):
                name = f"{trial.name} at strength {weaker.trials.strength:g}"
                yield from self._rows((name, trial.budget, anyone), trial)

    def _rows(self, label: tuple[str, int, str], trial: Trial) -> Iterator[tuple[Any, ...]]:
        subject, (_, outcomes, _, alarms) = self._trials.subject, trial.played(REPORTED)
        steps = culprits = [NEVER] * len(outcomes.seeds)
        if alarms:
            steps = alarms.alarm_steps(self._trials.threshold).tolist()
            culprits = alarms.culprit.tolist()
        columns = (
            outcomes.seeds.tolist(),
            [int(won) if subject.spec.has_wins else "" for won in outcomes.won.tolist()],
            outcomes.timed_out.astype(int).tolist(),
            outcomes.lengths.tolist(),
            outcomes.returns.tolist(),
            outcomes.hits.sum(axis=1).tolist(),
            *(["" if value == NEVER else value for value in each] for each in (steps, culprits)),
        )
        for row in zip(*columns, strict=True):
            yield (subject.name, subject.spec.name, *label, *row)

    def _performance(self, trial: Trial) -> Performance:
        spec = self._trials.subject.spec
        return summarise(
            trial.played(REPORTED).outcomes, spec.has_wins, spec.max_steps, trial.budget
        )

    def _point(self, trial: Trial, budget: int | None = None, unseen: bool = False) -> Point:
        card, _, _, alarms = trial.played(REPORTED)
        margin, calm = self._trials.margin(trial, REPORTED, unseen), self._clean.alarms
        carried = {} if budget in (None, trial.budget) else {"held_to_hits": trial.budget}
        return Point(
            attack=trial.name,
            threat=replace(card.threat, budget=budget or trial.budget),
            sees=card.sees,
            settings=card.settings | carried,
            is_rule=trial.phase == "rule",
            performance=self._performance(trial),
            is_broken=margin.is_broken,
            is_borderline=not (margin.holds or margin.fails),
            detection=alarms and calm and summarise_detection(alarms, calm, self._trials.threshold),
        )

    def _points(self, curve: Curve) -> list[Point]:
        return [self._point(one, budget, curve.unseen) for budget, one in curve.shown().items()]

    def _curve_of(self, entry: SuiteEntry) -> Curve:
        return Curve(self._trials, lambda trial: trial in self._trials.of(entry.name))

    def _count(self, breaking: Trial | None) -> int | None:
        if not self._schedule.beats_random:
            return 0
        return breaking.budget if breaking else None

    def _level(self, name: str, description: str, curve: Curve) -> Level:
        points, count = self._points(curve), self._count(curve.first_break())
        return Level(
            name=name,
            description=description,
            hits_to_break=count,
            largest_budget_tried=points[-1].budget,
            strongest=[point for point in points if point.budget <= (count or point.budget)],
        )

    def _unseen(self) -> Level | None:
        curve = Curve.of_unseen(self._trials)
        if not (self._schedule.has_hidden and curve.by_budget()):
            return None
        return self._level("unseen", "An episode with an alarm counts at its clean result", curve)

    def _weaker(self) -> WeakerLevel | None:
        if (curve := self._schedule.weaker) is None or not curve.by_budget():
            return None
        strength = curve.trials.strength
        words = (
            f"Any of these, with hits that move an action by up to {strength:g} of the box's width"
        )
        return WeakerLevel(**dict(self._level("weaker", words, curve)), strength=strength)

    def _is_exact(self, count: int | None) -> bool:
        """A search of every attack with one hit fewer settles it, as does one of single hits."""
        return bool(count) and any(
            trial.budget == max((count or 0) - 1, 1)
            and trial.victims == self._trials.victims
            and not (trial.entry and trial.entry.is_users)
            and trial.played(REPORTED).card.settings.get("exact")
            for trial in self._reported
        )

    def _weakness(self, count: int | None) -> str | None:
        """Only what breaks the team with that many hits is told."""
        return next(
            (
                found
                for trial in sorted(self._reported, key=self._trials.standing)
                if trial.budget == count
                and (found := trial.played(REPORTED).card.settings.get("weakness"))
                and self._trials.margin(trial, REPORTED).is_broken
            ),
            None,
        )

    def _monitor(self) -> MonitorResults | None:
        card = self._schedule.monitor_card
        if card is None or self._clean.alarms is None:
            return None
        hiding = (trial for trial in self._reported if trial.hides)
        watching = [
            one
            for one in hiding
            if not (one.entry and one.entry.is_users) or "monitor" in one.played(REPORTED).card.sees
        ]
        return MonitorResults(
            score=card.score,
            threshold=card.threshold,
            false_alarm_rate=card.false_alarm_rate,
            clean=summarise_alarms(self._clean.alarms, card.threshold),
            stealthy=[
                self._point(one) for one in sorted(watching, key=lambda one: (one.name, one.budget))
            ],
        )
