"""Sequential tests: from a pair's forecasts and the actions taken, to its suspicion."""

from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.core.options import MAX_WINDOW
from turncoat.monitor.evidence import FULL_WEIGHTS, Evidence, Weights
from turncoat.monitor.kernels import UNSCORED, step_scores_of
from turncoat.util.errors import InputError, look_up, require_range

SCORES = {
    "evidence": "likelihood ratios for sparse slips and for erratic, predictable or biased play",
    "normality": "the detection paper's mean of log p(action) - log max p, over a window",
}


class Score(Protocol):
    """A pair's state starts as zeros, and advances only on the steps when the pair is scored."""

    def state_size(self, n_actions: int) -> int: ...

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        """The suspicion that each action would bring."""

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        """The next state, and the suspicion. An UNSCORED pair keeps its state, and gets -inf."""


def step_scores(log_probs: Annotated[Floats, "pair action"]) -> Annotated[Floats, "pair action"]:
    """The paper's z: 0 for the likeliest action, and negative for any other."""
    # NumPy takes a maximum much faster along a leading axis than along a short last one.
    return log_probs - np.ascontiguousarray(log_probs.T).max(axis=0)[:, None]


@dataclass(frozen=True)
class Normality:
    """Kazari et al. (2023). Suspicion is the normality score, negated."""

    window: int | None = None  # None: the mean of all steps so far

    def state_size(self, n_actions: int) -> int:
        """A count, then either the last `window` step scores or the sum of all."""
        return 1 + (self.window or 1)

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        after, so_far = self.add(state, np.zeros(len(state), np.float32))
        return so_far[:, None] - step_scores(log_probs) / self._count(after)[:, None]

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        scored, scores = np.flatnonzero(actions != UNSCORED), step_scores_of(log_probs, actions)
        after, suspicion = state.copy(), np.full(len(state), -np.inf, np.float32)
        after[scored], suspicion[scored] = self.add(state[scored], scores[scored])
        return after, suspicion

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


def score_name(name: str) -> str:
    return look_up("score", name, {known: known for known in SCORES})


def make_score(name: str, window: int | None, weights: Weights | None = None) -> Score:
    if window is not None:
        require_range("`window`", window, 1, MAX_WINDOW)
    if score_name(name) == "normality":
        return Normality(window)
    if window is not None:
        raise InputError("`window` belongs to the paper's score: add `score=normality`.")
    return Evidence(weights or FULL_WEIGHTS)
