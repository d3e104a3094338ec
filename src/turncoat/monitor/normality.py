"""The detection paper's score."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.monitor.kernels import step_scores_of
from turncoat.monitor.score import Score


def step_scores(log_probs: Annotated[Floats, "pair action"]) -> Annotated[Floats, "pair action"]:
    """The paper's z: 0 for the likeliest action, and negative for any other."""
    # NumPy takes a maximum much faster along a leading axis than along a short last one.
    return log_probs - np.ascontiguousarray(log_probs.T).max(axis=0)[:, None]


@dataclass(frozen=True)
class Normality(Score):
    """Kazari et al. (2023). Suspicion is the normality score, negated."""

    summary = "the detection paper's mean of log p(action) - log max p, over a window"
    window: int | None = None  # None: the mean of all steps so far

    def state_size(self, n_actions: int) -> int:
        """A count, then either the last `window` step scores or the sum of all."""
        return 1 + (self.window or 1)

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        return self.suspicion_after(state, step_scores(log_probs))

    def suspicion_after(
        self, state: Annotated[Floats, "pair state"], scores: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        after, so_far = self.add(state, np.zeros(len(state), np.float32))
        return so_far[:, None] - scores / self._count(after)[:, None]

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        return self.add(state, step_scores_of(np.ascontiguousarray(log_probs), actions))

    def add(
        self, state: Annotated[Floats, "pair state"], scores: Annotated[Floats, "pair"]
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        after = state.copy()
        after[:, 0] += 1
        if self.window is None:
            after[:, 1] += scores
        else:
            after[np.arange(len(state)), 1 + state[:, 0].astype(np.int64) % self.window] = scores
        return after, -after[:, 1:].sum(axis=1) / self._count(after)

    def _count(self, state: Annotated[Floats, "pair state"]) -> Annotated[Floats, "pair"]:
        return np.minimum(state[:, 0], self.window or np.inf)
