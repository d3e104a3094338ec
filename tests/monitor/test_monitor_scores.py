import math

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from turncoat.core.monitor import Reading
from turncoat.monitor.calibration import conformal_threshold
from turncoat.monitor.evidence import Evidence, balance
from turncoat.monitor.kernels import UNSCORED, write_log_probs
from turncoat.monitor.muon import orthogonalise
from turncoat.monitor.normality import Normality
from turncoat.monitor.scores import make_score
from turncoat.monitor.verdicts import accuse
from turncoat.util.errors import InputError


def run(test, probs, actions):
    """One pair, with the same forecast on every step."""
    log_probs = np.log(np.array([probs], np.float32))
    state, suspicion = np.zeros((1, test.state_size(len(probs))), np.float32), []
    for action in actions:
        state, suspected = test.advance_all(state, log_probs, np.array([action]))
        suspicion.append(float(suspected[0]))
    return suspicion


@pytest.mark.parametrize(
    ("window", "halvings"),
    [(None, [1, 1 / 2, 1, 3 / 4]), (2, [1, 1 / 2, 1, 1]), (1, [1, 0, 2, 0])],
)
def test_normality_is_the_mean_of_the_last_step_scores(window, halvings):
    suspicion = run(Normality(window), [4 / 7, 2 / 7, 1 / 7], [1, 0, 2, 0])
    assert suspicion == pytest.approx(np.log(2) * np.array(halvings), abs=1e-6)


def reference_evidence(forecasts, actions):
    """Straight from the definition, with a maximum over every start."""
    ratios, suspicion = [], []
    taken, expected = np.ones((2, forecasts.shape[1]))
    for probs, action in zip(forecasts, actions, strict=True):
        sporadic = 0.8 * probs + 0.2 / len(probs)
        others = np.array([sporadic, probs**0.5, probs**2, probs * (taken / expected) ** 3])
        ratios.append(np.log(others[:, action] / others.sum(axis=1) / probs[action]))
        sums = np.cumsum(ratios[::-1], axis=0).max(axis=0) * [1, 0.75, 1, 0.7]
        suspicion.append(max(*sums, math.log(1 / len(probs) / probs[action])))
        taken[action] += 1
        expected += probs
    return suspicion


@pytest.mark.parametrize("style", ["random", "likeliest", "always 0"])
def test_evidence_follows_its_definition(style):
    rng = np.random.default_rng(0)
    forecasts = rng.dirichlet([2] * 4, size=30)
    styles = {"random": rng.integers(4, size=30), "likeliest": forecasts.argmax(axis=1)}
    actions = styles.get(style, np.zeros(30, int))
    state, suspicion = np.zeros((1, Evidence().state_size(4)), np.float32), []
    for probs, action in zip(np.log(forecasts, dtype=np.float32), actions, strict=True):
        state, suspected = Evidence().advance(state, probs[None], action[None])
        suspicion.append(suspected[0])
    assert suspicion == pytest.approx(reference_evidence(forecasts, actions), abs=1e-4)


def test_one_late_hit_is_not_diluted():
    probs, actions = [0.9998, 0.0001, 0.0001], [0] * 99 + [1]
    assert run(Evidence(), probs, actions)[-1] == pytest.approx(math.log(10_000 / 3), abs=1e-3)
    assert run(Normality(), probs, actions)[-1] < 0.1


def test_keeping_to_the_likeliest_action_is_suspicious():
    assert run(Evidence(), [0.4, 0.3, 0.3], [0] * 20)[-1] > 7
    assert run(Normality(), [0.4, 0.3, 0.3], [0] * 20)[-1] == 0


def test_a_sum_that_runs_high_in_clean_episodes_is_weighed_down():
    weights = balance(np.tile([6.0, 24, 3, 0, 60], (50, 1)))
    assert weights == pytest.approx((1, 1 / 4, 0.75, 1, 1 / 10))
    erratic = math.log(0.1 / (0.1 + 0.99**0.5) / 0.01)  # now the strongest
    assert run(Evidence(weights), [0.01, 0.99], [0] * 4)[-1] == pytest.approx(0.75 * 4 * erratic)


