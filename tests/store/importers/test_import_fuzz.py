"""Damaged checkpoints, configs, names and layouts: each plays or gets an InputError."""

import io
import json
import sys
from contextlib import closing

import numpy as np
import pytest
import torch

from support import TOYS
from support.checkpoints import (
    env_of,
    harl_weights,
    mixer_weights,
    prey_file_content,
    pymarl_weights,
    save,
    save_actors,
    saved,
)
from support.fuzzing import damage_bytes, damage_json, damage_text, trials
from turncoat.attacks.imported import load_imported_attacker
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.envs import make_env
from turncoat.rollout import play
from turncoat.store.importers import env_of_run, import_team, shape_mismatch
from turncoat.store.importers.layout_flags import parse_layout, spell
from turncoat.util.errors import InputError

SEED = episode_seeds(0, "fuzz", 1)
SACRED = {
    "seed": 1,
    "obs_agent_id": True,
    "agent_output_type": "q",
    "action_selector": "epsilon_greedy",
    "evaluation_epsilon": 0.0,
    "reward_scalarisation": "sum",
    "env_args": {"map_name": "3m", "time_limit": 25},
}


def damage_content(rng, content):
    """The same nested lists and dicts, with one entry changed, renamed or dropped."""
    if isinstance(content, torch.Tensor):
        kinds = [torch.bool, torch.int64, torch.int16, torch.half, torch.cfloat, torch.float8_e5m2]
        shape = [rng.randrange(6) for _ in range(rng.randrange(4))]
        changes = [torch.ones(shape), content.flatten()[1:], content[None], content.t(), -content]
        changes += [content.to(rng.choice(kinds)), content * 1e30, content * torch.nan]
        changes += [content.to("meta"), content.to_sparse(), torch.ones(1).expand(2**20, 2**20)]
        return rng.choice([*changes, None, 3, "x", [content], {"x": content}])
    if not content or rng.random() < 0.03:
        return rng.choice([None, [], {}, [content], {"model": content}, torch.ones(2)])
    content = content.copy()
    key = rng.choice(list(content) if isinstance(content, dict) else range(len(content)))
    draw = rng.random()
    if draw < 0.8:
        content[key] = damage_content(rng, content[key])
    elif draw < 0.9 and isinstance(content, dict):
        content[rng.choice([damage_text(rng, key), 0])] = content.pop(key)
    else:
        del content[key]
    return content


def damage_file(rng, file, original):
    if file.suffix == ".json":
        return rng.choice([damage_bytes, damage_json])(rng, original)
    content = torch.load(io.BytesIO(original), weights_only=True)
    if rng.random() < 0.6:
        return saved(damage_content(rng, content))
    return damage_bytes(rng, saved(content, zipped=rng.random() < 0.3))


def share_accepted(attempt, count):
    outcomes = []
    for rng in trials(count):
        try:
            attempt(rng)
            outcomes.append(True)
        except InputError:
            outcomes.append(False)
    return np.mean(outcomes)


def play_team(folder):
    env_of_run(folder)
    team, _ = import_team(folder, env_of("tag").spec, None, "cpu", "own")
    assert np.isfinite(play(env_of("tag"), team, SEED, record=["scores"]).scores).all()


def play_attacker(folder):
    attack = load_imported_attacker(folder, env_of("tag").spec)
    play(env_of("tag"), RandomTeam(), SEED, attack=attack)


def play_prey(folder):
    play(make_env("tag", opponent=folder / "prey.th"), RandomTeam(), SEED)


def qmix(folder):
    save(folder, agent=pymarl_weights(19, 5, hidden=4), mixer=mixer_weights(3, 48))
    (folder / "config.json").write_text(json.dumps(SACRED))


def unshared_policy(folder):
    critics = [{"fc1.weight": torch.ones(4, 48)}] * 3
    save(folder, agent=pymarl_weights(16, 5, False, 3, 4), critic=critics)


def harl(folder):
    save_actors(folder, [harl_weights(16, 5, (4,), gru_layers=1)] * 3)
    config = {"algo_args": {"model": {"activation_func": "tanh"}}, "env_args": {"map_name": "3m"}}
    (folder / "config.json").write_text(json.dumps(config))


def attacker(folder):
    torch.save(pymarl_weights(16, 5, hidden=4), folder / "adv_model.pth")


def prey(folder):
    save(folder, prey=prey_file_content())


@pytest.mark.parametrize(
    ("write", "use"),
    [
        (qmix, play_team),
        (unshared_policy, play_team),
        (harl, play_team),
        (attacker, play_attacker),
        (prey, play_prey),
    ],
)
def test_damaged_checkpoints(write, use, tmp_path, monkeypatch):
    monkeypatch.setattr(shape_mismatch, "env_names", lambda: ["tag"])  # for speed
    write(tmp_path)
    use(tmp_path)
    originals = {file: file.read_bytes() for file in sorted(tmp_path.iterdir())}

    def attempt(rng):
        file = rng.choice(list(originals))
        file.write_bytes(damage_file(rng, file, originals[file]))
        try:
            use(tmp_path)
        finally:
            file.write_bytes(originals[file])

    assert 0 < share_accepted(attempt, 50) < 0.8


@pytest.mark.parametrize(
    "name",
    [
        "battle:2s3z",
        "tag:mpe2",
        "tree:matrix",
        "foraging:2s-8x8-3p-2f-coop?time_limit=9",
        "pettingzoo:mpe2.simple_spread_v4?max_cycles=2&check_seeding=false",
        "gym:lbforaging:Foraging-5x5-2p-1f-v3?time_limit=2&check_seeding=false",
        "FILE:Relay?team=leader,1&reward=mean&win=arrived&time_limit=3&timeout=90&env.length=[3]",
    ],
    ids=lambda name: name.partition(":")[0],
)
def test_mistyped_env_names(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # where no module of ours could be named by chance
    monkeypatch.setattr("sys.path", list(sys.path))

    def attempt(rng):
        with closing(make_env(damage_text(rng, name).replace("FILE", str(TOYS)))) as env:
            assert env.reset(SEED).obs.shape == (1, env.spec.n_agents, env.spec.obs_size)

    assert share_accepted(attempt, 25) < 0.8


def test_mistyped_layouts():
    def attempt(rng):
        flags = parse_layout(damage_text(rng, "no-last-action, id; logits sample,leaky_relu"))
        assert parse_layout(spell(flags)) == flags

    assert 0 < share_accepted(attempt, 100) < 0.8
