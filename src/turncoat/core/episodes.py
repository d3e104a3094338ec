"""The record of played episodes. Metrics, learning, reports and replays all derive from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import Step

# The bulky parts, which are kept only on request.
Detail = Literal["observations", "state", "scores", "frames", "notes"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Episodes:
    """Arrays padded to the longest episode: with zeros, but `suspicion` with -inf."""

    seeds: Annotated[Seeds, "episode"]
    lengths: Annotated[Ints, "episode"]
    won: Annotated[Bools, "episode"]
    timed_out: Annotated[Bools, "episode"]
    attack_start: Annotated[Ints, "episode"]
    rewards: Annotated[Floats, "episode step"]
    alive: Annotated[Bools, "episode step agent"]
    intended: Annotated[Ints, "episode step agent"]
    executed: Annotated[Ints, "episode step agent"]

    # With a monitor: its `Reading` of each step.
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
    def hits(self) -> Annotated[Bools, "episode step agent"]:
        """Where a living agent's executed action differs from the one it intended."""
        return self.alive & (self.executed != self.intended)
