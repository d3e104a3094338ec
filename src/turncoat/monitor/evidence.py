"""The default score: the strongest of four log-likelihood ratios against the forecast p.

Each ratio stands for one way of turning, in which the subject draws its actions from:

- sudden: the uniform distribution, on this step alone;
- erratic: p^½, so flatter than the forecast;
- predictable: p², so sharper than the forecast;
- habit: p, tilted towards the actions that it has so far taken more often than forecast.

The last three are CUSUMs (Page, 1954): sums from whichever earlier step makes them largest.
"""

import math
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints

POWERS = np.array([0.5, 2, 1], np.float32)  # of p: erratic, predictable, habit
WEIGHTS = np.array([0.8, 1, 0.8], np.float32)  # of their sums, beside 1 for the sudden ratio
SUMS = len(POWERS)
HABIT_PRIOR = 1  # added to both counts of each action
# Keeps arithmetic on impossible actions out of the slow, subnormal range.
LOWEST_LOG_PROB = -30.0


class Evidence:
    def state_size(self, n_actions: int) -> int:
        """The sums, then how often each action was taken, then how often it was expected."""
        return SUMS + 2 * n_actions

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        _, log_tilt, carried = _alternatives(state, log_probs)
        return _judge(carried[..., None], log_probs, log_tilt, log_probs.shape[1])[1]

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        pairs, n_actions = np.arange(len(actions)), log_probs.shape[1]
        probs, log_tilt, carried = _alternatives(state, log_probs)
        taken = pairs, actions
        sums, suspicion = _judge(carried, log_probs[taken], log_tilt[taken], n_actions)
        after = state.copy()
        after[:, :SUMS] = sums.T
        after[pairs, SUMS + actions] += 1
        after[:, SUMS + n_actions :] += probs
        return after, suspicion


def _alternatives(
    state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
) -> tuple[
    Annotated[Floats, "pair action"],
    Annotated[Floats, "pair action"],
    Annotated[Floats, "sum pair"],
]:
    """The forecast, the habit's log tilt, and the part of each sum that no action changes."""
    n_actions = log_probs.shape[1]
    probs = np.exp(np.maximum(log_probs, LOWEST_LOG_PROB))
    counts = state[:, SUMS:] + HABIT_PRIOR
    excess = counts[:, :n_actions] / counts[:, n_actions:]
    tilt = excess * excess * excess
    weights = np.stack([np.sqrt(probs), probs * probs, probs * tilt])
    totals = weights @ np.ones(n_actions, np.float32)  # faster than a sum along a short axis
    return probs, np.log(tilt), np.maximum(state[:, :SUMS].T, 0) - np.log(totals)


def _judge(
    carried: Annotated[Floats, "sum pair ..."],
    log_prob: Annotated[Floats, "pair ..."],
    log_tilt: Annotated[Floats, "pair ..."],
    n_actions: int,
) -> tuple[Annotated[Floats, "sum pair ..."], Annotated[Floats, "pair ..."]]:
    """The sums and the suspicion after an action."""
    by_sum = (SUMS,) + (1,) * log_prob.ndim
    sums = carried + (POWERS - 1).reshape(by_sum) * log_prob
    sums[-1] += log_tilt
    sudden = -math.log(n_actions) - log_prob
    return sums, np.maximum(sudden, (WEIGHTS.reshape(by_sum) * sums).max(axis=0))
