"""What a user may choose about a monitor."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from turncoat.core.options import MAX_MONITOR_EPISODES, MonitorOptions
from turncoat.monitor.calibration import fewest_episodes, require_support
from turncoat.monitor.density_detector import detector_type
from turncoat.monitor.detector import Detector
from turncoat.monitor.predictors import Bounds, PredictorDesign, Predictors
from turncoat.monitor.scores import is_users, make_score, score_name, users_score
from turncoat.monitor.storage import load_predictors
from turncoat.monitor.user_score import UserScore
from turncoat.util.errors import InputError

# The rate that a threshold delivers is off by about 1/sqrt(this) of the rate asked for.
FEWEST_FALSE_ALARMS = {True: 25, False: 10}


class MonitorSettings(MonitorOptions):
    predictors: str | Path | None = None
    effort: float = Field(default=1.0, ge=0.01, le=100)  # scales the amounts that are not given

    @field_validator("score")
    @classmethod
    def _in_its_own_spelling(cls, score: Any) -> Any:
        return score if is_users(score) else score_name(score)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.own_score() is None:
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

    def own_score(self) -> UserScore | None:
        return users_score(self.score, self.window) if is_users(self.score) else None

    def design(
        self, n_agents: int, n_actions: int, obs_size: int, bounds: Bounds | None = None
    ) -> PredictorDesign:
        if n_agents < 2 + self.pooled:
            needs = "`pooled` needs three agents" if n_agents > 1 else "A monitor needs two agents"
            raise InputError(f"{needs} or more to watch one another, and this team has {n_agents}.")
        if bounds and (self.pooled or is_users(self.score)):
            what = "`pooled`" if self.pooled else "A `score` of your own"
            raise InputError(f"{what} needs discrete actions, and these are continuous: drop it.")
        if own := self.own_score():
            own.sample_suspicion(n_actions)  # so that a faulty one fails before the fit
        return PredictorDesign(
            n_agents=n_agents,
            n_actions=n_actions,
            obs_size=obs_size,
            subjects=parse_watch("all" if self.watch is None else self.watch, n_agents),
            sees_actions=True,
            in_sight_only=self.in_sight_only,
            bounds=bounds,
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
        own = self.own_score()
        return detector_type(design)(
            predictors=predictors,
            watched=predictors.design.subjects if self.watch is None else design.subjects,
            score_name=own.name if own else self.score,
            own_score=own,
            window=self.window,
            pooled=self.pooled,
            false_alarm_rate=self.false_alarm_rate,
        )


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
