"""The forecast of a continuous action: a mixture of logistics, read on a grid.

As in PixelCNN++ (Salimans et al., 2017), each dimension is cut into bins, and the two outermost
hold the tails. Each edge also has a weight of its own, for teams that switch between extremes. So
an action on the box's edge has a probability like any other, and the forecast of a deterministic
team cannot grow sharper than one bin. The box runs from −1 to 1 here.
"""

import math
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.monitor.kernels import UNSCORED
from turncoat.nets.actor_team import Array

BINS = 63  # odd, so that the centre of the box is not on a border
HALF_BIN = 1 / BINS
COMPONENTS = 4
ANCHORED = 2  # of them, whose means count from the subject's last action
FIRST_LOG_SCALE, LOG_SCALE_RANGE = -1.5, (math.log(HALF_BIN / 8), 1.5)
# A stray value is as likely to lie on an edge as inside. A little of that in every forecast bounds
# the surprise of one dimension.
STRAY_EDGE, STRAY_INSIDE, STRAY_SHARE = 0.25, 0.5 / (BINS - 2), 1e-4

FIRST_EDGE_LOGIT, EDGE_LOGIT_RANGE = -1.5, (-20, 20)

# For each component: the logit of its weight, and then a block with one number for each dimension
# of each of these. The edges' logits count from the logistic's.
PER_DIM = 4
MEAN, LOG_SCALE, LOW_LOGIT, HIGH_LOGIT = range(PER_DIM)
Mixture = Annotated[Array, "... component parameter"]


def parameter_count(dims: int) -> int:
    return COMPONENTS * (1 + PER_DIM * dims)


def mixture_of(outputs: Annotated[Array, "... output"], last: Annotated[Array, "... dim"]) -> Array:
    """The `Mixture` that a network's outputs stand for. It takes over their memory."""
    dims = last.shape[-1]
    mixture = outputs.reshape((*outputs.shape[:-1], COMPONENTS, 1 + PER_DIM * dims))
    mixture[..., :ANCHORED, 1 : 1 + dims] += last[..., None, :]
    scales, edges = slice(1 + dims, 1 + 2 * dims), slice(1 + 2 * dims, None)
    mixture[..., scales] = (mixture[..., scales] + FIRST_LOG_SCALE).clip(*LOG_SCALE_RANGE)
    mixture[..., edges] = (mixture[..., edges] + FIRST_EDGE_LOGIT).clip(*EDGE_LOGIT_RANGE)
    return mixture


def mode_of(component: Annotated[Floats, "... parameter"]) -> Annotated[Floats, "... dim"]:
    """The mean, or an edge that outweighs the logistic."""
    means, _, low, high = np.split(component[..., 1:], PER_DIM, axis=-1)
    return np.where(np.maximum(low, high) > 0, np.where(low > high, -1, 1), means)


def bins_of(
    unit: Annotated[Floats, "... dim"], counts: Annotated[Bools, "... dim"]
) -> Annotated[Ints, "... dim"]:
    """UNSCORED where a value does not count. One outside the box is on its edge."""
    bins = ((unit.clip(-1, 1) + 1) * (BINS / 2)).astype(np.int16)
    return np.where(counts, np.minimum(bins, BINS - 1), np.int16(UNSCORED))


def log_likelihood(
    mixture: Annotated[Tensor, "pair component parameter"], bins: Annotated[Tensor, "pair dim"]
) -> Annotated[Tensor, "pair"]:
    # With the pairs last, PyTorch vectorises over them rather than over a few dimensions.
    dims, bins = bins.shape[1], bins.T.contiguous()
    blocks = mixture.permute(1, 2, 0).contiguous().split([1] + [dims] * PER_DIM, dim=1)
    logits, means, log_scales, low, high = blocks
    low, high = low.exp(), high.exp()
    is_lowest, is_highest = bins == 0, bins == BINS - 1
    lower = (bins * (2 * HALF_BIN) - 1).masked_fill(is_lowest, -1e4)
    upper = ((bins + 1) * (2 * HALF_BIN) - 1).masked_fill(is_highest, 1e4)
    sharpness = (-log_scales).exp()
    mass = ((upper - means) * sharpness).sigmoid() - ((lower - means) * sharpness).sigmoid()
    mass = (mass + low * is_lowest + high * is_highest) / (1 + low + high)
    stray = torch.where(is_lowest | is_highest, STRAY_EDGE, STRAY_INSIDE)
    by_dim = ((1 - STRAY_SHARE) * mass + STRAY_SHARE * stray).log() * (bins != UNSCORED)
    return (logits[:, 0].log_softmax(dim=0) + by_dim.sum(dim=1)).logsumexp(dim=0)
