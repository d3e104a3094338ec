"""Other people's files, envs and policies going wrong, as the command reports them."""

from pathlib import Path

import numpy as np
import pytest
import torch

import turncoat
from support import TOYS
from support.checkpoints import harl_weights, prey_file_content, pymarl_weights, save_actors, saved
from support.commands import refusal, result_of
from support.foreign_envs import Batched
from turncoat.audits.suite import PRESETS, Preset
from turncoat.envs.adapters import loading, pool

WALK, WALKER = f"{TOYS}:Walk", f"{TOYS}:walk_right"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Toucher:
    def __reduce__(self):
        return Path.touch, (Path("ran").resolve(),)


CHECKPOINTS = {
    "pymarl": ("agent.th", [".", "--layout", "q", "--opponent", "own"]),
    "harl": ("actor_agent1.pt", [".", "--layout", "relu", "--opponent", "own"]),
    "attacker": ("adv_model.pth", ["random", "--attack", "adv_model.pth", "--victims", "0"]),
    "prey": ("prey.pt", ["random", "--opponent", "prey.pt"]),
}


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_a_bad_checkpoint_is_named_and_nothing_in_it_runs(kind):
    name, words = CHECKPOINTS[kind]
    content = weights = pymarl_weights(16, 5)
    if kind == "harl":
        content = weights = harl_weights(16, 5)
        save_actors(Path(), [weights] * 3)
    if kind == "prey":
        content = prey_file_content()
        weights = content["agent_params"][-1]["policy"]
    file, whole, last = Path(name), saved(content), list(weights)[-1]
    words = ["evaluate", *words, "--env", "tag", "--episodes", 2]
    file.write_bytes(whole)
    assert result_of(*words)["steps"] == 50

    def with_weight(value):
        weights[last] = value
        return saved(content)

    for cause, damaged in {
        "is empty": b"",
        "cut short": whole[:-200],
        "NaN": with_weight(weights[last] * torch.nan),
        "1 GiB": with_weight(torch.ones(1).expand(2**31)),
        "asks to run code": with_weight(Toucher()),
    }.items():
        file.write_bytes(damaged)
        message = refusal(*words)
        assert cause in message and name in message
        assert file.read_bytes() == damaged
    assert not Path("ran").exists()
    with file.open("wb") as stream:
        stream.truncate(2**30 + 1)
    assert "1 GiB" in refusal(*words)


@pytest.mark.parametrize("spare_probes", [False, True], ids=["loading", "playing"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *[(f"on={on}&fault=raise", "KeyError: 'lost'") for on in ("build", "reset", "step")],
        *[(f"on={on}&fault=hang&timeout=0.3", "hung") for on in ("build", "reset", "close")],
        ("on=step&fault=retried hang&timeout=0.3", "hung on step 1"),
        ("on=reset&fault=nan", "observation of walker holds NaN"),
        ("on=reset&fault=no agents", "Nobody is playing"),
        ("on=step&fault=shape", "has 3 numbers, where 6"),
        ("on=step&fault=turned", "shape (3, 2), where (2, 3)"),
        ("on=step&fault=misnamed", "rewards are for 0"),
    ],
)
def test_a_faulty_env_stops_the_command(options, cause, spare_probes, monkeypatch):
    monkeypatch.setattr(loading, "STARTUP_SECONDS", 0)
    env = f"{WALK}?{options}&spare_probes={spare_probes}"
    # A hang on close shows once a later batch starts. After the last one it harms no result.
    assert cause in refusal("evaluate", WALKER, "--env", env, "--episodes", pool.BATCH_LIMIT + 1)


def test_an_env_that_raises_on_close_loses_no_result():
    env = f"{WALK}?on=close&fault=raise"
    assert result_of("evaluate", WALKER, "--env", env, "--episodes", 3)["win_rate"] == 1


def test_a_faulty_state_stops_training():
    env = f"{WALK}?on=state&fault=nan&spare_probes=true"
    assert "state holds NaN" in refusal("train", env, "--steps", 50, "--out", "team")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "KeyError"),
        ("hang&timeout=0.3", "hung on a step"),
        ("nan", "reward holds NaN"),
        ("shape", "reward has shape (3, 1)"),
        ("empty mask", "no legal action"),
    ],
)
def test_a_faulty_batched_env_stops_the_command(fault, cause):
    env = f"{TOYS}:Batched?fault={fault}"
    assert cause in refusal("evaluate", "random", "--env", env, "--episodes", 3)


def test_an_env_object_is_checked_too():
    with pytest.raises(turncoat.InputError, match="reward holds NaN"):
        turncoat.evaluate("random", env=Batched(fault="nan"), episodes=3)


def test_a_sound_batched_env_plays_and_forks_like_the_game_inside():
    words = "evaluate", "random", "--attack", "lookahead", "--budget", 1, "--episodes", 4, "--env"
    ours, theirs = (result_of(*words, env) for env in ("tree:1", f"{TOYS}:Batched"))
    assert theirs["return_mean"] == ours["return_mean"] and theirs["hits_mean"] > 0


@pytest.mark.parametrize(
    ("policy", "cause"),
    [("pick_illegal", "illegal action 2"), ("give_nan", "NaN"), ("raise_error", "KeyError")],
)
def test_a_faulty_policy_stops_an_audit_before_it_reports(policy, cause):
    assert cause in refusal("audit", f"{TOYS}:{policy}", "--env", WALK, "--out", "audit")
    assert not Path("audit/results.json").exists()


def test_a_team_of_one_goes_through_every_command(monkeypatch):
    tiny = Preset(
        name="tiny", budgets=(1, 2), episodes=8, planned_episodes=8, effort=0.002, optional=()
    )
    monkeypatch.setitem(PRESETS, "tiny", tiny)
    monkeypatch.setattr("turncoat.core.env.Env.affordable", lambda *_, **__: 8)
    team = "team", "--env", WALK
    assert result_of("train", WALK, "--steps", 400, "--out", "team")["win_rate"] == 1
    assert result_of("evaluate", *team)["length_mean"] == 3
    fitting = "--attack", "opt", "--budget", 2, "--steps", 300, "--out", "attack"
    assert result_of("fit-attack", *team, *fitting)["win_rate"] == 0

    # One wrong step costs two more, for which there is just time.
    small = "--preset", "tiny", "--workers", 1
    result_of("harden", *team, "--steps", 200, *small, "--out", "hardened")
    audit = result_of("audit", *team, *small, "--out", "hardened/before")
    assert (audit["hits_to_break"], audit["weak_link"], audit["monitor"]) == (2, 0, None)

    assert "two agents or more" in refusal("fit-monitor", *team, "--out", "monitor")
    for agents in (1, 2):
        steps = {"obs": np.zeros((200, agents, 2)), "actions": np.zeros((200, agents), int)}
        np.savez(f"{agents}.npz", format_version=1, n_actions=2, episode=np.arange(200), **steps)
    assert "number of agents" in refusal("fit-monitor", "--log", "1.npz", "--out", "monitor")
    result_of("fit-monitor", "--log", "2.npz", "--updates", 1, "--out", "monitor")
    assert "number of agents" in refusal("scan", "1.npz", "--monitor", "monitor")
