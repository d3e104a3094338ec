import contextlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from test_import_support import (
    env_of,
    harl_weights,
    mixer_weights,
    pymarl_weights,
    save,
    save_actors,
)

from turncoat.core.errors import InputError
from turncoat.core.seeds import episode_seeds
from turncoat.rollout import play
from turncoat.store.importers import import_team, misfit, read_state_dict

WEIGHTS = pymarl_weights(19, 5, hidden=4)


def saved(content, zipped=True):
    buffer = io.BytesIO()
    torch.save(content, buffer, _use_new_zipfile_serialization=zipped)
    return buffer.getvalue()


def read(tmp_path, content):
    (tmp_path / "agent.th").write_bytes(content)
    return read_state_dict(tmp_path / "agent.th")


@pytest.mark.parametrize("zipped", [True, False])
def test_both_formats_any_precision_and_wrapped_names_are_read(tmp_path, zipped):
    wrapped = {f"module.{name}": tensor.double() for name, tensor in WEIGHTS.items()}
    torch.testing.assert_close(read(tmp_path, saved(wrapped, zipped)), dict(WEIGHTS))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>", "not a PyTorch file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (saved(WEIGHTS)[:-100], "cut short"),
        (saved(WEIGHTS, zipped=False)[:-10], "cut short"),
        (saved(WEIGHTS).replace(WEIGHTS["fc2.bias"].numpy().tobytes(), bytes(20)), "damaged"),
        (saved([1, 2]), "holds a list"),
        (saved({"epoch": 3, "model": WEIGHTS}), "not a state dict"),
        (saved({"weight": torch.eye(2).to_sparse()}), "not a state dict"),
        (saved({"weight": torch.tensor([torch.nan])}), "NaN"),
        (saved({"weight": torch.zeros(1).expand(10**6, 10**6)}), "1 GiB"),
        (saved(torch.nn.Linear(2, 2)), "asks to run code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_file_does_not_run(tmp_path, zipped):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(InputError, match="asks to run code"):
        read(tmp_path, saved({"weight": Toucher()}, zipped))
    assert not (tmp_path / "ran").exists()


def test_an_oversized_file_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "packed.th", "w") as archive:
        archive.writestr("data", b"0")
        archive.infolist()[0].file_size = 2**30 + 1
    with (tmp_path / "large.th").open("wb") as file:
        file.truncate(2**30 + 1)
    for name in ("packed.th", "large.th"):
        with pytest.raises(InputError, match="1 GiB"):
            read_state_dict(tmp_path / name)


def damage_bytes(content, rng):
    damaged = np.frombuffer(content, np.uint8).copy()
    damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
    return damaged.tobytes()[: rng.integers(4 * len(content))]


def damage_weights(weights, rng):
    name = rng.choice(list(weights))
    rest = {other: tensor for other, tensor in weights.items() if other != name}
    choices = [
        {},
        {name: torch.ones(rng.integers(0, 6, size=rng.integers(4)).tolist())},
        {name: weights[name].long()},
        {name + "x": weights[name]},
        {name: weights[name][:-1]},
    ]
    return rest | choices[rng.integers(len(choices))]


def test_fuzzed_checkpoints_play_or_get_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(misfit, "env_names", lambda: ["tag"])  # for speed
    rng, env = np.random.default_rng(0), env_of("tag")
    actor = harl_weights(16, 5, (4,), gru_layers=1)
    critic = {"fc1.weight": torch.ones(4, 51)}
    folders = [
        save(tmp_path / "qmix", agent=WEIGHTS, mixer=mixer_weights(3, 48)),
        save(tmp_path / "ns", agent=pymarl_weights(16, 5, False, 3, 4), critic=critic),
        save_actors(tmp_path / "harl", [actor] * 3),
    ]
    config = {"obs_agent_id": True, "agent_output_type": "q", "algo_args": {"model": {}}}
    for folder in folders[::2]:
        (folder / "config.json").write_text(json.dumps(config))
    files = sorted(file for folder in folders for file in folder.iterdir())
    played = 0
    for file in rng.choice(files, 240):
        original = file.read_bytes()
        if file.suffix == ".json":
            file.write_bytes(damage_bytes(original, rng))
        elif rng.random() < 0.5:
            file.write_bytes(damage_bytes(saved(read_state_dict(file), rng.random() < 0.3), rng))
        else:
            file.write_bytes(saved(damage_weights(read_state_dict(file), rng)))
        with contextlib.suppress(InputError):
            team, _ = import_team(file.parent, env.spec, None, "cpu")
            played += len(play(env, team, episode_seeds(0, "test", 1)))
        file.write_bytes(original)
    assert 20 < played < 200
