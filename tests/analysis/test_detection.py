from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import ndtr

from support.monitors import Chasers, played, untrained_detector, worst_action
from turncoat.analysis.detection import Alarms, summarise_alarms, summarise_detection
from turncoat.analysis.detection_curves import (
    damage_against_detection,
    detection_curves,
    window_study,
)
from turncoat.analysis.intervals import mean_interval
from turncoat.analysis.outcomes import Outcomes, Swaps, join, summarise
from turncoat.analysis.roc import area_under_roc, roc_points
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import NEVER, Reading
from turncoat.core.threat import Threat
from turncoat.monitor import rescore


def episode(*, hits=(), alarms=(), start=0, length=10):
    """`hits` holds (step, agent), and `alarms` (step, observer, subject)."""
    executed = np.zeros((1, length, 3), int)
    suspicion = np.zeros((1, length, 3, 3), np.float32)
    for place in hits:
        executed[0][place] = 1
    for place in alarms:
        suspicion[0][place] = 9
    episodes = Episodes(
        seeds=np.zeros(1, np.uint64),
        lengths=np.array([length]),
        won=np.zeros(1, bool),
        timed_out=np.zeros(1, bool),
        attack_start=np.array([start]),
        rewards=np.zeros((1, length)),
        alive=np.ones((1, length, 3), bool),
        intended=0 * executed,
        attacked=executed,
        executed=executed,
        hits=executed > 0,
        silent=executed.cumsum(axis=1) > 0,
        alarm_step=np.array([NEVER]),
    )
    return Alarms.of(episodes.read_as(Reading(-suspicion, suspicion), 5))


def test_the_figures_on_hand_worked_episodes():
    attacked = [
        episode(start=2, hits=[(3, 0)], alarms=[(3, 1, 0)]),  # caught at once
        episode(start=2, hits=[(3, 0), (8, 2)], alarms=[(6, 1, 2)]),  # the wrong agent, as yet
        episode(start=2, hits=[(3, 0)]),  # missed
        episode(start=2, hits=[(3, 0)], alarms=[(1, 1, 0)]),  # a false alarm came first
        episode(start=2),  # never hit
    ]
    clean = join([episode(length=5)] * 3 + [episode(alarms=[(0, 1, 2)])])
    found = summarise_detection(join(attacked), clean, 5)
    assert (found.alarm_rate, found.false_alarm_rate) == (3 / 5, 1 / 4)
    assert found.time_to_detect == (1 + 4 + 7 + 7) / 4
    assert (found.struck_episodes, found.detection_rate, found.delay) == (3, 2 / 3, 1.5)
    assert (found.named_right, found.step_named_right) == (1 / 2, 1 / 2)
    assert found.auc == pytest.approx(3 / 5 * 7 / 8 + 2 / 5 * 3 / 8)
    assert found.length_auc == 7 / 8
    for name, (low, high) in found.intervals.items():
        assert low <= getattr(found, name) <= high
    assert summarise_alarms(clean, 5).alarm_rate == 1 / 4


def test_a_table_holds_only_the_steps_played_and_finds_each_episodes_own_alarm():
    table = join(
        [episode(length=2), episode(length=4, alarms=[(0, 1, 0), (3, 1, 0)]), episode(length=3)]
    )
    assert table.levels.shape == (9,)
    assert table.peaks.tolist() == [0, 9, 0]
    assert table.alarm_steps(5).tolist() == [NEVER, 0, NEVER]
    assert table.alarm_steps(-1).tolist() == [0, 0, 0]
    short, long = (Swaps(np.ones((steps, 1), int), np.ones((2, 2), int)) for steps in (1, 3))
    assert short.plus(long).by_step.tolist() == long.plus(short).by_step.tolist() == [[2], [1], [1]]


def test_the_culprit_is_whoever_rang_the_alarm_whether_or_not_it_was_hit():
    # The silent agent 0 suspects agent 1, on the step when agent 1 suspects agent 2.
    alarms = episode(hits=[(3, 0)], alarms=[(4, 0, 1), (4, 1, 2)])
    assert (alarms.culprit[0], alarms.culprit_first_hit[0]) == (2, NEVER)


