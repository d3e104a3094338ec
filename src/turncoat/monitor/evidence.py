"""The default score."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints


class Evidence:
    """A CUSUM of the likelihood ratio between a uniformly random action and the forecast."""

    def state_size(self, n_actions: int) -> int:
        return 1

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair candidate"],
    ) -> tuple[Annotated[Floats, "pair candidate state"], Annotated[Floats, "pair candidate"]]:
        taken = np.take_along_axis(log_probs, actions, axis=-1)
        after = np.maximum(state, 0) - taken - float(np.log(log_probs.shape[-1]))
        return after[..., None], after
