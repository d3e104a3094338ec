"""A sound checkpoint of another kind is told so at once, as a file and as a folder."""

import io
import pickle
import warnings
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from support.checkpoints import harl_weights, pymarl_weights, saved, spec_of
from turncoat.store.importers import env_of_run, import_team
from turncoat.util.errors import InputError

SPEC = spec_of("battle:3m")
WEIGHTS = pymarl_weights(42, 9)


def written(write):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        write(buffer)
    return buffer.getvalue()


def write_sb3(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("data", "{}")
        archive.writestr("policy.pth", saved(WEIGHTS))


FILES = {
    "renamed_harl.pt": saved(harl_weights(30, 9)),
    "agent.th": saved({"epoch": 3, "model": WEIGHTS}),
    "nested.ckpt": saved({"epoch": 3, "state_dict": WEIGHTS}, zipped=False),
    "with_numpy.pth": saved({"best": np.float64(1), "model": WEIGHTS}),
    "with_mask.pt": saved({"mask": torch.tensor([-torch.inf])}),
    "prefixed.pt": saved({f"actor.{name}": tensor for name, tensor in WEIGHTS.items()}),
    "module.pt": saved(nn.Linear(2, 2)),
    "protocol5.pt": written(lambda to: torch.save(WEIGHTS, to, pickle_protocol=5)),
    "script.pt": written(lambda to: torch.jit.save(torch.jit.script(nn.Linear(2, 2)), to)),
    "sb3.zip": written(write_sb3),
    "arrays.npz": written(lambda to: np.savez(to, weight=np.ones(3))),
    "model.safetensors": safetensors.torch.save(dict(WEIGHTS)),
    "flax.msgpack": b"\x81\xa6params\x80",
    "model.onnx": b"\x08\x08\x12\x07pytorch",
    "model.h5": b"\x89HDF\r\n\x1a\n" + bytes(40),
    "policy_state.pkl": pickle.dumps({"weights": [1.0]}),
    "checkpoint_100": b"\x81\xa6params\x80",
}


def assert_told_so(path):
    with pytest.raises(InputError, match=r"not read.*module_team") as caught:
        import_team(path, SPEC, None, "cpu")
    said = str(caught.value).replace(str(path), "")
    assert not [word for word in ("damaged", "diverged", "Give ", "Save ") if word in said]


@pytest.mark.parametrize("name", FILES)
def test_another_format_is_not_read(tmp_path, name):
    file = tmp_path / "models" / name
    file.parent.mkdir()
    file.write_bytes(FILES[name])
    assert_told_so(file)
    assert_told_so(tmp_path)


def test_it_is_told_before_an_environment_is_asked_for(tmp_path):
    (tmp_path / "model.h5").write_bytes(FILES["model.h5"])
    with pytest.raises(InputError, match=r"HDF5.*module_team"):
        env_of_run(tmp_path / "model.h5")


def test_a_folder_points_to_a_file_that_is_read(tmp_path):
    (tmp_path / "a_mixer.pkl").write_bytes(saved({"hyper_w1.weight": torch.ones(2, 2)}))
    (tmp_path / "rnn_net_params.pkl").write_bytes(saved(WEIGHTS))
    with pytest.raises(InputError, match=r"such as .*rnn_net_params\.pkl"):
        import_team(tmp_path, SPEC, "q", "cpu")
    assert import_team(tmp_path / "rnn_net_params.pkl", SPEC, "q", "cpu")[0].output == "q"
