"""Reads what other people's `torch.save` wrote, without running anything in it."""

import io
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

# How other formats begin. The first that matches names the file.
_OTHER_FORMATS = {
    rb"(?s).{4}\0{4}\{": "a safetensors file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"[\x81-\x8f]|\xde": "a msgpack file, such as Flax saves",
    rb"\x08[\x01-\x1f]": "an ONNX model",
}
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # added by DataParallel and torch.compile
_NUMBER_TYPES = (
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.bool, torch.uint8, torch.int32, torch.int64),  # masks and counters
)


class UnknownFormatError(InputError):
    """A file that may well be sound, and is not of a kind that is read."""

    @property
    def finding(self) -> str:
        """What the file is, for a caller that knows a better remedy."""
        return str(self.args[0])

    def __str__(self) -> str:
        return (
            f"{self.finding}. Save the weights alone, with torch.save(module.state_dict(), path)."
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


def read_from_zip(path: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(name).file_size > MAX_BYTES:
                raise _too_large(path)
            return archive.read(name)
    except InputError:
        raise
    except Exception as error:  # each way of packing has errors of its own
        raise InputError(f"{path} is cut short or damaged. Copy or download it again.") from error


def torch_content(data: bytes, path: Path) -> object:
    """As `read_torch_file`, for a file that was packed in the one at `path`."""
    return _unpickle(io.BytesIO(data), path)


def as_state_dict(content: object, path: Path) -> dict[str, Tensor]:
    """Checks a part of the file at `path`, and makes its real numbers float32."""
    if not isinstance(content, dict):
        raise UnknownFormatError(f"{path} holds a {type(content).__name__}, not weights")
    for name, value in content.items():
        if not (isinstance(name, str) and _is_plain_tensor(value)):
            raise UnknownFormatError(f"{path} is not a state dict: {name!r} is no weight")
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
    is_archive, is_whole = head.startswith(b"PK"), False
    if not is_archive and not old_torch_files.could_begin_with(head):
        if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise InputError(f"{path} is a web page, not a PyTorch file. Download the raw file.")
        kinds = [f"{kind}, " for start, kind in _OTHER_FORMATS.items() if re.match(start, head)]
        raise UnknownFormatError(f"{path} is {''.join(kinds[:1])}not a PyTorch file")
    try:
        if not is_archive:
            return old_torch_files.load(head + file.read())
        is_whole = _check_archive(file, path)
        file.seek(0)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # damaged bytes make torch.load raise almost anything
        code = re.search(r"GLOBAL ([\w.]+)", str(error))
        if code and isinstance(error, pickle.UnpicklingError):
            raise _runs_code(path, code[1]) from error
        if is_whole:  # such as one saved with a later pickle protocol
            raise UnknownFormatError(f"{path} cannot be read as plain tensors") from error
        raise InputError(f"{path} is cut short or damaged. Copy or download it again.") from error


def _check_archive(file: BinaryIO, path: Path) -> bool:
    """Whether checksums show it to be whole. PyTorch checks neither them nor the unpacked size."""
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_BYTES:
            raise _too_large(path)
        # torch.save can be told to leave every checksum at zero.
        has_checksums = any(entry.CRC for entry in entries)
        if has_checksums and archive.testzip():
            raise zipfile.BadZipFile("wrong checksum")
    names = {entry.filename.rpartition("/")[2] for entry in entries}
    if "constants.pkl" in names:
        raise _runs_code(path, "TorchScript")
    if "data.pkl" not in names:
        kind = "a model of Stable-Baselines3" if "policy.pth" in names else "a zip archive"
        raise UnknownFormatError(f"{path} is {kind}, not a PyTorch file")
    return has_checksums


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
    return UnknownFormatError(f"{path} asks to run code ({code}), and only plain tensors are read")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of 1 GiB, or unpacks to it. Is it the right file?")
