"""Our own formats, damaged: each is refused with its name and a remedy, and nothing is touched."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch

from support import ROOT
from support.commands import TEAM, command_of, contents, refusal, run
from support.fuzzing import (
    damage_arrays,
    damage_bytes,
    damage_json,
    damage_tensors,
    damage_text,
    trials,
)
from turncoat.envs import make_env
from turncoat.store.output import FolderClaim
from turncoat.store.weights import checksum
from turncoat.util.errors import InputError
from turncoat.util.files import MAX_FILE_BYTES

pytestmark = pytest.mark.usefixtures("released", "brief")
EVALUATE = f"evaluate {TEAM} --episodes 2"
SCAN = "scan log.npz --monitor monitors/evidence"


@pytest.fixture(autouse=True)
def as_if_made_today(monkeypatch):
    """An older release's folder is refused before any file in it is read."""
    monkeypatch.setattr(FolderClaim, "__eq__", lambda held, job: held.command == job.command)


def again(folder):
    return " ".join([*command_of(folder), "--out", folder])


# Each file, and the commands that read it. The fuzzer uses the first.
READERS = {
    "teams/vdn/team.json": ["evaluate teams/vdn --episodes 2", "harden teams/vdn --out new"],
    "teams/vdn/team.safetensors": [
        "evaluate teams/vdn --episodes 2",
        "audit teams/vdn --out new",
        "export teams/vdn --out new",
        "fit-monitor teams/vdn --out new",
        "fit-attack teams/vdn --attack opt --out new",
    ],
    "teams/harl/team.json": ["evaluate teams/harl --episodes 2"],
    "teams/harl/team.safetensors": ["evaluate teams/harl --episodes 2"],
    "teams/qmix/result.json": [again("teams/qmix")],
    "teams/qmix/job.json": [again("teams/qmix")],
    "attacks/gap/attack.json": [f"{EVALUATE} --attack attacks/gap"],
    "attacks/opt/attack.json": [
        f"{EVALUATE} --attack attacks/opt",
        f"{EVALUATE} --attack lookahead --guide attacks/opt",
    ],
    "attacks/opt/attack.safetensors": [f"{EVALUATE} --attack attacks/opt"],
    "monitors/evidence/monitor.json": [
        SCAN,
        f"{EVALUATE} --monitor monitors/evidence",
        f"fit-monitor {TEAM} --predictors monitors/evidence --out new",
        f"fit-attack {TEAM} --attack dyn --monitor monitors/evidence --out new",
    ],
    "monitors/normality/monitor.json": [f"{EVALUATE} --monitor monitors/normality"],
    "monitors/evidence/monitor.safetensors": [SCAN],
    "log.npz": [SCAN, "fit-monitor --log log.npz --out new"],
    "stopped/vdn/resume.safetensors": [again("stopped/vdn")],
    "audit/results.json": ["compare audit audit --out new", again("audit")],
}


def store(path, content):
    """Weights get a matching checksum in their card, so that the checks behind it are reached."""
    path.write_bytes(content)
    if path.suffix == ".safetensors" and (card := path.with_suffix(".json")).exists():
        card.write_text(json.dumps(json.loads(card.read_text()) | {"checksum": checksum(content)}))


def edit(path, change):
    """`change` alters a dict of the file's fields, tensors or arrays."""
    if path.suffix == ".json":
        change(fields := json.loads(path.read_text()))
        path.write_text(json.dumps(fields))
    elif path.suffix == ".npz":
        change(fields := dict(np.load(io.BytesIO(path.read_bytes()))))
        np.savez(path, **fields)
    else:
        change(fields := safetensors.torch.load(path.read_bytes()))
        store(path, safetensors.torch.save(fields))


def assert_refused(name, *causes):
    for line in READERS[name]:
        message = refusal(*line.split())
        assert all(words in message for words in (str(Path(name).parent), *causes)), line
        assert not Path("new").exists()


