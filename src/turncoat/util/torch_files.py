"""Reads what other people's `torch.save` wrote, without running anything in it."""

import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import BinaryIO

import torch
from torch import Tensor

from turncoat.util import old_torch_files
from turncoat.util.errors import InputError

MAX_BYTES = 2**30
LARGEST_WEIGHT = 1e9  # a few layers of larger ones overflow float32, and then play at random

_SAVE_AGAIN = "Save the weights alone, with torch.save(module.state_dict(), path)."
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # added by DataParallel and torch.compile
_NUMBER_TYPES = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.bool, torch.uint8, torch.int32, torch.int64),  # masks and counters
)


def read_state_dict(path: str | Path) -> dict[str, Tensor]:
    """The named tensors of a file that holds nothing else."""
    return as_state_dict(read_torch_file(Path(path)), Path(path))


def read_torch_file(path: Path) -> object:
    """Tensors, on the CPU, in whatever lists and dicts they were saved."""
    try:
        if not path.is_file():  # reading a pipe or a device might never end
            raise InputError(f"There is no file at {path}. Check the path.")
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(path)
        with path.open("rb") as file:
            return _unpickle(file, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def as_state_dict(content: object, path: Path) -> dict[str, Tensor]:
    """Checks a part of the file at `path`, and makes its real numbers float32."""
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}, not weights. {_SAVE_AGAIN}")
    for name, value in content.items():
        if not (isinstance(name, str) and _is_plain_tensor(value)):
            raise InputError(f"{path} is not a state dict: {name!r} is no weight. {_SAVE_AGAIN}")
    # A small file can describe a huge tensor that repeats one number.
    if 4 * sum(tensor.numel() for tensor in content.values()) > MAX_BYTES:
        raise _too_large(path)
    weights = {}
    for name, tensor in content.items():
        if tensor.is_floating_point():
            tensor = tensor.detach().float()
            if not tensor.abs().max() <= LARGEST_WEIGHT:
                raise InputError(
                    f"{path} holds impossible values in {name} (NaN, or over "
                    f"{LARGEST_WEIGHT:,.0f}): its training diverged. Use an earlier checkpoint."
                )
        weights[_WRAPPERS.sub("", name)] = tensor
    return weights


def _unpickle(file: BinaryIO, path: Path) -> object:
    head = file.read(32)
    if not head:
        raise InputError(f"{path} is empty. Copy or download it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Fetch the file with `git lfs pull`.")
    try:
        if not head.startswith(b"PK"):
            return old_torch_files.load(head + file.read())
        _check_archive(file, path)
        file.seek(0)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # damaged bytes make torch.load raise almost anything
        code = re.search(r"GLOBAL ([\w.]+)", str(error))
        if code and isinstance(error, pickle.UnpicklingError):
            raise _runs_code(path, code[1]) from error
        raise InputError(
            f"{path} is cut short, damaged or not a PyTorch file. Copy or download it again."
        ) from error


def _check_archive(file: BinaryIO, path: Path) -> None:
    """PyTorch itself checks neither the unpacked size nor the checksums."""
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise _too_large(path)
        if any(entry.filename.endswith("/constants.pkl") for entry in entries):
            raise _runs_code(path, "TorchScript")
        # torch.save can be told to leave every checksum at zero.
        if any(entry.CRC for entry in entries) and archive.testzip():
            raise zipfile.BadZipFile("wrong checksum")


def _is_plain_tensor(value: object) -> bool:
    return (
        isinstance(value, Tensor)
        and value.dtype in _NUMBER_TYPES
        and value.layout == torch.strided
        and value.is_cpu
        and not value.is_nested
        and value.numel() > 0
    )


def _runs_code(path: Path, code: str) -> InputError:
    return InputError(
        f"{path} asks to run code ({code}), and only plain tensors are read. {_SAVE_AGAIN}"
    )


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of 1 GiB, or unpacks to it. Is it the right file?")
