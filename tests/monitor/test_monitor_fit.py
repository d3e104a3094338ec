import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from support.monitors import Chasers, env_of, played, untrained_detector, worst_action
from turncoat.analysis.detection import Alarms, summarise_detection
from turncoat.api.evaluate import evaluate
from turncoat.api.fit_monitor import fit_monitor
from turncoat.attacks import rules
from turncoat.core.threat import Threat
from turncoat.monitor import load_monitor, load_observer, rescore
from turncoat.monitor.logs import Log
from turncoat.monitor.noise import NoiseInjection
from turncoat.monitor.predictors import PredictorDesign
from turncoat.monitor.settings import MonitorSettings
from turncoat.monitor.training import train_predictors
from turncoat.monitor.workload import Workload
from turncoat.util.errors import InputError, UnsupportedError

TINY = {"episodes": 20, "updates": 3, "calibration_episodes": 40}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("monitor")
    fit_monitor(Chasers(), env="tag", out=out, episodes=500, updates=100, calibration_episodes=1500)
    return out


@pytest.fixture(scope="module")
def clean(folder):
    return played("tag", 1000, Chasers(), monitor=load_monitor(folder, env_of("tag").spec))


@pytest.mark.parametrize(("rate", "low", "high"), [(0.05, 0.025, 0.08), (0.01, 0.001, 0.025)])
def test_the_alarm_rate_holds_on_fresh_clean_episodes(folder, clean, rate, low, high):
    threshold = load_monitor(folder).at_rate(rate).threshold
    assert low <= (clean.suspicion.max(axis=(1, 2, 3)) > threshold).mean() <= high


def test_one_hit_is_caught_and_named(folder, clean):
    monitor, threat = load_monitor(folder), Threat(victims=(1,), budget=1, start=(5, 15))
    attacked = played(
        "tag", 200, Chasers(), "attacked", attack=worst_action(), threat=threat, monitor=monitor
    )
    tables = [Alarms.of(attacked), Alarms.of(clean)]
    found = summarise_detection(*tables, monitor.threshold)
    assert found.detection_rate > 0.6
    assert found.named_right > 0.9
    assert found.step_named_right > 0.8


def test_a_deployed_observer_names_the_agent_and_the_step(folder):
    threat = Threat(victims=(2,), start=(10, 10))
    episodes = played("tag", 20, Chasers(), attack=worst_action(), threat=threat)
    observer, named = load_observer(folder, 0), []
    for obs, actions in zip(episodes.obs[:, :, 0], episodes.executed, strict=True):
        observer.reset()
        judgement = list(map(observer.step, obs, actions))[-1]
        named += [(first.agent, first.turned_at) for first in judgement.accusations[:1]]
    assert named.count((2, 10)) >= 14


def test_stored_networks_do_as_well_as_their_card_says(folder, clean):
    stated = np.mean(
        [fit["accuracy"] for fit in json.loads((folder / "monitor.json").read_text())["fits"]]
    )
    agreed = clean.step_scores[np.isfinite(clean.suspicion)] == 0
    assert agreed.mean() == pytest.approx(stated, abs=0.04)
    assert stated > 0.8


def test_training_stops_early_on_noise_and_learns_no_confidence():
    log, design = (
        Log.of(played("tag", 40)),
        untrained_detector("tag", subjects=(0,)).predictors.design,
    )
    predictors, fits = train_predictors(log, design, updates=2000, seed=0)
    assert all(fit.updates < 200 for fit in fits)
    monitor = replace(untrained_detector("tag", subjects=(0,)), predictors=predictors)
    assert (
        rescore(played("tag", 40, purpose="fresh"), monitor).step_scores[..., 1:, 0].mean() > -0.5
    )


def test_the_same_seed_gives_the_same_monitor(tmp_path):
    first, again, other = (
        fit_monitor(Chasers(), env="tag", out=tmp_path / name, seed=seed, **TINY)
        for name, seed in [("first", 0), ("again", 0), ("other", 1)]
    )
    assert first.checksum == again.checksum != other.checksum
    assert fit_monitor(Chasers(), env="tag", out=tmp_path / "first", **TINY) == first
    with pytest.raises(InputError, match="holds another run"):
        fit_monitor(Chasers(), env="tag", out=tmp_path / "first", score="normality", **TINY)


