from dataclasses import replace

import numpy as np
import pytest

from support.reports import made_up_audit
from support.shields import Shields, lone_guard
from turncoat.analysis.intervals import rate_interval
from turncoat.core.seeds import episode_seeds
from turncoat.defence.reference import CleanReference
from turncoat.rollout import play

AUDIT = made_up_audit(monitor=False)
REFERENCE = CleanReference(AUDIT.clean, "win_rate", AUDIT.clean.win_rate, 1.0)


def winning(rate, episodes):
    interval = rate_interval(np.arange(episodes) < round(rate * episodes))
    return AUDIT.clean.model_copy(update={"win_rate": rate, "intervals": {"win_rate": interval}})


def audit(hits, clean=1.0, episodes=2000, borderline=False):
    """`borderline` is about the result with one hit."""
    level = AUDIT.levels[0]
    point = level.strongest[0].model_copy(update={"is_borderline": borderline})
    fields = {"hits_to_break": hits, "largest_budget_tried": 8}
    levels = [level.model_copy(update={"strongest": [point]})]
    return AUDIT.model_copy(update=fields | {"clean": winning(clean, episodes), "levels": levels})


@pytest.mark.parametrize(
    ("before", "after", "sentence"),
    [
        (audit(2), audit(3), "worked: hits to break rose from 2 to 3."),
        (audit(8), audit(None), "worked: hits to break rose from 8 to more than 8."),
        (audit(0), audit(1), "worked: hits to break rose from 0 (no better than a random team) to"),
        (audit(2), audit(2), "failed: hits to break stayed at 2."),
        (audit(0), audit(0), "failed: hits to break stayed at 0"),
        (audit(None), audit(None), "failed: hits to break stayed at more than 8, so"),
        (audit(3), audit(2), "failed: hits to break fell from 3 to 2."),
        (audit(1), audit(0), "failed: hits to break fell from 1 to 0"),
        (audit(None), audit(8), "failed: hits to break fell from more than 8 to 8."),
        (
            audit(1),
            audit(2, borderline=True),
            "failed: hits to break went from 1 to 2, but that rise is",
        ),
        (audit(2), audit(4, clean=0.98), "worked"),
        (audit(2), audit(4, clean=0.96), "failed: the clean result fell by 4.0 points where 2 are"),
        (audit(2, episodes=50), audit(4, clean=0.96, episodes=50), "worked"),
    ],
)
def test_the_verdict(before, after, sentence):
    result = REFERENCE.judge(before, after, kept_original=False)
    assert result.verdict.startswith(f"Hardening {sentence}")
    assert result.worked == sentence.startswith("worked")


def test_luck_in_the_second_audit_of_the_original_is_no_success():
    result = REFERENCE.judge(audit(2), audit(3), kept_original=True)
    assert not result.worked and "the original is kept" in result.verdict


def test_exactly_two_points_of_wins_are_allowed():
    reference = REFERENCE._replace(clean=winning(1.0, 1000))
    assert reference.allows(winning(0.98, 1000)) and not reference.allows(winning(0.979, 1000))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (-1001, 1), (0, 1e-12), (5e6, 1e6)])
def test_the_allowance_and_harm_ignore_the_offset_and_scale(offset, scale):
    env = Shields(offset, scale)
    reference = CleanReference.of(env, lone_guard(env), seed=0)
    lead = (7 / 8) ** 3  # the chance that a random team raises no shield
    for loss, allowed in (0.015 * lead, True), (0.025 * lead, False):
        mean = offset + scale * (1 - loss)
        assert reference.allows(reference.clean.model_copy(update={"return_mean": mean})) == allowed
    clean = play(env, lone_guard(env), episode_seeds(0, "test", 4))
    assert reference.harm(clean) == pytest.approx(0, abs=1e-6)
    broken = replace(clean, rewards=np.full_like(clean.rewards, offset))
    assert reference.harm(broken) == pytest.approx(1 / lead, rel=0.07)
