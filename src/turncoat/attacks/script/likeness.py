"""A Gaussian process over scripts, so that an episode of one tells about those that are like it.

Two scripts are alike as far as they share features: entries, entries up to their exact step or
their agent, and pairs of entries. Features are hashed into one table of weights.
"""

from typing import Annotated, NamedTuple

import numba
import numpy as np

from turncoat.core.arrays import Floats, Ints

TABLE_BITS = 17
SHIFT = 63 - TABLE_BITS  # from a hash to its slot
MOST_ENTRIES = 24  # of a script that have features of their own
PER_ENTRY, PER_PAIR, PAIR_REACH = 8, 3, 2
OWN_SHARE = 0.1  # of the variance, which a script shares with no other
SWEEPS = 5


class Features(NamedTuple):
    """Each script's `sizes` have a length of one, and their zeros come last."""

    slots: Annotated[Ints, "script feature"]
    sizes: Annotated[Floats, "script feature"]
    # A hash of the entries that are likely to be hits. Scripts that share it are as good as equal.
    cores: Annotated[Ints, "script"]


def features_of(
    scripts: Annotated[Ints, "script entry field"],
    chances: Annotated[Floats, "step agent action"],
    budget: int,
) -> Features:
    width = 1 + min(2 * budget + 2, MOST_ENTRIES) * (PER_ENTRY + PER_PAIR * PAIR_REACH)
    shape = len(scripts), width
    features = Features(
        np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(len(scripts), np.int64)
    )
    _fill_features(scripts, chances, budget, *features)
    return features


def fit(
    features: Features,
    means: Annotated[Floats, "script axis"],
    episodes: Annotated[Ints, "script"],
    ratios: Annotated[Floats, "axis"],
) -> tuple[Annotated[Floats, "slot axis"], Annotated[Floats, "script axis"]]:
    """The weights, and each script's posterior mean, where the noise of an episode is one and the
    prior variances are `ratios`."""
    weights = np.zeros((2**TABLE_BITS, len(ratios)), np.float32)
    duals = np.zeros(means.shape)
    # The best known scripts come last, so that they are fitted the most closely.
    order = np.argsort(episodes, kind="stable")
    _ascend(features.slots, features.sizes, means, episodes, ratios, order, weights, duals)
    return weights, predict(features, weights) + OWN_SHARE * ratios * duals


def predict(
    features: Features, weights: Annotated[Floats, "slot axis"]
) -> Annotated[Floats, "script axis"]:
    return _predict(features.slots, features.sizes, weights)


@numba.njit(cache=True, nogil=True)
def _hash(kind: int, a: int, b: int, c: int, d: int = 0) -> int:
    code = np.uint64(kind)
    for part in (a, b, c, d):
        code = (code ^ (code >> np.uint64(29)) ^ np.uint64(part)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(code >> np.uint64(1))  # type: ignore[return-value]


@numba.njit(cache=True, nogil=True)
def _fill_features(
    scripts: Ints, chances: Floats, budget: int, slots: Ints, sizes: Floats, cores: Ints
) -> None:
    """An entry counts by the chance that it is a hit, and that the budget lasts until it."""
    room = (slots.shape[1] - 1) // (PER_ENTRY + PER_PAIR * PAIR_REACH)
    kept = np.zeros((room, 3), np.int64)  # the entries that count
    parts, squares = np.zeros(room), np.zeros(2**TABLE_BITS)
    for row, script in enumerate(scripts):
        left, count, place, whole = float(budget), 0, 1, 0
        for step, agent, action in script:
            if step < 0 or left < 0.1:
                break
            chance = chances[step, agent, action] if step < len(chances) else 0.0
            if left < budget:  # the episode has left its clean course
                chance = max(chance, 0.5)
            part = chance * min(left, 1.0)
            left -= part
            if part < 0.1 and (count or not part):
                continue
            whole = _hash(1, whole, step, agent, action)
            if count == room:
                continue
            era = int(2 * np.log(step + 2))
            own = (
                _hash(2, step, agent, action),
                _hash(3, step // 2, agent, action),
                _hash(4, (step + 1) // 2, agent, action),
                _hash(5, era, agent, action),
                _hash(6, step, 0, action),
                _hash(7, era, 0, action),
                _hash(8, era, agent, 0),
                _hash(12, era, 0, 0),
            )
            for slot in own:
                slots[row, place], sizes[row, place] = slot >> SHIFT, part
                place += 1
            for other in range(max(0, count - PAIR_REACH), count):
                then, who, what = kept[other]
                shared = (
                    _hash(9, _hash(2, then, who, what), own[0], 0),
                    _hash(10, _hash(0, era, who, what), agent, action),
                    _hash(11, 2 * era + (who == agent), what, action, min(step - then, 3)),
                )
                for slot in shared:
                    slots[row, place], sizes[row, place] = slot >> SHIFT, 1.3 * part * parts[other]
                    place += 1
            kept[count], parts[count] = (step, agent, action), part
            count += 1
        slots[row, 0], sizes[row, 0] = whole >> SHIFT, 0.4 * np.sqrt((sizes[row] ** 2).sum()) + 1e-3
        cores[row] = whole
        _normalise(slots[row], sizes[row], place, squares)


@numba.njit(cache=True, nogil=True)
def _normalise(slots: Ints, sizes: Floats, count: int, squares: Floats) -> None:
    """Merge the features that share a slot, without which `_ascend` would overshoot.

    `squares` has a zero for each slot, before and after.
    """
    total, place = 0.0, 0
    for index in range(count):
        squares[slots[index]] += sizes[index] ** 2
        total += sizes[index] ** 2
    for index in range(count):
        slot, sizes[index] = slots[index], 0
        if squares[slot]:
            slots[place], sizes[place] = slot, np.sqrt(squares[slot] / total)
            squares[slot] = 0
            place += 1


@numba.njit(cache=True, nogil=True, fastmath=True)
def _ascend(
    slots: Ints,
    sizes: Floats,
    means: Floats,
    episodes: Ints,
    ratios: Floats,
    order: Ints,
    weights: Floats,
    duals: Floats,
) -> None:
    """Dual coordinate ascent (Shalev-Shwartz and Zhang, 2013), on every axis at once."""
    change = np.zeros(len(ratios), np.float32)
    for _ in range(SWEEPS):
        for row in order:
            _sum_weights(slots[row], sizes[row], weights, change)
            for axis, ratio in enumerate(ratios):
                unshared = OWN_SHARE * ratio + 1 / episodes[row]
                error = means[row, axis] - change[axis] - unshared * duals[row, axis]
                move = error / (ratio + unshared)
                duals[row, axis] += move
                change[axis] = ratio * move
            for place, size in enumerate(sizes[row]):
                if size == 0:
                    break
                for axis in range(len(ratios)):
                    weights[slots[row, place], axis] += size * change[axis]


@numba.njit(cache=True, nogil=True)
def _predict(slots: Ints, sizes: Floats, weights: Floats) -> Floats:
    sums = np.zeros((len(slots), weights.shape[1]), np.float32)
    for row in range(len(slots)):
        _sum_weights(slots[row], sizes[row], weights, sums[row])
    return sums


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sum_weights(slots: Ints, sizes: Floats, weights: Floats, total: Floats) -> None:
    total[:] = 0
    for place, size in enumerate(sizes):
        if size == 0:
            break
        for axis in range(len(total)):
            total[axis] += size * weights[slots[place], axis]
