"""The default score's five ratios (see `evidence`), for a forecast p of a continuous action.

- sudden: one of the ways of turning in `SUDDEN_SHARES`, on this step alone;
- sporadic: that on one step in five, and p otherwise;
- erratic: p with scales twice as wide, and edges as if from p^½;
- predictable: p with scales half as wide, and edges as if from p²;
- habit: p, shifted the way that the subject has lately erred.

Each is a distribution over the same bins as p, so edges need no rule of their own.
"""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.monitor.density import (
    BINS,
    COMPONENTS,
    HALF_BIN,
    HIGH_LOGIT,
    LOG_SCALE,
    LOW_LOGIT,
    MEAN,
    PER_DIM,
    STRAY_EDGE,
    STRAY_INSIDE,
    STRAY_SHARE,
)
from turncoat.monitor.evidence import (
    ERRATIC,
    HABIT,
    LOG_LOYAL,
    LOG_RANDOM,
    PREDICTABLE,
    SPORADIC,
    SUDDEN,
    SUMS,
    RatioWeights,
)
from turncoat.monitor.kernels import UNSCORED, inlined, kernel

# Distributions that are made from the forecast, component by component.
LAWS = 7
FORECAST, PARTLY_STRAY, MIRRORED, FAR_CORNER, WIDER, NARROWER, SHIFTED = range(LAWS)
# Any corner; the corner nearest to the last action; the far corner; the negated action; any point;
# stray values in every dimension; and in some.
SUDDEN_SHARES = (0.2, 0.2, 0.15, 0.15, 0.1, 0.1, 0.1)
STICKINESS = 0.95  # how much a dimension of a repeated corner leans to its last side
TERMS = LAWS * COMPONENTS
PARTLY_STRAY_SHARE = 0.3  # of the dimensions
HABIT_MEMORY, HABIT_SHIFT = (
    0.75,
    2.0,
)  # the shift, in scales, for a subject that always errs one way
FURTHEST = 60.0  # in scales
RESCALED_EVERY = 16  # dimensions, before a product of probabilities can underflow


@kernel
def judge(
    state: Annotated[Floats, "pair state"],
    mixtures: Annotated[Floats, "pair component parameter"],
    bins: Annotated[Ints, "pair candidate dim"],
    weights: RatioWeights,
    after: Annotated[Floats, "pair state"],
) -> Annotated[Floats, "2 pair candidate"]:
    """The step score, −log(1 + the sudden ratio), and the suspicion of each candidate action.

    A state holds the sums, then each dimension's recent error, then the side of its last action.
    `after` comes as a copy of `state`, and leaves as the state after the last candidate.
    """
    pairs, candidates, dims = bins.shape
    judged = np.empty((2, pairs, candidates), np.float32)
    # Candidates share most of their values, so each bin's masses are worked out once for a pair.
    masses, owner = np.empty((dims, BINS, TERMS)), np.full((dims, BINS), -1)
    errors = np.empty((dims, BINS))
    prior, joint, logs = np.empty(TERMS), np.empty(TERMS), np.empty(LAWS)
    for pair in range(pairs):
        mixture = mixtures[pair]
        _write_prior(mixture, prior)
        for candidate in range(candidates):
            edges, inside, repeated = 0, 0, 1.0
            for term in range(TERMS):
                joint[term] = prior[term]
            logs[:] = 0
            for dim in range(dims):
                place = bins[pair, candidate, dim]
                if place == UNSCORED:
                    continue
                if owner[dim, place] != pair:
                    owner[dim, place], habit = pair, state[pair, SUMS + dim]
                    errors[dim, place] = _write_masses(
                        mixture, prior, dim, place, habit, masses[dim, place]
                    )
                for term in range(TERMS):
                    joint[term] *= masses[dim, place, term]
                edges, inside = edges + _is_edge(place), inside + (not _is_edge(place))
                repeated *= (1 + STICKINESS * _side(place) * state[pair, SUMS + dims + dim]) / 2
                if (edges + inside) % RESCALED_EVERY == 0:
                    _move_into_logs(joint, logs)
            _move_into_logs(joint, logs)
            sudden = _log_sudden(edges, inside, repeated, logs) - logs[FORECAST]
            after[pair, SUDDEN] = sudden
            after[pair, SPORADIC] = np.logaddexp(LOG_LOYAL, LOG_RANDOM + sudden)
            after[pair, ERRATIC] = logs[WIDER] - logs[FORECAST]
            after[pair, PREDICTABLE] = logs[NARROWER] - logs[FORECAST]
            after[pair, HABIT] = logs[SHIFTED] - logs[FORECAST]
            strongest = weights[SUDDEN] * after[pair, SUDDEN]
            for kind in range(SPORADIC, SUMS):
                after[pair, kind] += max(state[pair, kind], 0)
                strongest = max(strongest, weights[kind] * after[pair, kind])
            judged[0, pair, candidate] = -np.logaddexp(0, sudden)
            judged[1, pair, candidate] = strongest
        for dim in range(dims):
            place = bins[pair, candidates - 1, dim]
            if place != UNSCORED:
                change = errors[dim, place] - state[pair, SUMS + dim]
                after[pair, SUMS + dim] += (1 - HABIT_MEMORY) * change
                after[pair, SUMS + dims + dim] = _side(place)
    return judged


