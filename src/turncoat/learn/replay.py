"""The most recent trajectories, within a count and a size."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from turncoat.learn.trajectory import Trajectory

MAX_BYTES = 2**30


class Replay:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._trajectories: deque[Trajectory] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._trajectories)

    def extend(self, trajectories: Iterable[Trajectory]) -> None:
        for trajectory in trajectories:
            while self and (len(self) >= self._capacity or self._bytes > MAX_BYTES):
                self._bytes -= self._trajectories.popleft().nbytes
            self._trajectories.append(trajectory)
            self._bytes += trajectory.nbytes

    def sample(self, count: int, rng: np.random.Generator) -> list[Trajectory]:
        chosen = rng.choice(len(self), min(count, len(self)), replace=False)
        return [self._trajectories[index] for index in chosen]
