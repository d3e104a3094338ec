"""Reads what `torch.save` wrote, without running anything in it."""

import io
import pickle
import re
import warnings
import zipfile
from pathlib import Path

import torch
from torch import Tensor

from turncoat.core.errors import InputError
from turncoat.store.files import MAX_FILE_BYTES, read_bytes
from turncoat.store.weights import Weights, require_finite

_SAVE_AGAIN = "Save the weights alone, with torch.save(module.state_dict(), path)."
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # added by DataParallel and torch.compile


def read_state_dict(path: str | Path) -> Weights:
    """The named tensors of a file, on the CPU, with real numbers as float32."""
    path = Path(path)
    loaded = _unpickle(path)
    if not isinstance(loaded, dict):
        raise InputError(f"{path} holds a {type(loaded).__name__}, not weights. {_SAVE_AGAIN}")
    for name, value in loaded.items():
        if not (isinstance(name, str) and _is_plain_tensor(value)):
            raise InputError(f"{path} is not a state dict: {name!r} is no weight. {_SAVE_AGAIN}")
    # A small file can describe a huge tensor that repeats one number.
    if 4 * sum(tensor.numel() for tensor in loaded.values()) > MAX_FILE_BYTES:
        raise _too_large(path)
    weights = {
        _WRAPPERS.sub("", name): tensor.detach().float() if tensor.is_floating_point() else tensor
        for name, tensor in loaded.items()
    }
    require_finite(weights, path)
    return weights


def _unpickle(path: Path) -> object:
    content = read_bytes(path)
    if not content:
        raise InputError(f"{path} is empty. Copy or download it again.")
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Fetch the file with `git lfs pull`.")
    try:
        if content.startswith(b"PK"):
            _check_archive(content, path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # damaged bytes make torch.load raise almost anything
        code = re.search(r"GLOBAL ([\w.]+)", str(error))
        if code and isinstance(error, pickle.UnpicklingError):
            raise InputError(
                f"{path} asks to run code ({code[1]}), which a checkpoint may not. {_SAVE_AGAIN}"
            ) from error
        raise InputError(
            f"{path} is cut short, damaged or not a PyTorch file. Copy or download it again."
        ) from error


def _check_archive(content: bytes, path: Path) -> None:
    """PyTorch itself checks neither the unpacked size nor the checksums."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_FILE_BYTES:
            raise _too_large(path)
        # torch.save can be told to leave every checksum at zero.
        if any(entry.CRC for entry in entries) and archive.testzip():
            raise zipfile.BadZipFile("wrong checksum")


def _is_plain_tensor(value: object) -> bool:
    return (
        isinstance(value, Tensor)
        and value.layout == torch.strided
        and value.is_cpu
        and not (value.is_quantized or value.is_complex() or value.is_nested)
    )


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} unpacks to over the limit of 1 GiB. Is it the right file?")
