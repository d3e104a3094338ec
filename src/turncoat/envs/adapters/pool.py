"""A batch of foreign episodes, dealt out to one process or several."""

import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from turncoat.core.arrays import Ints, Seeds, take_rows
from turncoat.core.env import Env, Step, Still
from turncoat.core.native import NativeObs
from turncoat.core.spaces import Actions
from turncoat.envs.adapters.film import film
from turncoat.envs.adapters.layout import Layout
from turncoat.envs.adapters.recipe import Recipe
from turncoat.envs.adapters.workers import LocalWorker, ProcessWorker
from turncoat.util.errors import UnsupportedError

BATCH_LIMIT = 128  # each row holds a whole foreign env
_fork_numbers = itertools.count()


class ForeignEnvPool(Env):
    """Workers start on the first reset. Their number never changes an episode."""

    def __init__(self, recipe: Recipe, layout: Layout, workers: int, batch_limit: int) -> None:
        self.spec = layout.spec
        self.batch_limit = batch_limit
        self._recipe, self._layout, self._n_workers = recipe, layout, workers
        self._workers: list[LocalWorker | ProcessWorker] = []
        self._owners: Annotated[Ints, "row"] = np.arange(0)
        self._needs_state = True
        self._native_obs: NativeObs | None = None
        # A fork's episodes lie in its original's workers, under this number.
        self._number: int | None = None
        self._unused_forks: list[int] = []

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process starts workers of its own."""
        return vars(self) | {"_workers": [], "_native_obs": None}

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        needs_state, self._needs_state = self._needs_state, True
        while len(self._workers) < min(self._n_workers, len(seeds)):
            self._workers.append(self._new_worker())
        self._owners = np.arange(len(seeds)) % self._n_workers
        return self._play("reset", seeds, needs_state)

    def step(self, actions: Annotated[Actions, "row agent *dim"]) -> Step:
        return self._play("step", actions)

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        is_kept = np.isin(np.arange(len(self._owners)), rows)
        self._ask("keep", [np.flatnonzero(share) for share in self._deal(is_kept)])
        self._owners = self._owners[rows]
        self._native_obs = take_rows(self._native_obs, rows)

    @cached_property
    def fork_obstacle(self) -> str | None:
        """The check plays episodes of its own, so only those who plan pay for it."""
        with closing(self._new_worker()) as worker:
            worker.send("fork_obstacle")
            obstacle: str | None = worker.receive()
        return obstacle

    @property
    def can_fork(self) -> bool:  # type: ignore[override]
        return self.fork_obstacle is None

    def fork(self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]) -> Self:
        if self.fork_obstacle:
            raise UnsupportedError(f"{self.spec.name} cannot be forked: {self.fork_obstacle}")
        forked = object.__new__(type(self))
        vars(forked).update(vars(self))
        forked._number, forked._owners = next(_fork_numbers), self._owners[rows]
        forked._native_obs = take_rows(self._native_obs, rows)
        weakref.finalize(forked, self._unused_forks.append, forked._number)
        places = np.empty(len(self._owners), np.uint64)
        for share in self._deal(np.arange(len(places))):
            places[share] = np.arange(len(share))
        unused = [self._unused_forks.pop() for _ in range(len(self._unused_forks))]
        shares = forked._deal(np.stack([places[rows], seeds], axis=1))
        self._ask("fork", shares, forked._number, unused)
        return forked

    @property
    def can_branch(self) -> bool:
        """With several workers, all the copies of an episode would crowd into one."""
        return self._n_workers == 1 and self.can_fork

    def branch(self, rows: Annotated[Ints, "kept"]) -> None:
        self._ask("branch", [rows])
        self._owners = self._owners[rows]
        self._native_obs = take_rows(self._native_obs, rows)

    def native_obs(self) -> NativeObs | None:
        return self._native_obs

    def film(
        self, seed: int, actions: Annotated[Any, "step agent ..."], is_wanted: Callable[[int], bool]
    ) -> Iterator[Still]:
        if self._layout.can_draw:
            yield from film(self._recipe, self._layout, seed, actions, is_wanted)

    def spare_state(self) -> None:
        self._needs_state = False

    def close(self) -> None:
        if self._number is None:
            self._close_workers()

    def _new_worker(self) -> LocalWorker | ProcessWorker:
        kind = LocalWorker if self._n_workers == 1 else ProcessWorker
        return kind(self._recipe, self._layout)

    def _close_workers(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _play(self, method: str, by_row: Any, *shared: Any) -> Step:
        answers = [iter(answer) for answer in self._ask(method, self._deal(by_row), *shared)]
        rows = [next(answers[owner]) for owner in self._owners]
        *fields, given = map(np.array, zip(*rows, strict=True))
        step = Step(*fields)
        self._native_obs = NativeObs(given, flat=step.obs)
        return step

    def _deal(self, by_row: Any) -> list[Any]:
        return [by_row[self._owners == index] for index in range(len(self._workers))]

    def _ask(self, method: str, shares: list[Any], *shared: Any) -> list[Any]:
        try:
            for worker, share in zip(self._workers, shares, strict=True):
                worker.send("ask", self._number, method, share, *shared)
            return [worker.receive() for worker in self._workers]
        except BaseException:
            self._close_workers()  # or an answer still on its way would be taken for the next
            raise
