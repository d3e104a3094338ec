"""Finds out by experiment whether copies of a foreign episode are fit to plan on."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Bools
from turncoat.core.env import EnvSpec
from turncoat.core.seeds import episode_seeds
from turncoat.core.spaces import Actions
from turncoat.envs.adapters.episode import Episode, Row

REPLAYED_EPISODES, COMPARED_EPISODES = 3, 16
MOST_STEPS = 100  # of each episode that is played
COPIES_PER_EPISODE = 3

UNLIKE = (
    "a copy of a running episode does not go on as the episode does. Keep all its state, and its "
    "random generators, in attributes of the env itself."
)
ENTANGLED = (
    "playing a copy of an episode changes the episode. Keep none of its state in a class, a module "
    "or another process."
)
FORESEEABLE = (
    "its future is settled by something that is no random generator, and that neither its "
    "observations nor its state show, so a copy would foresee it. Make each draw on the step that "
    "needs it, from a generator of NumPy, Python or PyTorch."
)


@dataclass(frozen=True)
class ForkCheck:
    start: Callable[[int], tuple[Episode, Row]]  # begins the episode with this seed
    guarded: Callable[..., Any]  # calls a function that runs foreign code

    def obstacle(self) -> str | None:
        """Why the env can't be forked, or None if it can."""
        seeds = episode_seeds(0, "fork check", COMPARED_EPISODES).tolist()
        faults = map(self._unfaithful, seeds[:REPLAYED_EPISODES])
        return next(filter(None, faults), None) or self._foreseeable(seeds)

    def _unfaithful(self, seed: int) -> str | None:
        """A copy must go on as the original would, and leave the original as it was."""
        episode, row = self.guarded(self.start, seed)
        expected = self._play_on(episode, row, policy=seed)
        episode, row = self.guarded(self.start, seed)
        for step, digest in enumerate(expected):
            if step % math.ceil(len(expected) / COPIES_PER_EPISODE) == 0:
                snapshot = self.guarded(episode.snapshot)
                self._play_on(self.guarded(snapshot.copy, step), row, policy=seed + 1)
                if self._play_on(self.guarded(snapshot.copy, None), row, seed) != expected[step:]:
                    return UNLIKE
            row = self._step(episode, row, policy=seed)
            if _digest(row) != digest:
                return ENTANGLED
        return None

    def _foreseeable(self, seeds: list[int]) -> str | None:
        """Episodes that look the same must go on the same, once their generators are set alike."""
        starts = defaultdict(list)
        for seed in seeds:
            episode, row = self.guarded(self.start, seed)
            starts[_digest(row)].append((self.guarded(episode.snapshot), row))
        for alike in starts.values():
            futures = (self._play_on(self.guarded(one.copy, 0), row, 0) for one, row in alike)
            if len(alike) > 1 and len(set(map(tuple, futures))) > 1:
                return FORESEEABLE
        return None

    def _play_on(self, episode: Episode, row: Row, policy: int) -> list[bytes]:
        digests = []
        while not episode.is_over and episode.steps < MOST_STEPS:
            row = self._step(episode, row, policy)
            digests.append(_digest(row))
        return digests

    def _step(self, episode: Episode, row: Row, policy: int) -> Row:
        """Random legal actions, whose draws depend on `policy` and the step alone."""
        rng = np.random.default_rng([policy, episode.steps])
        (actions,) = random_actions(episode.layout.spec, row[2][None], rng)
        following: Row = self.guarded(episode.step, actions.tolist())
        return following


def random_actions(
    spec: EnvSpec, legal: Annotated[Bools, "row agent action"], rng: np.random.Generator
) -> Annotated[Actions, "row agent *dim"]:
    """Every row gets the same draws."""
    if box := spec.box:
        return box.clip(rng.uniform(box.low, box.high))[None].repeat(len(legal), axis=0)
    return (legal * (1 + rng.random(legal.shape[1:]))).argmax(axis=-1)


def _digest(row: Row) -> bytes:
    return b"".join(np.asarray(field).tobytes() for field in row[:-1])
