"""From scores to actions. Illegal actions never count: their probability is exactly zero."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints


def best_legal(
    scores: Annotated[Floats, "... action"], legal: Annotated[Bools, "... action"]
) -> Annotated[Ints, "..."]:
    """The highest-scoring legal action; the first of equals."""
    return np.where(legal, scores, -np.inf).argmax(axis=-1)


def legal_softmax(
    scores: Annotated[Floats, "... action"], legal: Annotated[Bools, "... action"]
) -> Annotated[Floats, "... action"]:
    masked = np.where(legal, scores, -np.inf)
    weights = np.exp(masked - masked.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def sample(
    weights: Annotated[Floats | Bools, "... action"], noise: Annotated[Floats, "..."]
) -> Annotated[Ints, "..."]:
    """Draw in proportion to `weights`, given uniform noise in [0, 1)."""
    cumulative = weights.cumsum(axis=-1)
    return (cumulative > (noise * cumulative[..., -1])[..., None]).argmax(axis=-1)
