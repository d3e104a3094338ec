"""The whole team's monitor, where actions are continuous."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.choices import log_softmax
from turncoat.core.monitor import Forecast, Preview, Reading
from turncoat.core.team import Sight
from turncoat.monitor.density import COMPONENTS, PER_DIM, mixture_of, mode_of
from turncoat.monitor.density_evidence import judge
from turncoat.monitor.detector import Detector
from turncoat.monitor.evidence import FULL_WEIGHTS, Evidence
from turncoat.monitor.normality import Normality
from turncoat.monitor.predictors import PredictorDesign
from turncoat.nets.stepping import step


class DensityDetector(Detector):
    """Its forecasts hold a `density.Mixture` for each pair."""

    def predict(
        self,
        sight: Sight,
        visible: Annotated[Bools, "row observer subject"] | None,
        memory: Memory,
    ) -> tuple[Forecast, Memory]:
        design = self.predictors.design
        in_view, hidden = design.in_view(sight.alive, visible), memory.hidden.copy()
        mixtures = np.zeros(
            (*in_view.shape, COMPONENTS, 1 + PER_DIM * design.n_actions), np.float32
        )
        for observer in np.flatnonzero(self.pairs.any(axis=1)).tolist():
            if (rows := np.flatnonzero(sight.alive[:, observer])).size:
                seen = design.seen(sight.last_action[rows], memory.in_view[rows, observer])
                own = hidden[rows, observer]
                forecast = self.forecast(observer, sight.obs[rows, observer], seen, own)
                mixtures[rows[:, None], observer, design.subjects] = forecast
                hidden[rows, observer] = own
        forecasts = Forecast(mixtures, in_view & self.pairs)
        return forecasts, memory._replace(hidden=hidden, in_view=in_view)

    def forecast(
        self,
        observer: int,
        obs: Annotated[Floats, "row obs"],
        seen: Annotated[Floats, "row agent dim+1"],
        hidden: Annotated[Floats, "row hidden"],
    ) -> Annotated[Floats, "row subject component parameter"]:
        """For the design's subjects. It advances `hidden` in place."""
        design, nets, device = self.predictors.design, self.predictors.nets, self.predictors.device
        outputs = step(nets[observer], design.inputs(obs, seen), hidden, device)
        blocks = outputs.reshape(len(obs), len(design.subjects), -1)
        return mixture_of(blocks, seen[:, design.subjects, :-1])

    def score(
        self, forecast: Forecast, executed: Annotated[Floats, "row agent dim"], memory: Memory
    ) -> tuple[Reading, Memory]:
        scored, state = forecast.scored, memory.state.copy()
        rows, _, subjects = np.nonzero(scored)
        bins = self.predictors.design.bins(executed, slice(None))[rows, subjects]
        reading = _unscored(scored.shape)
        state[scored], reading.step_scores[scored], reading.suspicion[scored] = self.advance(
            state[scored], forecast.log_probs[scored], bins
        )
        return reading, memory._replace(state=state)

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        mixtures: Annotated[Floats, "pair component parameter"],
        bins: Annotated[Ints, "pair dim"],
    ) -> tuple[
        Annotated[Floats, "pair state"], Annotated[Floats, "pair"], Annotated[Floats, "pair"]
    ]:
        """The next state, the step scores and the suspicion."""
        after, (scores, suspicion) = self._judged(state, mixtures, bins[:, None])
        if isinstance(self.test, Normality):
            after, suspicion[:, 0] = self.test.add(state, scores[:, 0])
        return after, scores[:, 0], suspicion[:, 0]

    def preview(
        self,
        forecast: Forecast,
        victims: Annotated[Ints, "victim"],
        memory: Memory,
        points: Annotated[Floats, "row victim action dim"] | None = None,
    ) -> Preview:
        assert points is not None
        scored = forecast.scored[:, :, victims]
        if forecast.silent is not None:
            scored = scored & ~forecast.silent[..., None]
        rows, observers, places = np.nonzero(scored)
        pairs = rows, observers, victims[places]
        bins = self.predictors.design.bins(points, victims[:, None])[rows, places]
        _, (scores, suspicion) = self._judged(memory.state[pairs], forecast.log_probs[pairs], bins)
        if isinstance(self.test, Normality):
            suspicion = self.test.suspicion_after(memory.state[pairs], scores)
        heard = _unscored((*scored.shape, points.shape[2]))
        heard.step_scores[scored], heard.suspicion[scored] = scores, suspicion
        return Preview(heard.step_scores, heard.suspicion.max(axis=1))

    def expected(
        self, forecast: Forecast, legal: Annotated[Bools, "row agent action"]
    ) -> Annotated[Floats, "row agent dim"]:
        """The surest observer's, since an average of two likely actions may be an unlikely one."""
        box, mixtures = self.predictors.design.box, forecast.log_probs
        assert box is not None
        weights = np.where(forecast.scored[..., None], log_softmax(mixtures[..., 0]), -np.inf)
        observers = weights.max(axis=3).argmax(axis=1)
        rows, subjects = np.indices(observers.shape)
        components = weights[rows, observers, subjects].argmax(axis=-1)
        unit = mode_of(mixtures[rows, observers, subjects, components])
        return box.clip(box.centre + unit * box.width / 2)

    def _judged(
        self,
        state: Annotated[Floats, "pair state"],
        mixtures: Annotated[Floats, "pair component parameter"],
        bins: Annotated[Ints, "pair candidate dim"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "2 pair candidate"]]:
        if isinstance(self.test, Normality):  # it takes the step scores alone
            state = np.zeros((len(state), Evidence().state_size(bins.shape[2])), np.float32)
        after, arrays = state.copy(), map(np.ascontiguousarray, (state, mixtures, bins))
        return after, judge(*arrays, self.weights or FULL_WEIGHTS, after)


def _unscored(shape: tuple[int, ...]) -> Reading:
    return Reading(np.zeros(shape, np.float32), np.full(shape, -np.inf, np.float32))


def detector_type(design: PredictorDesign) -> type[Detector]:
    return DensityDetector if design.box else Detector
