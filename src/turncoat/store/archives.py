"""Named NumPy arrays in `.npz` files. Nothing in such a file can run."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turncoat.util.errors import InputError
from turncoat.util.files import read_bytes, write_atomically

MAX_UNPACKED_BYTES = 2**31


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    write_atomically(path, content.getvalue())


def read_arrays(path: Path, remedy: str) -> dict[str, NDArray[Any]]:
    """`remedy` says what to do about a file that cannot be unpacked."""
    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(entry.file_size for entry in archive.infolist()) <= MAX_UNPACKED_BYTES:
                return {
                    name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                    for name in archive.namelist()
                }
    # Zipfile, its decompressors and NumPy's header parser raise a dozen kinds between them.
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or not an .npz file of plain arrays ({error}). {remedy}"
        ) from error
    raise InputError(f"{path} unpacks to over the limit of 2 GiB. Split it.")
