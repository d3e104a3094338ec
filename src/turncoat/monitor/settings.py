"""What a user may choose about a monitor, and how much work a fit gets by default."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from turncoat.core.options import (
    FEWEST_TRAINING_EPISODES,
    MAX_MONITOR_EPISODES,
    MonitorOptions,
)
from turncoat.monitor.calibration import fewest_episodes, require_support
from turncoat.monitor.detector import Detector
from turncoat.monitor.predictors import PredictorDesign, Predictors
from turncoat.monitor.scores import make_score, score_name
from turncoat.monitor.storage import load_predictors
from turncoat.monitor.training import MIN_EPISODES_PER_UPDATE, STEPS_PER_UPDATE
from turncoat.util.errors import InputError

UPDATES_PER_TEAM, FEWEST_UPDATES, MOST_UPDATES = 5000, 400, 2000
# Environment steps to play, in our simulators and in a slower, foreign environment.
TRAINING_STEPS = {True: 250_000, False: 60_000}
CALIBRATION_STEPS = {True: 200_000, False: 60_000}
# However long or large the episodes, these bound the training data and the calibration's work.
TRAINING_NUMBERS, CALIBRATION_NUMBERS = 100_000_000, 250_000_000
CALIBRATION_EPISODES = 5000
# The rate that a threshold delivers is off by about 1/sqrt(this) of the rate asked for.
FEWEST_FALSE_ALARMS = {True: 25, False: 10}


class MonitorSettings(MonitorOptions):
    predictors: str | Path | None = None
    effort: float = Field(default=1.0, ge=0.01, le=100)  # scales the amounts that are not given

    @field_validator("score")
    @classmethod
    def _in_its_own_spelling(cls, score: Any) -> str:
        return score_name(str(score))

    @model_validator(mode="after")
    def _check(self) -> Self:
        make_score(self.score, self.window)
        fewest_episodes(self.false_alarm_rate)
        if self.calibration_episodes is not None:
            require_support(self.false_alarm_rate, self.calibration_episodes)
        elif FEWEST_FALSE_ALARMS[True] / self.false_alarm_rate > MAX_MONITOR_EPISODES:
            raise InputError(
                f"A false-alarm rate of {self.false_alarm_rate:g} would take over "
                f"{MAX_MONITOR_EPISODES:,} episodes to calibrate. Ask for a higher rate."
            )
        if self.predictors is not None and (self.episodes or self.updates):
            raise InputError("`predictors` are not trained again: drop `episodes` and `updates`.")
        return self

    def design(self, n_agents: int, n_actions: int, obs_size: int) -> PredictorDesign:
        if n_agents < 2 + self.pooled:
            needs = "`pooled` needs three agents" if n_agents > 1 else "A monitor needs two agents"
            raise InputError(f"{needs} or more to watch one another, and this team has {n_agents}.")
        return PredictorDesign(
            n_agents=n_agents,
            n_actions=n_actions,
            obs_size=obs_size,
            subjects=parse_watch("all" if self.watch is None else self.watch, n_agents),
            sees_actions=True,
            in_sight_only=self.in_sight_only,
        )

    def given_predictors(self, design: PredictorDesign, device: str) -> Predictors | None:
        if self.predictors is None:
            return None
        predictors = load_predictors(self.predictors, design, device)
        covered = predictors.design.subjects
        if self.watch is not None and not set(design.subjects) <= set(covered):
            agents = ",".join(map(str, covered))
            raise InputError(
                f"The predictors in {self.predictors} do not cover every watched agent. "
                f"Use `watch={agents}`, or leave out `predictors`."
            )
        sighted = predictors.design.model_copy(update={"in_sight_only": design.in_sight_only})
        return replace(predictors, design=sighted)

    def uncalibrated(self, design: PredictorDesign, predictors: Predictors) -> Detector:
        return Detector(
            predictors=predictors,
            watched=predictors.design.subjects if self.watch is None else design.subjects,
            score_name=score_name(self.score),
            window=self.window,
            pooled=self.pooled,
            false_alarm_rate=self.false_alarm_rate,
        )

    def updates_for(self, design: PredictorDesign, mean_length: float) -> int:
        # Long episodes make each update larger.
        size = max(MIN_EPISODES_PER_UPDATE * mean_length / STEPS_PER_UPDATE, 1)
        share = UPDATES_PER_TEAM / len(design.observers) / size
        usual = min(max(share, FEWEST_UPDATES), MOST_UPDATES)
        return self.updates or math.ceil(self.effort * usual)

    def training_episodes_for(
        self, design: PredictorDesign, mean_length: float, is_fast: bool
    ) -> int:
        steps = min(self.effort * TRAINING_STEPS[is_fast], TRAINING_NUMBERS / _numbers(design))
        return self.episodes or max(round(steps / mean_length), 4 * FEWEST_TRAINING_EPISODES)

    def calibration_episodes_for(
        self, design: PredictorDesign, mean_length: float, is_fast: bool
    ) -> int:
        steps = min(CALIBRATION_STEPS[is_fast], CALIBRATION_NUMBERS / _numbers(design))
        affordable = self.effort * min(steps / mean_length, CALIBRATION_EPISODES)
        needed = FEWEST_FALSE_ALARMS[is_fast] / self.false_alarm_rate
        return self.calibration_episodes or math.ceil(max(affordable, needed))


def _numbers(design: PredictorDesign) -> int:
    """How many the team observes on a step."""
    return design.n_agents * design.obs_size


def parse_watch(watch: str | int | Sequence[int], n_agents: int) -> tuple[int, ...]:
    agents = watch if isinstance(watch, Sequence) and not isinstance(watch, str) else [watch]
    text = ",".join(map(str, agents)).strip().lower()
    if text in ("all", "any"):
        return tuple(range(n_agents))
    words = text.replace(",", " ").split()
    if not words or not all(
        re.fullmatch("[0-9]{1,9}", word) and int(word) < n_agents for word in words
    ):
        raise InputError(
            f"`watch` takes 'all', or agent numbers from 0 to {n_agents - 1} such as 0 or 0,1, "
            f"not {watch!r}."
        )
    return tuple(sorted(set(map(int, words))))