@pytest.mark.parametrize("name", READERS)
def test_an_empty_truncated_or_oversized_file_is_refused(name):
    path = Path(name)
    for size in (path.stat().st_size // 2, 0):
        os.truncate(path, size)
        before = contents(path.parent)
        assert_refused(name, "damaged", "again")
        assert contents(path.parent) == before
    os.truncate(path, MAX_FILE_BYTES + 1)  # sparse, so it takes no room
    assert_refused(name, "limit of 1 GiB")
    path.unlink()


@pytest.mark.parametrize(
    "name", [name for name in READERS if name.endswith((".json", "log.npz", "resume.safetensors"))]
)
def test_a_newer_format_is_refused_even_if_nothing_else_in_it_is_known(name):
    def renew(fields):
        version = fields["format_version"] + 100
        fields.clear()
        fields["format_version"] = version

    edit(Path(name), renew)
    assert_refused(name, "format version", "Upgrade turncoat")


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("teams/vdn/team.json", ["score", "win_rate"]),
        ("teams/vdn/team.safetensors", ["agents.0.fc2.bias", 0]),
        ("attacks/gap/attack.json", ["settings", "threshold"]),
        ("attacks/opt/attack.safetensors", ["fc1.bias", 0]),
        ("monitors/evidence/monitor.json", ["weights", 1]),
        ("monitors/evidence/monitor.safetensors", ["clean_peaks", 0]),
        ("log.npz", ["obs", 0]),
        ("stopped/vdn/resume.safetensors", ["learner.weights", 0]),
        ("audit/results.json", ["clean", "return_mean"]),
    ],
)
def test_nan_is_refused(name, route):
    edit(Path(name), lambda fields: fields[route[0]].__setitem__(route[1], float("nan")))
    assert_refused(name, "weights are out of range" if route[0] == "weights" else "NaN")


def test_a_card_in_another_encoding_is_named_as_such():
    card = Path("teams/vdn/team.json")
    card.write_text(card.read_text(), encoding="utf-16")
    assert_refused(str(card), "UTF-8")


def survives(*words):
    """Whether the command ran. If not, it must have refused."""
    result = run(*words, "--json")
    assert result.exit_code in (0, 2) and "NaN" not in result.stdout
    return result.exit_code == 0


@pytest.mark.parametrize("name", READERS)
def test_fuzzed_files_work_or_are_refused(name):
    path = Path(name)
    folder = path.parent if path.parent.name else path.with_name("monitors")
    original, intact = path.read_bytes(), contents(folder)
    damage = {".json": damage_json, ".npz": damage_arrays, ".safetensors": damage_tensors}
    outcomes = []
    for trial, rng in enumerate(trials(3 if "audit" in name else 12)):
        store(path, (damage[path.suffix] if trial % 4 else damage_bytes)(rng, original))
        words = READERS[name][0].replace("--out new", f"--out new{trial}").split()
        outcomes.append(survives(*words))
        for made in contents(folder).keys() - intact.keys():
            (folder / made).unlink()
        for kept, content in intact.items():
            (folder / kept).parent.mkdir(exist_ok=True)
            (folder / kept).write_bytes(content)
    assert not all(outcomes)


@pytest.mark.parametrize(
    ("line", "option", "samples"),
    [
        (f"{EVALUATE} --attack random", "--victims", ["0,2", "best:2", "any"]),
        (f"{EVALUATE} --attack random", "--start", ["1-3", "12"]),
        (f"{EVALUATE} --attack random", "--access", ["observation,scores"]),
        (again("monitors/normality"), "--watch", ["0", "0,1"]),
        (again("teams/qmix"), "--set", ["hidden=4", "lr=0.005", "clock=true"]),
    ],
)
def test_fuzzed_options_work_or_are_refused(line, option, samples):
    texts = [damage_text(rng, rng.choice(samples)) for rng in trials(12)]
    assert not all([survives(*line.split(), f"{option}={text}") for text in texts])  # noqa: C419


def test_fuzzed_maps_are_playable_or_refused():
    original = (ROOT / "examples" / "ambush.toml").read_text()
    original = "".join(line for line in original.splitlines(True) if not line.startswith("#"))
    refused = 0
    for rng in trials(30):
        Path("map.toml").write_text(damage_text(rng, original), encoding="utf-8")
        try:
            env = make_env("battle:map.toml")
        except InputError:
            refused += 1
            continue
        first = env.reset(np.zeros(1, np.uint64))
        assert np.isfinite(env.step(first.legal.argmax(axis=-1)).obs).all()
    assert refused
