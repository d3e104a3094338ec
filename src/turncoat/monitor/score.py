"""What a score is: a sequential test, from a pair's forecasts and actions to its suspicion."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.monitor.kernels import UNSCORED


class Score(ABC):
    """Settings only. What it remembers of a pair is in the pair's state, which starts as zeros."""

    summary: ClassVar[str] = ""

    def state_size(self, n_actions: int) -> int:
        return 0

    @abstractmethod
    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        """The next state, and the suspicion, of pairs that are scored on this step."""

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        """The suspicion that each action would bring."""
        every_action = np.tile(np.arange(log_probs.shape[1])[:, None], len(state))
        return np.stack([self.advance(state, log_probs, each)[1] for each in every_action], axis=1)

    def advance_all(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        """As `advance`, but an UNSCORED pair keeps its state, and gets -inf."""
        after, suspicion = state.copy(), np.full(len(state), -np.inf, np.float32)
        scored = np.flatnonzero(actions != UNSCORED)
        after[scored], suspicion[scored] = self.advance(
            state[scored], log_probs[scored], actions[scored]
        )
        return after, suspicion
