"""Named tensors in safetensors files. Nothing in such a file can run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from turncoat.util.errors import InputError
from turncoat.util.files import damaged, read_bytes, write_atomically

Weights = dict[str, Tensor]


def serialise(weights: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous().clone() for name, tensor in weights.items()}
    )


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_weights(path: Path, weights: Mapping[str, Tensor]) -> str:
    """Returns the file's checksum, for the document beside it."""
    content = serialise(weights)
    write_atomically(path, content)
    return checksum(content)


def read_weights(path: Path, expected_checksum: str | None = None) -> Weights:
    content = read_bytes(path)
    if expected_checksum not in (None, checksum(content)):
        raise damaged(path, "it does not match its checksum")
    try:
        weights = safetensors.torch.load(content)
        require_finite(weights, path)
    # The last two are for number types that PyTorch lacks, or cannot compute with.
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise damaged(path, error) from error
    return weights


def require_finite(weights: Mapping[str, Tensor], path: Path) -> None:
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise InputError(
                f"{path} holds NaN or infinite values in {name}: its training diverged. "
                "Use an earlier checkpoint."
            )


def under(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    """The weights named `prefix.*`, without the prefix."""
    return {
        name.removeprefix(f"{prefix}."): tensor
        for name, tensor in weights.items()
        if name.startswith(f"{prefix}.")
    }


def prefixed(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    return {f"{prefix}.{name}": tensor for name, tensor in weights.items()}