def test_intervals_stop_at_what_is_possible():
    late, at_once = (episode(hits=[(3, 0)], alarms=[(step, 1, 0)]) for step in (9, 3))
    for prompt in (1, 40):
        found = summarise_detection(join([late] + [at_once] * prompt), episode(), 5)
        assert found.intervals["delay"][0] == 0
        assert found.delay < found.intervals["delay"][1] <= 9
    nearly_all = np.array([1] * 99 + [0])
    assert mean_interval(nearly_all) == pytest.approx((0.99 - 1.984 * 0.01, 1), abs=1e-4)
    pair = np.array([0, 1])
    outcomes = Outcomes(pair, pair > 0, pair > 0, 9 + pair, 1.0 * pair, 2 * pair[:, None])
    intervals = summarise(outcomes, True, max_steps=10, max_hits=2).intervals
    assert intervals["hits_mean"] == (0, 2)
    assert intervals["length_mean"] == pytest.approx((9.5 - 12.706 / 2, 10), abs=1e-3)


def test_an_attack_with_no_hit_has_no_detection_rate():
    calm = join([episode(), episode()])
    found = summarise_detection(calm, calm, 5)
    assert (found.auc, found.detection_rate, found.named_right) == (0.5, None, None)


def test_the_area_counts_ties_as_half_and_lies_under_the_curve():
    attacked, clean = np.array([1, 2, 3.0]), np.array([-np.inf, 2, 2, 5])
    area, _ = area_under_roc(attacked, clean)
    assert area == pytest.approx((1 + 2 + 3) / 12)
    false_alarms, alarms = zip(*roc_points(attacked, clean), strict=True)
    assert np.trapezoid(alarms, false_alarms) == pytest.approx(area)
    assert 0.5 < area_under_roc(np.ones(50), np.zeros(50))[1][0] < 1


def test_the_interval_of_the_area_covers_the_truth():
    rng, truth = np.random.default_rng(0), ndtr(1.5 / np.sqrt(2))
    intervals = [
        area_under_roc(rng.normal(1.5, 1, 60), rng.normal(0, 1, 200))[1] for _ in range(600)
    ]
    assert 0.92 < np.mean([low < truth < high for low, high in intervals]) < 0.98


def test_curves_and_the_window_study_agree_with_monitors_run_apart():
    monitor = untrained_detector("tag")
    clean = played("tag", 100, Chasers(), monitor=monitor)
    options = {"attack": worst_action(), "threat": Threat(victims=(0,)), "monitor": monitor}
    attacked = played("tag", 30, Chasers(), "attacked", **options)
    (point,) = window_study([attacked], [clean], windows=[3])
    paper = untrained_detector("tag", score_name="normality", window=3)
    hit = Alarms.of(rescore(attacked, paper))
    curves = detection_curves(hit, Alarms.of(rescore(clean, paper)))
    assert len(curves.by_rate) == 7  # 100 episodes support no rate under 1%
    assert point.threshold == pytest.approx(curves.by_rate[0].threshold)
    assert point.time_to_detect == curves.by_rate[0].time_to_detect
    rates = [timing.alarm_rate for timing in curves.by_rate]
    assert rates == sorted(rates)


def test_the_frontier_of_damage_and_detection():
    results = {"loud": (0.1, 0.9), "clumsy": (0.5, 0.8), "quiet": (0.4, 0.2)}
    attacks = {
        name: (SimpleNamespace(success=wins), SimpleNamespace(alarm_rate=rate))
        for name, (wins, rate) in results.items()
    }
    points = damage_against_detection(SimpleNamespace(success=1), attacks)
    assert [(point.attack, point.damage, point.unbeaten) for point in points] == [
        ("quiet", 0.6, True),
        ("clumsy", 0.5, False),
        ("loud", 0.9, True),
    ]
