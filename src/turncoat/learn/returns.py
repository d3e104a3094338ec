"""TD(λ) targets."""

from typing import Annotated

import numba
import numpy as np

from turncoat.core.arrays import Bools, Floats


@numba.njit(cache=True, nogil=True)
def lambda_returns(
    rewards: Annotated[Floats, "moment"],
    values: Annotated[Floats, "moment head"],
    lambdas: Annotated[Floats, "moment head"],
    is_step: Annotated[Bools, "moment"],
    discount: float,
) -> Annotated[Floats, "moment head"]:
    """G(t) = r(t) + γ [(1 - λ) V(t+1) + λ G(t+1)], with λ = lambdas[t+1].

    Trajectories lie end to end. At the last moment of each, G = V, which the caller has set to
    zero unless it bootstraps.
    """
    returns = np.empty_like(values)
    for moment in range(len(values) - 1, -1, -1):
        for head in range(values.shape[1]):
            if is_step[moment]:
                lam = lambdas[moment + 1, head]
                ahead = (1 - lam) * values[moment + 1, head] + lam * returns[moment + 1, head]
                returns[moment, head] = rewards[moment] + discount * ahead
            else:
                returns[moment, head] = values[moment, head]
    return returns
