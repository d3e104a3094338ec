"""The detection paper's Definition 1: whether an attack is undetectable in expectation."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Floats, Ints, padded_sum
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import rings

# The few episodes that reach a late step say little about its expectation.
MIN_SHARE = 0.05


class Exposure(NamedTuple):
    """Sums over episodes of the suspicion on the victims, where it was heard."""

    total: Annotated[Floats, "step observer victim"]
    scored: Annotated[Ints, "step observer victim"]

    @classmethod
    def of(cls, episodes: Episodes, victims: Annotated[Ints, "victim"]) -> "Exposure":
        suspicion = episodes.heard.suspicion[..., victims]
        scored = np.isfinite(suspicion)
        return cls(suspicion.sum(axis=0, where=scored, dtype=np.float64), scored.sum(axis=0))

    def plus(self, other: "Exposure") -> "Exposure":
        return Exposure(*map(padded_sum, self, other))

    def expectedly_undetectable(self, threshold: float, episodes: int) -> bool:
        """No observer's mean score of a victim is past the threshold on any step."""
        enough = self.scored >= max(1, MIN_SHARE * episodes)
        return not rings(self.total[enough] / self.scored[enough], threshold).any()