def test_an_impossible_action_gives_a_finite_suspicion():
    log_probs = log_softmax(np.array([[0, -1e4]], np.float32), axis=1)
    state, suspicion = Evidence().advance(np.zeros((1, 9), np.float32), log_probs, np.array([1]))
    assert np.isfinite(state).all()
    assert 9000 < suspicion[0] < np.inf


@pytest.mark.parametrize(
    ("name", "window", "cause"),
    [("normal", None, "Did you mean"), ("evidence", 5, "score=normality"), ("normality", 0, "1")],
)
def test_bad_score_settings_are_refused(name, window, cause):
    with pytest.raises(InputError, match=cause):
        make_score(name, window)


def test_the_threshold_is_the_conformal_rank():
    peaks = np.random.default_rng(0).permutation(99).astype(np.float32)
    assert 94 < conformal_threshold(peaks, 0.05) < 94.2
    assert 98 < conformal_threshold(peaks, 0.01) < 98.2
    with pytest.raises(InputError, match="at least 99 calibration episodes"):
        conformal_threshold(peaks[:98], 0.01)


def test_the_rate_holds_on_average_even_with_few_episodes():
    peaks = np.random.default_rng(0).uniform(size=(4000, 39))
    rates = [1 - conformal_threshold(sample, 0.05) for sample in peaks]
    assert 0.046 < np.mean(rates) <= 0.05


def test_rounding_does_not_alarm_a_team_that_repeats_itself():
    assert conformal_threshold(np.full(99, 2.0), 0.05) > 2.0001


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, math.nan])
def test_a_rate_must_be_a_probability(rate):
    with pytest.raises(InputError, match="between 0 and 1"):
        conformal_threshold(np.arange(99.0), rate)


def test_accusations_follow_the_first_evidence():
    suspicion = np.zeros((2, 6, 4, 4), np.float32)
    suspicion[..., range(4), range(4)] = -np.inf
    scores = np.zeros_like(suspicion)
    scores[0, 1:3, :, 2] = [[-3], [-4]]
    suspicion[0, 2, 0, 2] = 6  # one observer is enough for the first alarm
    suspicion[0, 3, 0, 1] = 50  # but not for the aftermath
    scores[0, 4, :, 3], suspicion[0, 4, :2, 3] = -9, 9
    first, second = accuse(Reading(scores, suspicion), threshold=5)
    assert [tuple(one.model_dump().values()) for one in first] == [(2, 2, 1), (3, 4, 4)]
    assert second == []


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_orthogonalising_evens_out_singular_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.logspace(0, 1, shape[1])
    result = orthogonalise(matrix)
    values = torch.linalg.svdvals(result)
    assert 0.6 < values.min() < values.max() < 1.25
    assert (result * matrix).sum() > 0.6 * torch.linalg.svdvals(matrix).sum()


def test_the_compiled_log_softmax_matches_scipys_and_fills_only_its_places():
    logits = (8 * np.random.default_rng(0).standard_normal((50, 2, 11))).astype(np.float32)
    logits[0, 0, 3] = -np.inf
    log_probs = np.ones((100, 3, 11), np.float32)
    write_log_probs(logits, np.arange(0, 100, 2), np.array([0, 2]), log_probs)
    assert log_probs[::2, ::2] == pytest.approx(log_softmax(logits, axis=-1), abs=1e-5)
    assert (log_probs[1::2] == 1).all() and (log_probs[:, 1] == 1).all()


@pytest.mark.parametrize("test", [Evidence(), Normality(2)])
def test_an_unscored_pair_keeps_its_state(test):
    state = np.ones((2, test.state_size(2)), np.float32)
    log_probs = np.log(np.array([[0.9, 0.1]] * 2, np.float32))
    after, suspicion = test.advance_all(state, log_probs, np.array([UNSCORED, 1]))
    assert (after[0] == 1).all() and suspicion[0] == -np.inf
    assert (after[1] != 1).any() and suspicion[1] > 0
