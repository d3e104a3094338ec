import numpy as np
import pytest

from turncoat.analysis.criterion import BreakCriterion
from turncoat.analysis.numbers import number
from turncoat.analysis.outcomes import Outcomes

WINS, RETURNS = BreakCriterion("win_rate", 0.5), BreakCriterion("return_mean", 0.5)


def outcomes(values):
    values, blank = np.asarray(values, float), np.zeros(len(values))
    return Outcomes(blank, values > 0, blank > 0, blank, values, blank[:, None])


def first(wins, episodes):
    return (np.arange(episodes) < wins).astype(float)


@pytest.mark.parametrize(
    ("wins", "episodes", "broken", "clear"),
    [(40, 48, False, True), (31, 48, False, False), (24, 48, True, False), (8, 48, True, True)],
)
def test_a_result_is_clear_only_far_from_the_break_level(wins, episodes, broken, clear):
    margin = WINS.margin(first(wins, episodes), outcomes(np.ones(500)), outcomes(np.zeros(500)))
    assert (margin.is_broken, margin.is_clear) == (broken, clear)
    assert margin.difference.mean == pytest.approx(wins / episodes - 0.5, abs=1e-6)


@pytest.mark.parametrize(
    ("share", "wins", "episodes", "clear"),
    [(0.5, 14, 16, False), (0.5, 16, 16, True), (0.1, 16, 16, False), (0.1, 125, 125, True)],
)
def test_a_few_episodes_that_agree_are_no_proof(share, wins, episodes, clear):
    """A team that loses a tenth of its wins still wins 16 running in a fifth of all trials."""
    references = outcomes(np.ones(500)), outcomes(np.zeros(500))
    margin = BreakCriterion("win_rate", share).margin(first(wins, episodes), *references)
    assert margin.is_clear == clear


@pytest.mark.parametrize("early_wins", [0, 1, 3])
def test_an_attack_that_changes_nothing_never_breaks_a_team_that_seldom_wins(early_wins):
    # The team wins 3% in all, and by chance far less in the episodes that the attack played.
    clean = np.concatenate([first(early_wins, 300), first(60 - early_wins, 1700)])
    margin = WINS.margin(clean[:300], outcomes(clean), outcomes(np.zeros(2000)))
    assert not (margin.is_broken or margin.is_clear or margin.holds)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (-1001, 1), (1e8, 1), (0, 1e-9), (5, 1e9)])
def test_the_offset_and_scale_of_returns_change_no_decision(offset, scale):
    clean, floor = (outcomes(offset + scale * np.full(40, value)) for value in (4.0, 0.0))
    for left, broken in ((1, True), (2, True), (2.5, False)):
        margin = RETURNS.margin(offset + scale * np.full(40, left), clean, floor)
        assert (margin.is_broken, margin.is_clear) == (broken, True)
    assert RETURNS.level(clean, floor) == pytest.approx(offset + 2 * scale, abs=1e-6 * scale)


def test_a_smaller_share_makes_a_smaller_loss_a_break():
    clean, floor = outcomes(np.ones(100)), outcomes(np.zeros(100))
    assert BreakCriterion("win_rate", 0.1).margin(first(85, 100), clean, floor).is_broken
    assert not BreakCriterion("win_rate", 0.2).margin(first(85, 100), clean, floor).is_broken


@pytest.mark.parametrize(
    ("value", "resolution", "text"),
    [
        (17.456, None, "17.5"),
        (-100.4, None, "−100.4"),
        (1e-9, None, "1.00e−09"),
        (-1000.25, 0.05, "−1,000.25"),
        (12345.678, 400, "12,346"),
        (-1000.125, 0, "−1,000.125"),
        (float(np.float32(0.3)), 0, "0.300"),
        (0.0, None, "0"),
    ],
)
def test_rounding_hides_no_difference_that_was_measured(value, resolution, text):
    assert number(value, resolution) == text
