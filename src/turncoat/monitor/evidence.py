"""The default score: the strongest of five log-likelihood ratios against the forecast p.

Each ratio stands for one way of turning, in which the subject draws its actions from:

- sudden: the uniform distribution, on this step alone;
- sporadic: the uniform distribution on one step in five, and p otherwise;
- erratic: p^½, so flatter than the forecast;
- predictable: p², so sharper than the forecast;
- habit: p, tilted towards the actions that it has so far taken more often than forecast.

The last four are CUSUMs (Page, 1954): sums from whichever earlier step makes them largest.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.monitor.kernels import UNSCORED, inlined, kernel, probability
from turncoat.monitor.score import Score

SUMS = 5
SUDDEN, SPORADIC, ERRATIC, PREDICTABLE, HABIT = range(SUMS)
RatioWeights = tuple[float, float, float, float, float]
FULL_WEIGHTS: RatioWeights = (1.0, 1.0, 0.75, 1.0, 0.7)
SUDDEN_QUANTILE, SUM_QUANTILE = 0.95, 0.99
LOG_RANDOM, LOG_LOYAL = np.log([1 / 5, 4 / 5], dtype=np.float32)
HABIT_PRIOR = np.float32(1)  # added to both counts of each action


@dataclass(frozen=True)
class Evidence(Score):
    summary = "likelihood ratios for sparse hits and for erratic, predictable or biased play"
    weights: RatioWeights = FULL_WEIGHTS

    def state_size(self, n_actions: int) -> int:
        """The sums, then how often each action was taken, then how often it was expected."""
        return SUMS + 2 * n_actions

    def preview(
        self, state: Annotated[Floats, "pair state"], log_probs: Annotated[Floats, "pair action"]
    ) -> Annotated[Floats, "pair action"]:
        every_action = np.tile(np.arange(log_probs.shape[1]), (len(state), 1))
        return _judge(state, log_probs, every_action, self.weights, state.copy())

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        after, taken = state.copy(), actions.astype(np.int64, copy=False).reshape(-1, 1)
        return after, _judge(state, log_probs, taken, self.weights, after)[:, 0]

    advance_all = advance  # the kernel passes over unscored pairs


def balance(
    clean_peaks: Annotated[Floats, "episode ratio"], expects_runs: bool = False
) -> RatioWeights:
    """Weigh down each sum that runs higher in clean episodes than the sudden ratio does.

    Where forecasts are poor their errors pile up in the sums, which would then set a threshold
    that no single hit could reach. Where attacks come as runs of hits, as in a box, the
    sporadic sum is the one that catches them, and it is put on a par with the sudden ratio.
    """
    level = max(float(np.quantile(clean_peaks[:, SUDDEN], SUDDEN_QUANTILE)), 1)
    heights = np.quantile(clean_peaks, SUM_QUANTILE, axis=0).clip(min=level)
    if expects_runs:
        heights[SPORADIC] = max(np.quantile(clean_peaks[:, SPORADIC], SUDDEN_QUANTILE), level)
    _, sporadic, erratic, predictable, habit = np.minimum(FULL_WEIGHTS, level / heights).tolist()
    return FULL_WEIGHTS[SUDDEN], sporadic, erratic, predictable, habit


@inlined
def _tilt(taken: np.float32, expected: np.float32) -> np.float32:
    excess = (taken + HABIT_PRIOR) / (expected + HABIT_PRIOR)
    return excess * excess * excess


@kernel
def _judge(
    state: Annotated[Floats, "pair state"],
    log_probs: Annotated[Floats, "pair action"],
    actions: Annotated[Ints, "pair candidate"],
    weights: RatioWeights,
    after: Annotated[Floats, "pair state"],
) -> Annotated[Floats, "pair candidate"]:
    """The suspicion after each candidate action.

    `after` comes as a copy of `state`, and leaves as the state after the last candidate.
    """
    pairs, n_actions = log_probs.shape
    suspicion = np.full(actions.shape, -np.inf, np.float32)
    log_uniform = -np.log(np.float32(n_actions))
    for pair in range(pairs):
        if actions[pair, 0] == UNSCORED:
            continue
        taken, expected = state[pair, SUMS : SUMS + n_actions], state[pair, SUMS + n_actions :]
        now_expected = after[pair, SUMS + n_actions :]
        flat = sharp = tilted = np.float32(0)
        for action in range(n_actions):
            prob = probability(log_probs[pair, action])
            flat += np.sqrt(prob)
            sharp += prob * prob
            tilted += prob * _tilt(taken[action], expected[action])
            now_expected[action] += prob
        sporadic = max(state[pair, SPORADIC], 0)
        erratic = max(state[pair, ERRATIC], 0) - np.log(flat)
        predictable = max(state[pair, PREDICTABLE], 0) - np.log(sharp)
        habit = max(state[pair, HABIT], 0) - np.log(tilted)
        for candidate in range(actions.shape[1]):
            action = actions[pair, candidate]
            log_prob = log_probs[pair, action]
            after[pair, SUDDEN] = sudden = log_uniform - log_prob
            after[pair, SPORADIC] = sporadic + np.logaddexp(LOG_LOYAL, LOG_RANDOM + sudden)
            after[pair, ERRATIC] = erratic - log_prob / 2
            after[pair, PREDICTABLE] = predictable + log_prob
            after[pair, HABIT] = habit + np.log(_tilt(taken[action], expected[action]))
            strongest = -np.inf
            for kind in range(SUMS):
                strongest = max(strongest, weights[kind] * after[pair, kind])
            suspicion[pair, candidate] = strongest
        after[pair, SUMS + actions[pair, -1]] += 1
    return suspicion
