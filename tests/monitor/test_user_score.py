"""A score from outside the package."""

from types import SimpleNamespace

import numpy as np
import pytest

import turncoat
from support.monitors import Chasers, played, worst_action
from turncoat.analysis.evaluation import open_monitor
from turncoat.core.options import Source
from turncoat.core.threat import Threat
from turncoat.monitor import load_monitor, load_observer
from turncoat.monitor.scores import users_score
from turncoat.store.subject import open_subject
from turncoat.util.errors import InputError

SOURCE = """
class Misses:
    def __init__(self, step):
        self.step = step

    def state_size(self, n_actions):
        return 1

    def advance(self, state, log_probs, actions):
        state[:, 0] += self.step * (log_probs.argmax(axis=1) != actions)
        return state, state[:, 0]

def misses(step=1):
    return Misses(step)
"""
SMALL = {"env": "tag", "episodes": 100, "updates": 30, "calibration_episodes": 100}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("score")
    (folder / "mine.py").write_text(SOURCE)
    score = f"{folder / 'mine.py'}:misses"
    card = turncoat.fit_monitor(Chasers(), score=score, out=folder / "monitor", **SMALL)
    assert (card.score, card.code) == ("misses", score)
    return folder / "monitor", score


def test_it_scores_the_rollout_and_the_streaming_observer(fitted):
    folder, score = fitted
    with open_subject(Source(Chasers(), "tag")) as subject:
        monitor = open_monitor(folder, subject, score)
    options = {"attack": worst_action(), "threat": Threat(victims=(0,)), "monitor": monitor}
    episodes = played("tag", 5, Chasers(), **options)
    misses = (episodes.step_scores[:, :, 1, 0] < 0).cumsum(axis=1)
    np.testing.assert_array_equal(episodes.suspicion[:, :, 1, 0], misses)
    assert (episodes.alarm_step >= 0).all()
    observer = load_observer(folder, 1, score=score)
    streamed = map(observer.step, episodes.obs[0, :, 1], episodes.executed[0])
    assert [judgement.suspicion[0] for judgement in streamed] == misses[0].tolist()


def test_its_preview_follows_from_advance(fitted):
    state, log_probs = np.array([[4], [0]], np.float32), np.log([[0.2, 0.8], [0.9, 0.1]])
    assert users_score(fitted[1], None).preview(state, log_probs).tolist() == [[5, 4], [0, 1]]


def test_a_stored_monitor_runs_only_the_code_that_is_named_again(fitted, tmp_path):
    folder, score = fitted
    with pytest.raises(InputError, match="give it again with `score`"):
        load_monitor(folder)
    for other in (f"{score}?step=2", "evidence"):
        with pytest.raises(InputError, match="other suspicions"):
            load_monitor(folder, score=other)
    reuse = {"env": "tag", "predictors": folder, "calibration_episodes": 20}
    assert turncoat.fit_monitor(Chasers(), out=tmp_path, **reuse).code is None
    with pytest.raises(InputError, match="other suspicions"):
        load_monitor(tmp_path, score=score)
    assert load_monitor(tmp_path, score=" Evidence").score_name == "evidence"


def test_an_object_keeps_its_name_unless_that_is_taken(fitted, tmp_path):
    score = SimpleNamespace(name="evidence", advance=lambda state, _, actions: (state, actions))
    reuse = {"env": "tag", "predictors": fitted[0], "calibration_episodes": 20}
    assert (
        turncoat.fit_monitor(Chasers(), score=score, out=tmp_path, **reuse).score == "own-evidence"
    )
    episodes = played("tag", 2, Chasers(), monitor=load_monitor(tmp_path, score=score))
    np.testing.assert_array_equal(episodes.suspicion[:, :, 0, 1], episodes.executed[:, :, 1])


@pytest.mark.parametrize(
    ("advance", "cause"),
    [
        (None, "is not a score"),
        (lambda state, log_probs, actions: actions, r"returns \(state, suspicion\)"),
        (lambda state, log_probs, actions: (state, log_probs), r"shape \(16, 5\), not \(16,\)"),
        (lambda state, log_probs, actions: (log_probs, actions), "state_size"),
        (lambda state, log_probs, actions: (state, actions * np.nan), "NaN or infinity"),
        (lambda state, log_probs, actions: 1 / 0, "ZeroDivisionError"),
        (lambda state, _, actions: (state, np.random.default_rng().random(16)), "two answers"),
    ],
)
def test_a_faulty_score_is_refused_before_the_fit(tmp_path, advance, cause):
    score = SimpleNamespace(advance=advance)
    with pytest.raises(InputError, match=cause):
        turncoat.fit_monitor("random", env="tag", score=score, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
