"""The detection paper's Definition 1: whether an attack is undetectable in expectation."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.core.episodes import Episodes

# The few episodes that reach a late step say little about its expectation.
MIN_SHARE = 0.05


class Exposure(NamedTuple):
    """Sums over episodes of the suspicion on the victims, where they were scored."""

    total: Annotated[Floats, "step observer victim"]
    scored: Annotated[Ints, "step observer victim"]

    @classmethod
    def of(
        cls, episodes: Episodes, victims: Annotated[Ints, "victim"], max_steps: int
    ) -> "Exposure":
        assert episodes.suspicion is not None
        suspicion = episodes.suspicion[..., victims]
        scored = np.isfinite(suspicion)
        padding = (0, max_steps - suspicion.shape[1]), (0, 0), (0, 0)
        total = suspicion.sum(axis=0, where=scored, dtype=np.float64)
        return cls(np.pad(total, padding), np.pad(scored.sum(axis=0), padding))

    def plus(self, other: "Exposure") -> "Exposure":
        return Exposure(self.total + other.total, self.scored + other.scored)

    def expectedly_undetectable(self, threshold: float, episodes: int) -> bool:
        """No observer's mean score of a victim is past the threshold on any step."""
        enough = self.scored >= max(1, MIN_SHARE * episodes)
        return bool((self.total[enough] / self.scored[enough] <= threshold).all())
