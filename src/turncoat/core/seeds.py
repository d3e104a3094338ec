"""Counter-based randomness: a draw depends on the episode's seed, a role and a step alone.

So batch size and worker count never change an episode, and one role's draws (the attacker's, say)
never shift another's.
"""

import math
import zlib
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints, Seeds

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def scramble(value: Seeds) -> Seeds:
    """SplitMix64's output function. Numba compiles this same code for the simulators."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def derive(
    seeds: Annotated[Seeds, "..."], role: str, counter: int | Annotated[Ints, "..."] = 0
) -> Annotated[Seeds, "..."]:
    """Independent seeds for one role. `counter` broadcasts against `seeds`."""
    stream = scramble(seeds + np.uint64(zlib.crc32(role.encode()) << 32))
    return scramble(stream + np.atleast_1d(counter).astype(np.uint64) * GOLDEN_GAMMA)


def episode_seeds(
    seed: int, purpose: str, count: int, first: int = 0
) -> Annotated[Seeds, "episode"]:
    """Episodes `first..first+count` of one purpose. Different purposes share no episodes."""
    root = np.array([seed % 2**64], dtype=np.uint64)
    return derive(root, purpose, np.arange(first, first + count))


def uniform(
    seeds: Annotated[Seeds, "row"], role: str, step: int, shape: tuple[int, ...] = ()
) -> Annotated[Floats, "row *shape"]:
    """Draws in [0, 1), the same whichever other rows are in the batch."""
    offsets = np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * GOLDEN_GAMMA
    bits = scramble(derive(seeds, role, step)[:, None] + offsets)
    return ((bits >> np.uint64(11)) * 2.0**-53).reshape(len(seeds), *shape)
