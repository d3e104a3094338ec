import zipfile
from pathlib import Path

import pytest
import torch
from torch import nn

from support.checkpoints import prey_file_content, pymarl_weights, save, saved
from turncoat.envs import make_env
from turncoat.util.errors import InputError
from turncoat.util.torch_files import read_state_dict, read_torch_file

WEIGHTS = pymarl_weights(19, 5, hidden=4)


def read(tmp_path, content):
    (tmp_path / "agent.th").write_bytes(content)
    return read_state_dict(tmp_path / "agent.th")


@pytest.mark.parametrize("zipped", [True, False])
def test_both_formats_any_precision_and_wrapped_names_are_read(tmp_path, zipped):
    wrapped = {f"module.{name}": tensor.double() for name, tensor in WEIGHTS.items()}
    found = read(tmp_path, saved(wrapped, zipped))
    assert found.keys() == WEIGHTS.keys()
    assert all(found[name].dtype == torch.float32 for name in found)
    assert all(torch.equal(found[name], WEIGHTS[name]) for name in found)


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
        (saved({"weight": torch.tensor([1e30])}), "diverged"),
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


def test_torchscript_is_named_as_code(tmp_path):
    with zipfile.ZipFile(tmp_path / "scripted.pt", "w") as archive:
        archive.writestr("scripted/constants.pkl", b"")
    with pytest.raises(InputError, match="TorchScript"):
        read_state_dict(tmp_path / "scripted.pt")


def test_a_prey_with_a_further_layer_is_not_played_without_it(tmp_path):
    content = prey_file_content()
    content["agent_params"][-1]["policy"]["fc4.weight"] = torch.ones(5, 5)
    with pytest.raises(InputError, match=r"fc4\.weight"):
        make_env("tag", opponent=save(tmp_path, prey=content) / "prey.th")


def test_the_old_format_gives_what_was_saved(tmp_path):
    whole = torch.arange(24.0).reshape(4, 6)
    tensors = [whole.T[1:, ::2], whole[2], nn.Parameter(whole.half()), whole > 3, torch.tensor(7)]
    content = {"tensors": tensors, "state": nn.GRUCell(2, 2).state_dict(), "betas": (0.9, None)}
    (tmp_path / "old.th").write_bytes(saved(content | {"empty": torch.empty(0)}, zipped=False))
    found = read_torch_file(tmp_path / "old.th")
    assert found.pop("betas") == content.pop("betas") and found.pop("empty").numel() == 0
    torch.testing.assert_close(found, content, rtol=0, atol=0)


def test_an_old_files_tensor_cannot_reach_beyond_its_storage(tmp_path):
    content = saved({"weight": torch.zeros(77)[:66]}, zipped=False)
    assert content.count(b"KB\x85") == 1  # the pickled shape, (66,)
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path, content.replace(b"KB\x85", b"KZ\x85"))
