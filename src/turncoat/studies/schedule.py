"""Runs jobs on a pool, each as soon as those that it needs are done."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from joblib.externals.loky import BrokenProcessPool

from turncoat.jobs.executors import Executor

DIED = "Its worker process died, perhaps out of memory."


class Schedule:
    """`needs` lists the jobs, the most urgent first, each with those that it waits for."""

    def __init__(self, needs: Mapping[str, Collection[str]], pool: Executor) -> None:
        self._pool = pool
        self._rank = {key: rank for rank, key in enumerate(needs)}
        self._waits = {key: set(needed) & needs.keys() for key, needed in needs.items()}
        self._followers = defaultdict(list)
        for key, needed in self._waits.items():
            for other in needed:
                self._followers[other].append(key)
        self._ready = [(rank, key) for key, rank in self._rank.items() if not self._waits[key]]
        self._running: dict[Future[Any], str] = {}
        self._ended: SimpleQueue[Future[Any]] = SimpleQueue()
        # A dying process takes all jobs under way with it. Each then runs alone, to find the cause.
        self._suspects: list[str] = []
        self._alone: str | None = None

    def run(
        self, call: Callable[[str], tuple[Any, ...]], settle: Callable[[str, Any], bool]
    ) -> None:
        """`call` gives a job's function and arguments. `settle` takes what the function returned,
        or text on why it did not, and says whether the job succeeded.
        """
        while self._ready or self._running or self._suspects:
            while key := self._next():
                future = self._pool.submit(*call(key))
                self._running[future] = key
                future.add_done_callback(self._ended.put)
            future = self._ended.get()
            key, error = self._running.pop(future), future.exception()
            if isinstance(error, BrokenProcessPool) and key != self._alone:
                self._suspects.append(key)
            elif settle(key, _explain(error) if error else future.result()):
                self._release_followers(key)
            if key == self._alone:
                self._alone = None

    def _next(self) -> str | None:
        if self._suspects and not self._running:
            self._alone = self._suspects.pop(0)
            return self._alone
        is_full = self._suspects or self._alone or len(self._running) >= self._pool.capacity
        return heapq.heappop(self._ready)[1] if self._ready and not is_full else None

    def _release_followers(self, key: str) -> None:
        for follower in self._followers[key]:
            self._waits[follower].remove(key)
            if not self._waits[follower]:
                heapq.heappush(self._ready, (self._rank[follower], follower))


def _explain(error: BaseException) -> str:
    if isinstance(error, BrokenProcessPool):
        return DIED
    last_line = str(error).strip().rpartition("\n")[2]
    return f"{type(error).__name__}: {last_line}"
