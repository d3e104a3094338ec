import numpy as np
import pytest

from support.monitors import Chasers, played, worst_action
from turncoat.analysis.evaluation import open_monitor
from turncoat.api.fit_monitor import fit_monitor
from turncoat.api.scan import scan
from turncoat.core.options import Source
from turncoat.core.threat import Threat
from turncoat.monitor import load_monitor, read_log, rescore, workload, write_log
from turncoat.monitor.logs import Log
from turncoat.store.subject import open_subject
from turncoat.util.errors import InputError

SMALL = {
    "format_version": 1,
    "n_actions": 3,
    "episode": ["b", "a", "b", "a", "b"],
    "obs": np.arange(10).reshape(5, 2, 1),
    "actions": [[0, 0], [1, 1], [2, 2], [0, 1], [1, 2]],
}


def saved(tmp_path, **changes):
    arrays = {name: value for name, value in (SMALL | changes).items() if value is not None}
    np.savez(tmp_path / "log.npz", **arrays)
    return tmp_path / "log.npz"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logged")
    write_log(folder / "clean.npz", played("tag", 600, Chasers()))
    fit_monitor(log=folder / "clean.npz", out=folder / "monitor", updates=60)
    return folder


def test_a_written_log_reads_back_and_is_never_overwritten(tmp_path):
    episodes = played("battle:3m", 4)
    write_log(tmp_path / "log.npz", episodes)
    log, expected = read_log(tmp_path / "log.npz"), Log.of(episodes)
    for name in ("lengths", "obs", "actions", "alive", "visible"):
        np.testing.assert_array_equal(getattr(log, name), getattr(expected, name))
    with pytest.raises(InputError, match="already exists"):
        write_log(tmp_path / "log.npz", episodes)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"actions": np.array(SMALL["actions"], float)[..., None]},
        {"obs": None, " Obs": SMALL["obs"], "alive": np.ones((5, 2)), "n_actions": [3.0]},
    ],
)
def test_interleaved_episodes_are_gathered_however_they_were_saved(tmp_path, changes):
    log = read_log(saved(tmp_path, **changes))
    assert (log.names.tolist(), log.lengths.tolist()) == (["b", "a"], [3, 2])
    assert log.obs[:, 0, 0].tolist() == [0, 4, 8, 2, 6]
    assert log.actions[:, 1].tolist() == [0, 2, 2, 1, 1]


def test_the_dead_may_be_padded_with_anything(tmp_path):
    alive = np.array([[True, False]] * 5)
    padded = {"obs": np.where(alive, 1, np.nan)[..., None], "actions": np.where(alive, 2, -1)}
    assert read_log(saved(tmp_path, alive=alive, **padded)).actions.tolist() == [[2, 0]] * 5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 3}, "Upgrade"),
        ({"episode": None}, "lacks 'episode'"),
        ({"alve": np.ones((5, 2))}, "'alve' is unknown"),
        ({"n_actions": 2}, r"actions\[2, 0\] is 2"),
        ({"n_actions": "three"}, "one whole number"),
        ({"actions": np.full((5, 2), 0.5)}, "whole number"),
        ({"actions": np.zeros((2, 5))}, "in the shape"),
        ({"obs": np.zeros((5, 2))}, "steps, agents, features"),
        ({"obs": np.full((5, 2, 1), np.inf)}, "NaN or infinity"),
        ({"obs": np.array([{}], object)}, "plain arrays"),
        ({"episode": [0, 0]}, "episode must have"),
    ],
)
def test_a_malformed_log_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        read_log(saved(tmp_path, **changes))


@pytest.mark.parametrize("content", [b"", b"episode,obs\n0,1\n", b"PK\x03\x04 cut short"])
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "log.npz").write_bytes(content)
    with pytest.raises(InputError, match=r"numpy\.savez"):
        read_log(tmp_path / "log.npz")


def test_a_scan_names_both_victims_and_agrees_with_the_batch_scores(fitted, tmp_path):
    threat = Threat(victims=(0, 2), start=(8, 8))
    episodes = played("tag", 40, Chasers(), "attacked", attack=worst_action(), threat=threat)
    write_log(tmp_path / "log.npz", episodes)
    result = scan(tmp_path / "log.npz", monitor=fitted / "monitor")
    monitor = load_monitor(fitted / "monitor")
    rang = rescore(episodes, monitor).suspicion.max(axis=(1, 2, 3)) > monitor.threshold
    assert [int(finding.episode) for finding in result.findings] == np.flatnonzero(rang).tolist()
    named = [{one.agent for one in finding.accusations} for finding in result.findings]
    assert named.count({0, 2}) >= 30
    assert sum(result.culprit_counts) == len(named)


def test_a_scan_of_fresh_clean_episodes_rarely_alarms(fitted, tmp_path):
    write_log(tmp_path / "log.npz", played("tag", 400, Chasers(), "fresh"))
    assert 0.01 < scan(tmp_path / "log.npz", monitor=fitted / "monitor").alarm_rate < 0.1


def test_reused_predictors_calibrate_on_the_same_unseen_half(fitted, tmp_path):
    again = fit_monitor(
        log=fitted / "clean.npz", predictors=fitted / "monitor", out=tmp_path, seed=7
    )
    assert (again.calibration_episodes, again.threshold) == (
        300,
        load_monitor(fitted / "monitor").threshold,
    )


def test_a_logs_threshold_is_kept_only_for_a_team_that_it_holds_for(fitted, monkeypatch):
    monkeypatch.setattr(workload, "CALIBRATION_EPISODES", 500)
    with open_subject(Source(Chasers(), "tag")) as subject:
        kept = open_monitor(fitted / "monitor", subject)
    assert kept.threshold == load_monitor(fitted / "monitor").threshold
    with open_subject(Source("random", "tag")) as subject:
        fresh = open_monitor(fitted / "monitor", subject)
    assert (played("tag", 50, monitor=kept).alarm_step >= 0).mean() > 0.9
    assert 0.01 < (played("tag", 400, monitor=fresh).alarm_step >= 0).mean() < 0.1


def test_a_log_must_suit_its_use(fitted, tmp_path):
    with pytest.raises(InputError, match="not 2 agents, 3 actions and 1 features"):
        scan(saved(tmp_path), monitor=fitted / "monitor")
    with pytest.raises(InputError, match="at least 999 calibration episodes"):
        fit_monitor(log=fitted / "clean.npz", out=tmp_path / "out", false_alarm_rate=0.001)
    with pytest.raises(InputError, match="'visible'"):
        fit_monitor(log=fitted / "clean.npz", out=tmp_path / "out", in_sight_only=True)