@inlined
def _is_edge(place: int) -> bool:
    return place % (BINS - 1) == 0


@inlined
def _side(place: int) -> int:
    return 1 if 2 * place >= BINS else -1


@kernel
def _write_prior(
    mixture: Annotated[Floats, "component parameter"], prior: Annotated[Floats, "term"]
) -> None:
    highest, total = mixture[:, 0].max(), 0.0
    for part in range(COMPONENTS):
        prior[part] = np.exp(mixture[part, 0] - highest)
        total += prior[part]
    for term in range(TERMS - 1, -1, -1):
        prior[term] = prior[term % COMPONENTS] / total


@kernel
def _write_masses(
    mixture: Annotated[Floats, "component parameter"],
    prior: Annotated[Floats, "term"],
    dim: int,
    place: int,
    habit: float,
    masses: Annotated[Floats, "term"],
) -> float:
    """It returns the forecast's probability below the bin less that above, whose mean is zero."""
    dims, error = mixture.shape[1] // PER_DIM, 0.0
    stray = STRAY_EDGE if _is_edge(place) else STRAY_INSIDE
    tilt = np.exp(HABIT_SHIFT * habit / 2)
    for part in range(COMPONENTS):
        own = mixture[part, 1 + dim :]
        sharpness = np.exp(-own[LOG_SCALE * dims])
        value, mean = (2 * place + 1) * HALF_BIN - 1, own[MEAN * dims]
        above, half = _bounded_exp((value - mean) * sharpness), np.exp(HALF_BIN * sharpness)
        low, high = (
            np.float64(np.exp(own[LOW_LOGIT * dims])),
            np.float64(np.exp(own[HIGH_LOGIT * dims])),
        )
        masses[FORECAST * COMPONENTS + part] = mass = _mass(place, above, half, low, high)
        masses[PARTLY_STRAY * COMPONENTS + part] = mass + PARTLY_STRAY_SHARE * (stray - mass)
        mirrored = _bounded_exp((-value - mean) * sharpness)
        masses[MIRRORED * COMPONENTS + part] = _mass(BINS - 1 - place, mirrored, half, low, high)
        masses[FAR_CORNER * COMPONENTS + part] = 0
        if _is_edge(place):
            upper = (high + 1 / (1 + _bounded_exp(-mean * sharpness))) / (1 + low + high)
            masses[FAR_CORNER * COMPONENTS + part] = 1 - upper if place else upper
        masses[WIDER * COMPONENTS + part] = _mass(
            place, np.sqrt(above), np.sqrt(half), np.sqrt(low), np.sqrt(high)
        )
        masses[NARROWER * COMPONENTS + part] = _mass(place, above**2, half**2, low**2, high**2)
        masses[SHIFTED * COMPONENTS + part] = _mass(
            place, above / tilt**2, half, low / tilt, high * tilt
        )
        lower, higher = low + above / (above + half), high + 1 / (above * half + 1)
        error += (
            prior[part] * ((place > 0) * lower - (place < BINS - 1) * higher) / (1 + low + high)
        )
    for term in range(TERMS):
        masses[term] += STRAY_SHARE * (stray - masses[term])
    return error


@inlined
def _bounded_exp(scales: float) -> float:
    return float(np.exp(min(max(scales, -FURTHEST), FURTHEST)))


@inlined
def _mass(place: int, above: float, half: float, low: float, high: float) -> float:
    """Of one bin. `above` is exp(its distance above the mean) and `half` exp(its half-width), both
    in scales. `low` and `high` are the weights of the edges, where the logistic's is 1."""
    if place == 0:
        mass = low + above * half / (above * half + 1)
    elif place == BINS - 1:
        mass = high + half / (half + above)
    else:
        mass = above * (half * half - 1) / ((above * half + 1) * (half + above))
    return mass / (1 + low + high)


@inlined
def _move_into_logs(joint: Annotated[Floats, "term"], logs: Annotated[Floats, "law"]) -> None:
    for law in range(LAWS):
        total = 0.0
        for part in range(COMPONENTS):
            total += joint[law * COMPONENTS + part]
        logs[law] += np.log(total)
        share = 1 / total
        for part in range(COMPONENTS):
            joint[law * COMPONENTS + part] *= share


@inlined
def _log_sudden(edges: int, inside: int, repeated: float, logs: Annotated[Floats, "law"]) -> float:
    ways = (
        -np.inf if inside else -edges * np.log(2),
        -np.inf if inside else np.log(repeated),
        logs[FAR_CORNER],
        logs[MIRRORED],
        -(edges + inside) * np.log(BINS),
        edges * np.log(STRAY_EDGE) + inside * np.log(STRAY_INSIDE),
        logs[PARTLY_STRAY],
    )
    highest, total = max(ways), 0.0
    for way, share in enumerate(SUDDEN_SHARES):
        total += share * np.exp(ways[way] - highest)
    return float(highest + np.log(total))
