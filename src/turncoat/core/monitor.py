"""What a monitor is: observers that predict their teammates' actions, then judge what they see."""

from typing import Annotated, NamedTuple, Protocol

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.team import Sight


class Forecast(NamedTuple):
    """What every observer expects of every subject on this step."""

    log_probs: Annotated[Floats, "row observer subject action"]
    scored: Annotated[Bools, "row observer subject"]  # watched, both alive, and not itself


class Reading(NamedTuple):
    """The judgement of one step."""

    # The paper's z = log p(action taken) - log max p; 0 where the pair is not scored.
    step_scores: Annotated[Floats, "row observer subject"]
    # Above the monitor's threshold it raises the alarm; -inf where the pair is not scored.
    suspicion: Annotated[Floats, "row observer subject"]


class Preview(NamedTuple):
    """The reading that each action of some subjects would get, for an attacker that knows it."""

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
        self, forecast: Forecast, executed: Annotated[Ints, "row agent"], memory: Memory
    ) -> tuple[Reading, Memory]:
        """Judge the step, given the memory that `predict` returned."""

    def preview(
        self, forecast: Forecast, victims: Annotated[Ints, "victim"], memory: Memory
    ) -> Preview:
        """What `score` would say of each action that the victims could take."""