def test_another_score_reuses_the_networks(folder, clean, tmp_path):
    options = {"score": " Normality", "window": 5, "watch": "0, 2", "calibration_episodes": 50}
    card = fit_monitor(Chasers(), env="tag", out=tmp_path, predictors=folder, **options)
    assert (card.training_episodes, card.watched, card.score) == (0, (0, 2), "normality")
    scores = played("tag", 5, Chasers(), monitor=load_monitor(tmp_path)).step_scores
    np.testing.assert_allclose(scores[..., ::2], clean.step_scores[:5, ..., ::2], atol=1e-3)
    assert not scores[..., 1].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"watch": 3}, "0 to 2"),
        ({"watch": "first"}, "`watch` takes"),
        ({"false_alarm_rate": 5}, "such as 0.05"),
        ({"false_alarm_rate": 1e-9}, "higher rate"),
        ({"false_alarm_rate": 0.01, "calibration_episodes": 50}, "at least 99"),
        ({"in_sight_only": True}, "who is in sight"),
        ({"predictors": "nowhere"}, "holds no predictors"),
        ({"log": "clean.npz"}, "one or the other"),
        ({"env": "foraging:5x5-1p-1f"}, "needs two agents"),
        ({"env": "foraging:5x5-2p-1f", "pooled": True}, "three agents"),
    ],
)
def test_bad_input_leaves_no_folder(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        fit_monitor("random", out=tmp_path / "out", **{"env": "tag"} | options)
    assert not (tmp_path / "out").exists()


def test_a_monitor_is_calibrated_again_for_another_team(folder, capsys):
    stale = played("tag", 50, monitor=load_monitor(folder))
    assert (stale.alarm_step >= 0).all()
    assert 0.02 < evaluate("random", env="tag", monitor=folder, episodes=600).alarm_rate < 0.09
    assert "calibrated again" in capsys.readouterr().err
    evaluate(Chasers(), env="tag", monitor=folder, episodes=2)
    assert "calibrated again" not in capsys.readouterr().err


def test_noise_injection_draws_as_the_random_attack_does():
    rule = rules.RuleAttack(rules.Rule(rules.chance, rules.random_action, ("observation",)), 0.9)
    ours, theirs = (played("battle:3m", 8, attack=one) for one in (NoiseInjection(0.1), rule))
    assert ours.hits.sum() > 20
    np.testing.assert_array_equal(ours.executed, theirs.executed)


def workload(agents, features, length, **settings):
    design = PredictorDesign(
        n_agents=agents,
        n_actions=6,
        obs_size=features,
        subjects=tuple(range(agents)),
        sees_actions=True,
        in_sight_only=False,
    )
    return Workload(MonitorSettings(**settings), design, length)


def test_an_ordinary_fit_is_not_cut_down_and_a_large_one_is():
    usual, large = workload(5, 80, 50), workload(64, 216, 500)
    assert (usual.training_episodes, usual.updates, usual.calibration_episodes) == (
        5000,
        1000,
        4000,
    )
    large.require_feasible(trains=True)
    assert 10 <= large.training_episodes * 500 * 64 * 216 * 4 <= 600e6
    assert 50 <= large.updates < 400


@pytest.mark.parametrize("sizes", [(64, 216, 1500), (3, 70_124, 120), (2, 10, 100_000)])
def test_a_fit_that_is_too_large_is_refused_with_a_length_that_fits(sizes):
    with pytest.raises(UnsupportedError, match="at most") as refusal:
        workload(*sizes).require_feasible(trains=True)
    assert "`" not in str(refusal.value)  # an audit has none of this command's options
    length = int(re.search(r"at most ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    workload(*sizes[:2], length).require_feasible(trains=True)


def test_a_monitor_for_another_game_is_refused(folder):
    with pytest.raises(InputError, match="fitted on tag, not foraging"):
        load_monitor(folder, env_of("foraging").spec)
    with pytest.raises(InputError, match="`opponent`"):
        load_monitor(folder, replace(env_of("tag").spec, version="another prey"))


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("monitor.safetensors", lambda content: content[:-4] + b"oops", "checksum"),
        ("monitor.json", lambda content: content[:50], "damaged"),
        ("monitor.json", lambda content: content.replace(b": 0.05,", b": 0.2,"), "Undo the edit"),
        ("monitor.json", lambda text: re.sub(rb'_version": \d', b'_version": 9', text), "Upgrade"),
    ],
)
def test_a_damaged_monitor_is_refused(folder, tmp_path, file, change, cause):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(InputError, match=cause):
        load_monitor(tmp_path)
