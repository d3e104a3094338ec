"""The whole team's monitor, for batches of episodes."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.choices import best_legal
from turncoat.core.monitor import Forecast, Preview, Reading
from turncoat.core.options import DEFAULT_SCORE
from turncoat.core.spaces import Actions
from turncoat.core.team import Sight
from turncoat.monitor.calibration import conformal_threshold
from turncoat.monitor.evidence import RatioWeights
from turncoat.monitor.kernels import UNSCORED, step_scores_of
from turncoat.monitor.normality import Normality, step_scores
from turncoat.monitor.pooling import leave_one_out, unanimous
from turncoat.monitor.predictors import UNSEEN, Predictors
from turncoat.monitor.score import Score
from turncoat.monitor.scores import make_score
from turncoat.monitor.user_score import UserScore


class DetectorMemory(NamedTuple):
    hidden: Annotated[Floats, "row observer hidden"]
    in_view: Annotated[Bools, "row observer subject"]  # on the step last forecast
    state: Annotated[Floats, "row observer subject state"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Detector:
    """Meets `core.monitor.Monitor`. Without `clean_peaks` it scores, but raises no alarm."""

    predictors: Predictors
    watched: tuple[int, ...]
    score_name: str = DEFAULT_SCORE
    own_score: UserScore | None = None  # in place of the table's
    window: int | None = None
    weights: RatioWeights | None = None  # of the default score's ratios
    pooled: bool = False
    false_alarm_rate: float = 0.05
    # The highest suspicion in each calibration episode.
    clean_peaks: Annotated[Floats, "episode"] | None = field(default=None, repr=False)
    # What it was calibrated for, as in `Subject.identity`; None if that was a log.
    team: str | None = None
    env: str | None = None
    env_version: str | None = None

    @cached_property
    def test(self) -> Score:
        return self.own_score or make_score(self.score_name, self.window, self.weights)

    @cached_property
    def threshold(self) -> float:
        if self.clean_peaks is None:
            return math.inf
        return conformal_threshold(self.clean_peaks, self.false_alarm_rate)

    @property
    def step_score_floor(self) -> float | None:
        return -self.threshold if isinstance(self.test, Normality) else None

    @cached_property
    def pairs(self) -> Annotated[Bools, "observer subject"]:
        agents = np.arange(self.predictors.design.n_agents)
        return np.isin(agents, self.watched) & (agents[:, None] != agents)

    def at_rate(self, false_alarm_rate: float) -> "Detector":
        """The same monitor with another threshold, from the same calibration episodes."""
        return replace(self, false_alarm_rate=false_alarm_rate)

    def start(self, rows: int) -> DetectorMemory:
        design = self.predictors.design
        pairs = (rows, design.n_agents, design.n_agents)
        return DetectorMemory(
            hidden=np.zeros((rows, design.n_agents, self.predictors.memory_size), np.float32),
            in_view=np.zeros(pairs, bool),
            state=np.zeros((*pairs, self.test.state_size(design.n_actions)), np.float32),
        )

    def predict(
        self,
        sight: Sight,
        visible: Annotated[Bools, "row observer subject"] | None,
        memory: Memory,
    ) -> tuple[Forecast, Memory]:
        design = self.predictors.design
        in_view = design.in_view(sight.alive, visible)
        seen_actions = np.where(memory.in_view, sight.last_action[:, None], UNSEEN)
        log_probs = np.zeros((*in_view.shape, design.n_actions), np.float32)
        hidden = memory.hidden.copy()
        by_place = hidden.reshape(sight.alive.size, -1), log_probs.reshape(-1, *log_probs.shape[2:])
        for observer in np.flatnonzero(self.pairs.any(axis=1)).tolist():
            if (rows := np.flatnonzero(sight.alive[:, observer])).size:
                places = rows * design.n_agents + observer
                inputs = design.inputs(sight.obs, seen_actions[rows, observer], places)
                self.predictors.forecast(observer, inputs, *by_place)
        forecast = Forecast(log_probs, in_view & self.pairs)
        memory = memory._replace(hidden=hidden, in_view=in_view)
        return (leave_one_out(forecast) if self.pooled else forecast), memory

    def score(
        self, forecast: Forecast, executed: Annotated[Actions, "row agent *dim"], memory: Memory
    ) -> tuple[Reading, Memory]:
        shape, pairs = forecast.scored.shape, forecast.scored.size
        actions = np.where(forecast.scored, executed[:, None], UNSCORED).ravel()
        log_probs = np.ascontiguousarray(forecast.log_probs).reshape(pairs, -1)
        state, suspicion = self.test.advance_all(
            memory.state.reshape(pairs, -1), log_probs, actions
        )
        reading = Reading(
            step_scores_of(log_probs, actions).reshape(shape),
            self._agreed(suspicion.reshape(shape), np.arange(executed.shape[1])),
        )
        return reading, memory._replace(state=state.reshape(memory.state.shape))

    def preview(
        self,
        forecast: Forecast,
        victims: Annotated[Ints, "victim"],
        memory: Memory,
        points: Annotated[Floats, "row victim action dim"] | None = None,
    ) -> Preview:
        scored = forecast.scored[:, :, victims]
        rows, observers, places = np.nonzero(scored)
        pairs = rows, observers, victims[places]
        log_probs = forecast.log_probs[pairs]
        scores = np.zeros((*scored.shape, log_probs.shape[1]), np.float32)
        suspicion = np.full_like(scores, -np.inf)
        scores[scored] = step_scores(log_probs)
        suspicion[scored] = self.test.preview(memory.state[pairs], log_probs)
        heard = Reading(scores, self._agreed(suspicion, victims)).heard(forecast.silent)
        return Preview(heard.step_scores, heard.suspicion.max(axis=1))

    def expected(
        self, forecast: Forecast, legal: Annotated[Bools, "row agent action"]
    ) -> Annotated[Actions, "row agent *dim"]:
        return best_legal((np.exp(forecast.log_probs) * forecast.scored[..., None]).sum(1), legal)

    def forget(self, memory: Memory, subjects: Annotated[Bools, "row subject"]) -> Memory:
        return memory._replace(state=np.where(subjects[:, None, :, None], 0, memory.state))

    def _agreed(
        self,
        suspicion: Annotated[Floats, "row observer subject ..."],
        subjects: Annotated[Ints, "subject"],
    ) -> Annotated[Floats, "row observer subject ..."]:
        # Calibration sees every pool apart: a liar can do no more than leave its verdict to the
        # most suspicious of them, so the false-alarm rate holds whatever the liar says.
        if self.pooled and self.clean_peaks is not None:
            return unanimous(suspicion, subjects)
        return suspicion
