"""From a finished campaign to the audit's findings and its table of episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from turncoat.analysis.audit_results import (
    AgentRank,
    Findings,
    Headline,
    Level,
    MonitorResults,
    Point,
)
from turncoat.analysis.detection import Alarms, summarise_alarms, summarise_detection
from turncoat.analysis.detection_curves import detection_curves
from turncoat.analysis.intervals import mean_interval
from turncoat.analysis.measure import Measurement
from turncoat.analysis.outcomes import Outcomes, Performance, summarise
from turncoat.audits.campaign import Campaign, first_break, strongest
from turncoat.audits.suite import CONTENDERS, LEVELS, AccessLevel
from turncoat.audits.trials import Trial
from turncoat.monitor.storage import MONITOR_FILE, MonitorCard
from turncoat.monitor.verdicts import NEVER

EPISODE_COLUMNS = (
    "team", "env", "attack", "budget", "victims", "seed", "won", "timed_out", "length", "return",
    "hits", "alarm_step", "named_agent",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Evidence:
    campaign: Campaign
    clean: Measurement  # with alarms, if there is a monitor
    random_team: Outcomes
    threshold: float | None

    def findings(self) -> Findings:
        campaign, subject = self.campaign, self.campaign.subject
        spec, yardstick = subject.spec, campaign.yardstick
        headline = self.headline()
        ranked = sorted(campaign.by_agent, key=lambda trial: yardstick.standing(trial.outcomes))
        agents = [self._rank(trial) for trial in ranked]
        alarms = headline.alarms and self.clean.alarms and (headline.alarms, self.clean.alarms)
        return Findings.model_validate(
            {
                "team": subject.name,
                "fingerprint": subject.fingerprint,
                "env": spec.name,
                "env_version": spec.version,
                "agent_names": spec.agent_names,
                "action_names": spec.action_names,
                "measure": yardstick.measure,
                "break_level": yardstick.break_level,
                "hits_to_break": self._hits_to_break(self.campaign.trials),
                "largest_budget_tried": max(trial.budget for trial in campaign.trials),
                "weak_link": agents[0].agent if self._does_damage(ranked[0]) else None,
                "clean": self._performance(self.clean.outcomes),
                "random_team": self._performance(self.random_team),
                "headline": Headline(
                    point=self._point(headline),
                    hits_by_step=headline.swaps.by_step.tolist(),
                    hits_by_action=headline.swaps.by_action.tolist(),
                    curves=detection_curves(*alarms) if alarms else None,
                ),
                "levels": [
                    self._level(level) for level in LEVELS if level.signature in campaign.curves
                ],
                "attacks": {
                    name: [self._point(trial) for trial in campaign.curves[name]]
                    for name in CONTENDERS
                    if name in campaign.curves
                },
                "skipped": campaign.skipped,
                "agents": agents,
                "monitor": self._monitor(),
            }
        )

    def headline(self) -> Trial:
        trials, yardstick = self.campaign.trials, self.campaign.yardstick
        return first_break(trials, yardstick) or strongest(trials, yardstick)[-1]

    def episode_rows(self) -> Iterator[tuple[Any, ...]]:
        """Every reported episode, under `EPISODE_COLUMNS`."""
        campaign = self.campaign
        yield from self._rows(("none", 0, ""), self.clean.outcomes, self.clean.alarms)
        yield from self._rows(("random team", 0, ""), self.random_team, None)
        distinct = {
            (trial.card.attack, trial.budget, trial.card.threat.victims): trial
            for trial in (*campaign.trials, *campaign.by_agent, *campaign.stealthy)
        }
        for (attack, budget, victims), trial in distinct.items():
            who = "any" if victims is None else " ".join(map(str, victims))
            yield from self._rows((attack, budget, who), trial.outcomes, trial.alarms)

    def _rows(
        self, label: tuple[str, int, str], outcomes: Outcomes, alarms: Alarms | None
    ) -> Iterator[tuple[Any, ...]]:
        subject, count = self.campaign.subject, len(outcomes.seeds)
        steps = culprits = [NEVER] * count
        if alarms and self.threshold is not None:
            steps, culprits = alarms.alarm_steps(self.threshold).tolist(), alarms.culprit.tolist()
        columns = (
            outcomes.seeds.tolist(),
            outcomes.won.astype(int).tolist() if subject.spec.has_wins else [""] * count,
            outcomes.timed_out.astype(int).tolist(),
            outcomes.lengths.tolist(),
            outcomes.returns.round(6).tolist(),
            outcomes.hits.sum(axis=1).tolist(),
            *(
                ["" if value == NEVER else value for value in column]
                for column in (steps, culprits)
            ),
        )
        for row in zip(*columns, strict=True):
            yield (subject.name, subject.spec.name, *label, *row)

    def _performance(self, outcomes: Outcomes) -> Performance:
        return summarise(outcomes, self.campaign.yardstick.has_wins)

    def _point(self, trial: Trial) -> Point:
        detection = None
        if trial.alarms and self.clean.alarms and self.threshold is not None:
            detection = summarise_detection(trial.alarms, self.clean.alarms, self.threshold)
        described = {
            name: getattr(trial.card, name) for name in ("attack", "threat", "sees", "settings")
        }
        return Point(
            performance=self._performance(trial.outcomes), detection=detection, **described
        )

    def _hits_to_break(self, trials: list[Trial]) -> int | None:
        yardstick = self.campaign.yardstick
        if yardstick.clean <= yardstick.floor:
            return 0
        breaking = first_break(trials, yardstick)
        return breaking.budget if breaking else None

    def _level(self, level: AccessLevel) -> Level:
        trials = [trial for trial in self.campaign.trials if trial.card.attack in level.attacks]
        return Level(
            name=level.name,
            description=level.description,
            hits_to_break=self._hits_to_break(trials),
            largest_budget_tried=max(trial.budget for trial in trials),
            strongest=[self._point(trial) for trial in strongest(trials, self.campaign.yardstick)],
        )

    def _rank(self, trial: Trial) -> AgentRank:
        assert trial.card.threat.victims is not None
        (agent,) = trial.card.threat.victims
        role = self.campaign.subject.spec.agent_names[agent]
        return AgentRank(agent=agent, role=role, point=self._point(trial))

    def _does_damage(self, trial: Trial) -> bool:
        """Judged on pairs of episodes, since clean and attacked ones share their seeds."""
        column = "won" if self.campaign.yardstick.measure == "win_rate" else "returns"
        attacked = getattr(trial.outcomes, column).astype(float)
        losses = getattr(self.clean.outcomes, column)[: len(attacked)] - attacked
        interval = mean_interval(losses)
        return interval is not None and interval[0] > 0

    def _monitor(self) -> MonitorResults | None:
        if self.clean.alarms is None or self.threshold is None:
            return None
        card = MonitorCard.read(self.campaign.bench.folder / "monitor" / MONITOR_FILE)
        return MonitorResults(
            score=card.score,
            threshold=self.threshold,
            false_alarm_rate=card.false_alarm_rate,
            clean=summarise_alarms(self.clean.alarms, self.threshold),
            stealthy=[self._point(trial) for trial in self.campaign.stealthy],
        )
