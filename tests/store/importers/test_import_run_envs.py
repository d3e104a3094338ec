"""A run's config names its environment."""

import json
import re

import pytest

from support.checkpoints import harl_weights, pymarl_weights, save, save_actors, spec_of
from turncoat.store.importers import env_of_run, import_team
from turncoat.store.subject import Source, open_subject
from turncoat.util.errors import InputError

PAPER = "lbforaging:Foraging-3s-8x8-5p-4f-coop-v3"
NEW_TAG = {"key": "pz-mpe-simple-tag-v3", "time_limit": 50, "pretrained_wrapper": "PretrainedTag"}
OLD_TAG = NEW_TAG | {"key": "mpe:SimpleTag-v0", "time_limit": 25}
SPREAD = "pettingzoo:mpe2.simple_spread_v4"
SMACV2 = {
    "n_units": 5,
    "n_enemies": 5,
    "team_gen": {
        "dist_type": "weighted_teams",
        "unit_types": ["stalker", "zealot", "colossus"],
        "weights": [0.45, 0.45, 0.1],
        "observe": True,
    },
    "start_positions": {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32},
}
PROTOSS = {"map_name": "10gen_protoss", "capability_config": SMACV2, "obs_own_pos": True}


def run_with(folder, env_args, env="battle:3m", **settings):
    spec = spec_of(env)
    save(folder, agent=pymarl_weights(spec.obs_size, spec.n_actions), opt={})
    (folder / "config.json").write_text(json.dumps({"env_args": env_args} | settings))
    return folder


@pytest.mark.parametrize(
    ("env_args", "name"),
    [
        ({"map_name": "mmm2", "difficulty": "7", "state_last_action": False}, "battle:MMM2"),
        ({"key": PAPER, "time_limit": 50}, "foraging:3s-8x8-5p-4f-coop?time_limit=50"),
        (
            {"key": "lbforaging:Foraging-8x8-2p-3f-v2", "time_limit": 25},
            "foraging:8x8-2p-3f?time_limit=25",
        ),
        # lbforaging itself stops at 50.
        ({"key": PAPER, "time_limit": 100}, "foraging:3s-8x8-5p-4f-coop?time_limit=50"),
        (NEW_TAG, "tag:mpe2"),
        (OLD_TAG, "tag"),
        (PROTOSS, "battle:protoss_5_vs_5"),
        ({"key": "pz-mpe-simple-spread-v3", "time_limit": 50}, "spread?time_limit=25"),
        ({"key": "pz-mpe-simple-push-v3"}, "pettingzoo:mpe2.simple_push_v3?time_limit=25"),
        ({}, None),
    ],
)
def test_a_run_names_our_simulator(tmp_path, env_args, name):
    assert env_of_run(run_with(tmp_path, env_args)) == name


def test_a_run_plays_its_own_game_without_a_note(tmp_path, capsys):
    scoring = {"common_reward": False, "reward_scalarisation": "mean"}
    run_with(tmp_path, {"key": PAPER, "time_limit": 50}, "foraging", **scoring)
    with open_subject(Source(tmp_path)) as subject:
        assert (subject.spec.n_agents, subject.spec.max_steps) == (5, 50)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("env_args", "message"),
    [
        ({"key": "this:Zen-v0", "time_limit": 9}, "`env=gym:this:Zen-v0?time_limit=9`"),
        ({"key": "pz-atari-pong-v3"}, "`env=pettingzoo:pettingzoo.atari.pong_v3`"),
        ({"key": "lbforaging:Foraging-8x8-2p-2f-pen-v3"}, "`env=gym:lbforaging:Foraging-8x8"),
        ({"map_name": "examples/ambush.toml"}, "not one of turncoat's simulators"),
        ({"map_name": "3m", "difficulty": "A"}, "difficulty=A, which"),
        (PROTOSS | {"conic_fov": True}, "conic_fov=True, which"),
        (PROTOSS | {"capability_config": SMACV2 | {"n_units": 7}}, "capability_config of its own"),
        (PROTOSS | {"capability_config": SMACV2 | {"team_gen": 1}}, "capability_config of its own"),
        ({"key": PAPER, "sight": 1}, "sight=1, which"),
        (OLD_TAG | {"time_limit": 100}, "a limit of 100 steps"),
    ],
)
def test_a_game_that_we_lack_is_left_to_the_user(tmp_path, capsys, env_args, message):
    with pytest.raises(InputError, match=re.escape(message)):
        env_of_run(run_with(tmp_path, env_args))
    assert not capsys.readouterr().out  # importing `this` would print


@pytest.mark.parametrize(
    ("env", "env_args", "settings", "notes"),
    [
        ("battle:3m", {"map_name": "3m"}, {"reward_scalarisation": "mean"}, []),
        ("battle:3m", {"map_name": "3s_vs_3z"}, {}, ["3s_vs_3z, and this is battle:3m"]),
        ("battle:3m", {"map_name": "3m", "step_mul": 4}, {}, ["step_mul=4"]),
        ("battle:3m", {"map_name": "3m", "time_limit": 25}, {}, ["at 25 steps, not 60"]),
        ("battle:3m", {}, {"evaluation_epsilon": 0.05}, ["0.05"]),
        ("foraging", {"key": PAPER, "time_limit": 50}, {}, ["at 50 steps, not 20"]),
        ("foraging", {"key": PAPER, "time_limit": 10}, {}, ["time_limit=10"]),
        ("foraging:12x12-5p-4f", {"key": PAPER}, {}, ["`env=foraging:3s-8x8-5p-4f-coop?time"]),
        ("foraging", {}, {"reward_scalarisation": "mean"}, ["mean of the agents' rewards"]),
        ("foraging", {}, {"reward_scalarisation": "mean", "common_reward": False}, []),
        (
            "gym:lbforaging:Foraging-5x5-2p-1f-v3",
            {"key": "lbforaging:Foraging-5x5-2p-1f-v3", "time_limit": 50},
            {},
            [],
        ),
        ("tag", OLD_TAG, {}, []),
        ("tag", OLD_TAG | {"pretrained_wrapper": "RandomTag"}, {}, ["RandomTag"]),
        ("tag", NEW_TAG, {}, ["mirrored: for that, use `env=tag:mpe2`", "last reward"]),
        (SPREAD, {"key": "pz-mpe-simple-spread-v3", "time_limit": 50}, {}, ["last reward"]),
        (SPREAD, {"key": "mpe:SimpleSpread-v0", "time_limit": 25}, {}, ["mirrored"]),
    ],
)
def test_each_difference_from_the_run_is_noted(tmp_path, capsys, env, env_args, settings, notes):
    import_team(run_with(tmp_path, env_args, env, **settings), spec_of(env), None, "cpu", "own")
    said = capsys.readouterr().err.splitlines()
    assert len(said) == len(notes), said
    assert all(note in line for note, line in zip(notes, said, strict=True)), said


def test_harls_config_names_its_game(tmp_path, capsys):
    save_actors(tmp_path / "models", [harl_weights(18, 5)] * 3)
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"env_args": {"map_name": "2s3z"}}))
    assert env_of_run(tmp_path) == "battle:2s3z"
    config.write_text(json.dumps({"env_args": {"scenario": "simple_spread_v2"}}))
    import_team(tmp_path / "models", spec_of(SPREAD), "relu", "cpu")
    [note] = capsys.readouterr().err.splitlines()
    assert "colliding with itself" in note
