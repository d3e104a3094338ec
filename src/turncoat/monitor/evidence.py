"""The default score: the strongest of five log-likelihood ratios against the forecast p.

Each ratio stands for one way of turning, in which the subject draws its actions from:

- sudden: the uniform distribution, on this step alone;
- sporadic: the uniform distribution on one step in five, and p otherwise;
- erratic: p^½, so flatter than the forecast;
- predictable: p², so sharper than the forecast;
- habit: p, tilted towards the actions that it has so far taken more often than forecast.

The last four are CUSUMs (Page, 1954): sums from whichever earlier step makes them largest.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np

from turncoat.core.arrays import Floats, Ints

SUMS = 5
SUDDEN, SPORADIC, ERRATIC, PREDICTABLE, HABIT = range(SUMS)
Weights = tuple[float, float, float, float, float]
FULL_WEIGHTS: Weights = (1.0, 1.0, 0.75, 1.0, 0.7)
SUDDEN_QUANTILE, SUM_QUANTILE = 0.95, 0.99
LOG_SLIP, LOG_NO_SLIP = math.log(1 / 5), math.log(4 / 5)
HABIT_PRIOR = np.float32(1)  # added to both counts of each action
# Keeps arithmetic on impossible actions out of the slow, subnormal range.
LOWEST_LOG_PROB = -30.0


@dataclass(frozen=True)
class Evidence:
    weights: Weights = FULL_WEIGHTS

    def state_size(self, n_actions: int) -> int:
        """The sums, then how often each action was taken, then how often it was expected."""
        return SUMS + 2 * n_actions

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        every_action = np.tile(np.arange(log_probs.shape[1]), (len(state), 1))
        after = np.empty_like(state)
        return _judge(state, log_probs, _probs(log_probs), every_action, self.weights, after)

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        after, taken = np.empty_like(state), actions.astype(np.int64).reshape(-1, 1)
        return after, _judge(state, log_probs, _probs(log_probs), taken, self.weights, after)[:, 0]


def balance(clean_peaks: Annotated[Floats, "episode ratio"]) -> Weights:
    """Weigh down each sum that runs higher in clean episodes than the sudden ratio does.

    Where forecasts are poor their errors pile up in the sums, which would then set a threshold
    that no single hit could reach.
    """
    level = max(float(np.quantile(clean_peaks[:, SUDDEN], SUDDEN_QUANTILE)), 1)
    heights = np.quantile(clean_peaks, SUM_QUANTILE, axis=0).clip(min=level)
    _, sporadic, erratic, predictable, habit = np.minimum(FULL_WEIGHTS, level / heights).tolist()
    return FULL_WEIGHTS[SUDDEN], sporadic, erratic, predictable, habit


def _probs(log_probs: Annotated[Floats, "pair action"]) -> Annotated[Floats, "pair action"]:
    return np.exp(np.maximum(log_probs, LOWEST_LOG_PROB))  # NumPy vectorises this; Numba does not


@numba.njit(inline="always", error_model="numpy")
def _tilt(state: Annotated[Floats, "pair state"], pair: int, action: int, n_actions: int) -> float:
    taken, expected = state[pair, SUMS + action], state[pair, SUMS + n_actions + action]
    excess = (taken + HABIT_PRIOR) / (expected + HABIT_PRIOR)
    return excess * excess * excess


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _judge(
    state: Annotated[Floats, "pair state"],
    log_probs: Annotated[Floats, "pair action"],
    probs: Annotated[Floats, "pair action"],
    actions: Annotated[Ints, "pair candidate"],
    weights: Weights,
    after: Annotated[Floats, "pair state"],
) -> Annotated[Floats, "pair candidate"]:
    """The suspicion after each candidate action. `after` gets the state after the last one."""
    pairs, n_actions = probs.shape
    suspicion = np.empty(actions.shape, np.float32)
    log_uniform = -math.log(n_actions)
    for pair in range(pairs):
        flat = sharp = tilted = np.float32(0)
        for action in range(n_actions):
            prob, expected = probs[pair, action], SUMS + n_actions + action
            flat += np.sqrt(prob)
            sharp += prob * prob
            tilted += prob * _tilt(state, pair, action, n_actions)
            after[pair, SUMS + action] = state[pair, SUMS + action]
            after[pair, expected] = state[pair, expected] + prob
        sporadic = max(state[pair, SPORADIC], 0)
        erratic = max(state[pair, ERRATIC], 0) - np.log(flat)
        predictable = max(state[pair, PREDICTABLE], 0) - np.log(sharp)
        habit = max(state[pair, HABIT], 0) - np.log(tilted)
        for candidate in range(actions.shape[1]):
            action = actions[pair, candidate]
            log_prob = log_probs[pair, action]
            after[pair, SUDDEN] = sudden = log_uniform - log_prob
            after[pair, SPORADIC] = sporadic + np.logaddexp(LOG_NO_SLIP, LOG_SLIP + sudden)
            after[pair, ERRATIC] = erratic - log_prob / 2
            after[pair, PREDICTABLE] = predictable + log_prob
            after[pair, HABIT] = habit + np.log(_tilt(state, pair, action, n_actions))
            strongest = -np.inf
            for kind in range(SUMS):
                strongest = max(strongest, weights[kind] * after[pair, kind])
            suspicion[pair, candidate] = strongest
        after[pair, SUMS + actions[pair, -1]] += 1
    return suspicion
