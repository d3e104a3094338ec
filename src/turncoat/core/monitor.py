"""What a monitor is: observers that predict their teammates' actions, then judge what they see.

The alarm is defined here alone. It rings on a step when an observer that is not silent holds a
suspicion above the threshold. An agent is silent from the step of its first hit on, since a
traitor would not give itself or another away. Being a possible victim silences nobody.
"""

from typing import Annotated, NamedTuple, Protocol

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.sight import Sight
from turncoat.core.spaces import Actions

NEVER = -1  # in place of a step


class Forecast(NamedTuple):
    """What every observer expects of every subject on this step."""

    log_probs: Annotated[Floats, "row observer subject action"]  # in a box, a density's parameters
    scored: Annotated[Bools, "row observer subject"]  # watched, both alive, and not itself
    silent: Annotated[Bools, "row observer"] | None = None  # for `preview` to leave out

    def excusing(self, subjects: Annotated[Bools, "row subject"]) -> "Forecast":
        return self._replace(scored=self.scored & ~subjects[:, None])


class Reading(NamedTuple):
    """The judgement of one step."""

    # The paper's z = log p(action taken) - log max p; 0 where the pair is not scored.
    step_scores: Annotated[Floats, "row observer subject"]
    # Above the monitor's threshold it raises the alarm; -inf where the pair is not scored.
    suspicion: Annotated[Floats, "row observer subject"]

    def heard(self, silent: Annotated[Bools, "row observer"] | None) -> "Reading":
        """As if the silent had scored nobody. Row and subject may each be several axes."""
        if silent is None or not silent.any():
            return self
        mute = silent.reshape(silent.shape + (1,) * (self.suspicion.ndim - silent.ndim))
        return Reading(np.where(mute, 0, self.step_scores), np.where(mute, -np.inf, self.suspicion))

    @property
    def level(self) -> Annotated[Floats, "row"]:
        """The highest suspicion, which is what the alarm listens to."""
        return self.suspicion.max(axis=(-2, -1))


def rings(suspicion: Annotated[Floats, "..."], threshold: float) -> Annotated[Bools, "..."]:
    """Whether a suspicion that is heard raises the alarm."""
    return suspicion > threshold


def first_step(
    happened: Annotated[Bools | np.bool_, "episode step ..."],
) -> Annotated[Ints, "episode ..."]:
    return np.where(np.any(happened, axis=1), np.argmax(happened, axis=1), NEVER)


class Preview(NamedTuple):
    """What would be heard of each action of some subjects, for an attacker that knows it."""

    step_scores: Annotated[Floats, "row observer victim action"]
    suspicion: Annotated[Floats, "row victim action"]  # the highest among the observers


class Monitor(Protocol):
    """Weights and settings only. No method changes the memory that it is given."""

    @property
    def threshold(self) -> float: ...

    @property
    def step_score_floor(self) -> float | None:
        """The paper's β, if the alarm is a mean of step scores falling below it."""

    def start(self, rows: int) -> Memory: ...

    def predict(
        self,
        sight: Sight,
        visible: Annotated[Bools, "row observer subject"] | None,
        memory: Memory,
    ) -> tuple[Forecast, Memory]:
        """Forecast this step. `sight.last_action` holds what was executed."""

    def score(
        self, forecast: Forecast, executed: Annotated[Actions, "row agent *dim"], memory: Memory
    ) -> tuple[Reading, Memory]:
        """Judge the step, given the memory that `predict` returned."""

    def preview(
        self,
        forecast: Forecast,
        victims: Annotated[Ints, "victim"],
        memory: Memory,
        points: Annotated[Floats, "row victim action dim"] | None = None,
    ) -> Preview:
        """What `score` would say of each action that the victims could take, or of `points`."""

    def expected(
        self, forecast: Forecast, legal: Annotated[Bools, "row agent action"]
    ) -> Annotated[Actions, "row agent *dim"]:
        """Each subject's likeliest action, to the observers that score it. For responses."""

    def forget(self, memory: Memory, subjects: Annotated[Bools, "row subject"]) -> Memory:
        """Without the evidence against these. For responses."""
