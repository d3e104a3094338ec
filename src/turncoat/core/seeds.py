"""Counter-based randomness: a draw depends on the episode's seed, a role and a step alone.

So batch size and worker count never change an episode, and one role's draws (the attacker's, say)
never shift another's.
"""

import math
import zlib
from typing import Annotated

import numba
import numpy as np
from numba.extending import register_jitable

from turncoat.core.arrays import Floats, Ints, Seeds

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@register_jitable
def scramble(value: Seeds) -> Seeds:
    """SplitMix64's output function, for NumPy and Numba alike."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def derive(
    seeds: Annotated[Seeds, "..."], role: str, counter: int | Annotated[Ints, "..."] = 0
) -> Annotated[Seeds, "..."]:
    """Independent seeds for one role. `counter` broadcasts against `seeds`."""
    return _stream(seeds, _salt(role), np.atleast_1d(counter).astype(np.uint64))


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
    draws = np.empty((len(seeds), *shape))
    _fill_uniform(
        np.ascontiguousarray(seeds),
        _salt(role),
        np.uint64(step),
        draws.reshape(len(seeds), math.prod(shape)),
    )
    return draws


def normal(
    seeds: Annotated[Seeds, "row"], role: str, step: int, shape: tuple[int, ...] = ()
) -> Annotated[Floats, "row *shape"]:
    """Standard normal draws, by the Box–Muller transform."""
    draws = uniform(seeds, role, step, (2, *shape))
    return np.sqrt(-2 * np.log1p(-draws[:, 0])) * np.cos(2 * np.pi * draws[:, 1])


@numba.njit(cache=True, nogil=True)
def next_uniform(rng: Annotated[Seeds, "row"], row: int) -> float:
    """Advance one row's SplitMix64 stream and return a draw in [0, 1)."""
    rng[row] += GOLDEN_GAMMA
    return (scramble(rng[row]) >> np.uint64(11)) * 2.0**-53  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True)
def _fill_uniform(
    seeds: Annotated[Seeds, "row"],
    salt: np.uint64,
    step: np.uint64,
    draws: Annotated[Floats, "row draw"],
) -> None:
    rng = np.empty_like(seeds)
    for row in range(len(seeds)):
        rng[row] = _stream(seeds[row], salt, step)
        for draw in range(draws.shape[1]):
            draws[row, draw] = next_uniform(rng, row)


@register_jitable
def _stream(seeds: Seeds, salt: np.uint64, counter: Seeds | np.uint64) -> Seeds:
    return scramble(scramble(seeds + salt) + counter * GOLDEN_GAMMA)


def _salt(role: str) -> np.uint64:
    return np.uint64(zlib.crc32(role.encode()) << 32)
