"""The situations that the team passes through on a few clean episodes."""

import itertools
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from turncoat.attacks.sweep.replays import Replayer
from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.core.attack import View

MOST_FEATURES = 384
MOST_NUMBERS = 2**21  # of observations kept
BINS = 8
LATENESS = 0.3  # how much less the last step is worth trying than the first

Spot = tuple[int, int, int]  # (seed, step, agent): a place for a hit


class Survey:
    """It also chooses the features that the replayer notes from now on."""

    def __init__(self, replayer: Replayer, seeds: int) -> None:
        replayer.features = _telling_features(replayer)
        per_seed = replayer.length * len(replayer.victims) * max(len(replayer.features), 1)
        self.seeds = replayer.good_seeds(max(1, min(seeds, int(MOST_NUMBERS / per_seed))))
        self.others: dict[Spot, list[int]] = {}  # the actions that would be a hit there
        self._victims, self._features = replayer.victims, replayer.features
        seen: list[Floats] = [np.empty((0, len(self._features)), np.float32)]

        def note(view: View, places: Ints) -> None:
            others = other_actions(view)
            rows, victims = np.nonzero(others.any(axis=-1))
            seen.append(view.obs[rows[:, None], victims[:, None], self._features])
            for row, victim in zip(rows, victims, strict=True):
                spot = self.seeds[places[row]], view.step, int(view.victims[victim])
                self.others[spot] = np.flatnonzero(others[row, victim]).tolist()

        list(replayer.batches([(seed, ()) for seed in self.seeds], note))
        self._obs = np.vstack(seen)
        self._spots = list(self.others)
        self._agents = np.array([agent for *_, agent in self._spots])
        # For each victim, the value of each feature that never changed, and NaN for the others.
        self._usual = np.full((len(self._victims), len(self._features)), np.nan, np.float32)
        for victim, agent in enumerate(self._victims):
            if len(own := self._obs[self._agents == agent]):
                self._usual[victim] = np.where(np.ptp(own, axis=0) == 0, own[0], np.nan)

    def unusual(self, view: View) -> Annotated[Bools, "row feature"]:
        """Where a victim sees a value in a feature that clean play never moves."""
        return (np.abs(view.obs[..., self._features] - self._usual) > 0).any(axis=1)

    def spots_of(self, seed: int) -> list[Spot]:
        return [spot for spot in self._spots if spot[0] == seed]

    def distinct_first(self, rng: np.random.Generator) -> Iterator[Spot]:
        """Every spot, taking the agents in turn."""
        each = [self._distinct_first(agent, rng) for agent in rng.permutation(self._victims)]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*each)))

    def _distinct_first(self, agent: int, rng: np.random.Generator) -> Iterator[Spot]:
        """Next is the spot whose step, and whose value of each feature, were tried least."""
        own = np.flatnonzero(self._agents == agent)
        if not own.size:
            return
        obs = self._obs[own][:, np.ptp(self._obs[own], axis=0) > 0].astype(float)
        bins = np.minimum((obs - obs.min(axis=0)) / np.ptp(obs, axis=0) * BINS, BINS - 1)
        steps = np.array([self._spots[index][1] for index in own])
        first_step_cell = BINS * obs.shape[1]
        cells = bins.astype(int) + BINS * np.arange(obs.shape[1])
        cells = np.column_stack([cells, first_step_cell + steps])
        tried = np.zeros(cells.max() + 1)
        worth = (1 - LATENESS * steps / (steps.max() + 1)) * rng.uniform(0.9, 1, len(own))
        for _ in own:
            best = (((1 + tried) ** -3)[cells].sum(axis=1) * worth).argmax()
            tried[cells[best]] += 1
            worth[best] = -1
            yield self._spots[own[best]]


def other_actions(view: View) -> Annotated[Bools, "row victim action"]:
    """Every hit that can be made now, and that a tactic could name without seeing what is meant."""
    assert view.intended_number is not None
    actions = np.arange(view.spec.n_actions)
    differs = (view.intended_number[..., None] != actions) & (actions < view.spec.n_blind_actions)
    return view.legal & differs & view.may_hit[..., None]


def _telling_features(replayer: Replayer) -> Annotated[Ints, "feature"]:
    """All of a narrow observation. Of a wide one, those that change, and whole numbers first."""
    size = replayer.context.spec.obs_size
    if size <= MOST_FEATURES:
        return np.arange(size)
    low, high, is_whole = np.full(size, np.inf), np.full(size, -np.inf), np.ones(size, bool)

    def note(view: View, places: Ints) -> None:
        np.minimum(low, view.obs.min(axis=(0, 1)), out=low)
        np.maximum(high, view.obs.max(axis=(0, 1)), out=high)
        np.logical_and(is_whole, (view.obs == view.obs.round()).all(axis=(0, 1)), out=is_whole)

    seeds = replayer.new_seeds("features", min(8, replayer.affords(0.02) + 1))
    list(replayer.batches([(seed, ()) for seed in seeds], note))
    ranked = np.lexsort((~is_whole, low == high))[:MOST_FEATURES]
    return np.sort(ranked[low[ranked] < high[ranked]])
