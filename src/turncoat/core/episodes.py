"""The record of played episodes. Metrics, learning, reports and replays all derive from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import Step
from turncoat.core.monitor import Reading, first_step, rings
from turncoat.core.spaces import Actions, Box
from turncoat.util.errors import InputError

# The bulky parts, which are kept only on request.
Detail = Literal["observations", "state", "scores", "frames", "notes"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Episodes:
    """Arrays padded to the longest episode: with zeros, but suspicion and its level with -inf."""

    seeds: Annotated[Seeds, "episode"]
    lengths: Annotated[Ints, "episode"]
    won: Annotated[Bools, "episode"]
    timed_out: Annotated[Bools, "episode"]
    attack_start: Annotated[Ints, "episode"]
    alarm_step: Annotated[Ints, "episode"]  # of the first alarm; NEVER without one, or a monitor
    rewards: Annotated[Floats, "episode step"]  # as precise as the environment gave them
    alive: Annotated[Bools, "episode step agent"]
    intended: Annotated[Actions, "episode step agent *dim"]
    attacked: Annotated[Actions, "episode step agent *dim"]  # what the attack made of `intended`
    executed: Annotated[Actions, "episode step agent *dim"]  # what the environment was given
    hits: Annotated[Bools, "episode step agent"]  # what the budget paid for
    silent: Annotated[Bools, "episode step agent"]  # hit by now, be it before a fork began
    box: Box | None = None  # where actions are continuous
    # In a box, under attack: the candidate that each hit was or came nearest to, and 0 for no hit.
    candidates: Annotated[Ints, "episode step agent"] | None = None

    # With a monitor: its `Reading` of each step, the silent included, and the level of the rest.
    alarm_level: Annotated[Floats, "episode step"] | None = None
    step_scores: Annotated[Floats, "episode step observer subject"] | None = None
    suspicion: Annotated[Floats, "episode step observer subject"] | None = None

    # With "observations". They are the true ones, before any perturbation.
    obs: Annotated[Floats, "episode step agent obs"] | None = None
    legal: Annotated[Bools, "episode step agent action"] | None = None
    visible: Annotated[Bools, "episode step observer subject"] | None = None
    final: Step | None = None  # what each episode's last step returned

    state: Annotated[Floats, "episode step state"] | None = None  # with "state"
    scores: Annotated[Floats, "episode step agent action"] | None = None  # with "scores"
    # With "frames": the map before each step, and after the last.
    frames: Annotated[Floats, "episode step+1 entity field"] | None = None
    # With "notes": what the attack noted down, each as "episode step ...".
    notes: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def returns(self) -> Annotated[Floats, "episode"]:
        # A running sum does not depend on the padding, as NumPy's pairwise sum would.
        return self.rewards.cumsum(axis=1, dtype=np.float64)[:, -1]

    @property
    def played(self) -> Annotated[Bools, "episode step"]:
        """False on the padding."""
        return np.arange(self.rewards.shape[1]) < self.lengths[:, None]

    @property
    def intended_numbers(self) -> Annotated[Ints, "episode step agent"]:
        """As attacks number actions. In a box, what was intended is always candidate 0."""
        return self.intended if self.intended.ndim == 3 else np.zeros(self.hits.shape, np.int64)

    @property
    def attacked_numbers(self) -> Annotated[Ints, "episode step agent"]:
        if self.attacked.ndim == 3:
            return self.attacked
        return self.intended_numbers if self.candidates is None else self.candidates

    @property
    def readings(self) -> Reading:
        if self.step_scores is None or self.suspicion is None:
            raise InputError("These episodes hold no suspicion: play them with a monitor.")
        return Reading(self.step_scores, self.suspicion)

    @property
    def heard(self) -> Reading:
        return self.readings.heard(self.silent)

    def read_as(self, readings: Reading, threshold: float) -> "Episodes":
        """The same play with other readings, and the alarm that they would have raised."""
        level = readings.heard(self.silent).level
        alarm_step = first_step(rings(level, threshold))
        return replace(self, **readings._asdict(), alarm_level=level, alarm_step=alarm_step)
