"""Array aliases, and the per-episode memory that teams, attacks and monitors pass around.

Annotations name their axes: `Annotated[Floats, "row agent obs"]`. A *row* is an episode that is
still running in a batch.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turncoat.util.kernel_cache import provide_kernel_cache

provide_kernel_cache()  # every module with a kernel imports this one, and `--help` does not

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Seeds: TypeAlias = NDArray[np.uint64]

# None, an array or tensor whose first axis is the row, or a (named) tuple of those.
Memory: TypeAlias = Any


def take_rows(memory: Memory, rows: Annotated[Ints, "kept"]) -> Memory:
    """Copy the given rows, which may repeat, out of every array in `memory`."""
    if memory is None:
        return None
    if isinstance(memory, tuple):
        parts = [take_rows(part, rows) for part in memory]
        return type(memory)(*parts) if hasattr(memory, "_fields") else tuple(parts)
    return memory[rows]


def padded_sum(
    first: Annotated[NDArray[Any], "step ..."], second: Annotated[NDArray[Any], "step ..."]
) -> Annotated[NDArray[Any], "step ..."]:
    """The shorter one counts as zeros past its end."""
    shorter, longer = sorted((first, second), key=len)
    return np.concatenate([shorter + longer[: len(shorter)], longer[len(shorter) :]])


def one_hot(indices: Annotated[Ints, "..."], size: int) -> Annotated[Floats, "... size"]:
    """Encode indices as float32; a negative index gives all zeros."""
    return (indices[..., None] == np.arange(size)).astype(np.float32)


def pick(
    values: Annotated[Floats, "... choice"], indices: Annotated[Ints, "..."]
) -> Annotated[Floats, "..."]:
    """Select one entry along the last axis."""
    return np.take_along_axis(values, indices[..., None], axis=-1)[..., 0]
