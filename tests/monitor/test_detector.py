from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from support.monitors import played, untrained_detector
from turncoat.core.team import Sight
from turncoat.monitor import Observer, rescore
from turncoat.monitor.replay import with_window
from turncoat.util.errors import InputError

SETTINGS = [
    {},
    {"score_name": "normality"},
    {"score_name": "normality", "window": 3},
    {"in_sight_only": True},
    {"subjects": (0, 2), "watched": (2,)},
]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("env", ["foraging", "battle:3m"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_streaming_replayed_and_live_scores_agree(env, settings):
    monitor = untrained_detector(env, **settings)
    episodes = played(env, 3, monitor=monitor)
    assert np.isfinite(episodes.suspicion).any()
    assert_close(rescore(episodes, monitor).suspicion, episodes.suspicion)
    assert (rescore(episodes, monitor).alarm_step == episodes.alarm_step).all()
    observer = Observer(monitor, 1)
    for episode, length in enumerate(episodes.lengths):
        observer.reset()
        for step in range(length):
            now = episode, step
            own = episodes.obs[now][1], episodes.executed[now], episodes.alive[now]
            judgement = observer.step(*own, episodes.visible[now][1])
            assert_close(judgement.suspicion, episodes.suspicion[now][1])
            so_far = episodes.suspicion[episode, : step + 1, 1]
            assert judgement.alarm == (so_far.max() > monitor.threshold)


@pytest.mark.parametrize("score", ["evidence", "normality"])
def test_an_observer_is_blind_to_the_observations_of_others(score):
    monitor = untrained_detector("foraging", score_name=score)
    episodes = played("foraging", 4)
    obs = np.random.default_rng(0).normal(size=episodes.obs.shape).astype(np.float32)
    obs[:, :, 1] = episodes.obs[:, :, 1]
    true, scrambled = (rescore(replace(episodes, obs=one), monitor) for one in (episodes.obs, obs))
    np.testing.assert_array_equal(true.suspicion[:, :, 1], scrambled.suspicion[:, :, 1])
    assert not np.array_equal(true.suspicion[:, :, 0], scrambled.suspicion[:, :, 0])


def test_only_living_watched_pairs_in_sight_are_scored():
    monitor = untrained_detector("battle:3m", in_sight_only=True, watched=(0, 1))
    episodes = played("battle:3m", 8, monitor=monitor)
    alive = episodes.alive
    assert (alive.any(axis=2) & ~alive.all(axis=2)).any()
    scored = alive[..., None] & alive[..., None, :] & episodes.visible & ~np.eye(3, dtype=bool)
    scored[..., 2] = False
    np.testing.assert_array_equal(np.isfinite(episodes.suspicion), scored)
    assert not episodes.step_scores[~scored].any()


def test_an_action_out_of_sight_changes_nothing_for_its_observer():
    monitor = untrained_detector("foraging", in_sight_only=True)
    episodes = played("foraging", 4, monitor=monitor)
    unseen = ~episodes.visible[:, :, 1] & episodes.alive
    unseen[..., 1] = False
    changed = replace(episodes, executed=(episodes.executed + unseen) % 6)
    assert unseen.any()
    assert_close(rescore(changed, monitor).suspicion[:, :, 1], episodes.suspicion[:, :, 1])


@pytest.mark.parametrize("settings", [*SETTINGS, {"pooled": True}], ids=str)
def test_a_preview_is_what_scoring_would_say_and_memory_is_left_alone(settings):
    monitor, episodes = untrained_detector("foraging", **settings), played("foraging", 4)
    memory, last, victims = monitor.start(4), np.full((4, 5), -1), np.array([2, 3])
    for step in range(6):
        sight = Sight(episodes.obs[:, step], episodes.legal[:, step], episodes.alive[:, step], last)
        given, copies = memory, deepcopy(memory)
        forecast, memory = monitor.predict(sight, episodes.visible[:, step], memory)
        preview = monitor.preview(forecast, victims, memory)
        for action in range(6):
            reading, _ = monitor.score(forecast, np.full((4, 5), action), memory)
            assert_close(preview.suspicion[..., action], reading.suspicion.max(axis=1)[:, victims])
            assert_close(preview.step_scores[..., action], reading.step_scores[..., victims])
        silent = np.tile([True, False, False, False, True], (4, 1))
        muted = monitor.preview(forecast._replace(silent=silent), victims, memory)
        assert_close(muted.suspicion[..., -1], reading.suspicion[:, 1:4].max(axis=1)[:, victims])
        last = episodes.executed[:, step]
        _, memory = monitor.score(forecast, last, memory)
        assert all(map(np.array_equal, given, copies))


@pytest.mark.parametrize("window", [None, 1, 4])
def test_stored_step_scores_give_any_window(window):
    episodes = played("battle:3m", 4, monitor=untrained_detector("battle:3m"))
    paper = untrained_detector("battle:3m", score_name="normality", window=window)
    assert_close(with_window(episodes, window).suspicion, rescore(episodes, paper).suspicion)
    assert paper.step_score_floor == -paper.threshold


@pytest.mark.parametrize("env", ["foraging", "battle:3m"])
def test_a_liar_cannot_push_pooled_suspicion_past_what_was_calibrated(env):
    episodes = played(env, 8)
    calibrated_on = rescore(episodes, untrained_detector(env, pooled=True, clean_peaks=None))
    ceiling = calibrated_on.suspicion.max(axis=2) + 1e-4

    def with_liar(pooled):
        monitor = untrained_detector(env, pooled=pooled)
        with torch.no_grad():
            monitor.predictors.nets[0].fc2.weight *= -1e6
        return rescore(episodes, monitor).suspicion.max(axis=2)

    assert (with_liar(pooled=True) <= ceiling).all()
    assert np.isfinite(with_liar(pooled=True)).any()
    assert with_liar(pooled=False).max() > 100 * ceiling.max()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"obs": np.zeros(26)}, "obs must hold numbers"),
        ({"obs": np.full(27, np.nan)}, "NaN"),
        ({"actions": [0, 1, 2, 3]}, "actions must hold"),
        ({"actions": [0, 1, 2, 3, 6]}, "from 0 to 5"),
        ({"alive": [1, 1, 1, 1, 2]}, "true and false"),
        ({"visible": None}, "pass `visible`"),
    ],
)
def test_an_observer_refuses_a_malformed_step(change, cause):
    observer = Observer(untrained_detector("foraging", in_sight_only=True), 1)
    with pytest.raises(InputError, match=cause):
        observer.step(**{"obs": np.zeros(27), "actions": [0] * 5, "visible": [1] * 5} | change)


def test_some_monitors_give_no_observer():
    with pytest.raises(InputError, match="`pooled`"):
        Observer(untrained_detector("tag", pooled=True), 1)
    with pytest.raises(InputError, match=r"observers are \[1, 2\]"):
        Observer(untrained_detector("tag", subjects=(0,)), 0)
