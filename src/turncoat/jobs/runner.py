"""Runs a graph of jobs on an executor, each as soon as those that it needs are done."""

import heapq
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from joblib.externals.loky import BrokenProcessPool

from turncoat.core.options import ExecutorOptions
from turncoat.jobs.cluster import ray_executor
from turncoat.jobs.context import WARM, JobFailure, JobOutput, perform
from turncoat.jobs.executors import Executor, local_executor
from turncoat.jobs.keys import Job
from turncoat.jobs.log import JobLog

DIED = JobFailure("A worker process died, perhaps out of memory. Try again with fewer `workers`.")
WANTED, SOON, LATER = range(3)


class OutOfTimeError(Exception):
    pass


class Runner:
    """A job runs only if the log has no result under its key. More may be added at any time."""

    def __init__(self, log: JobLog, connect: Callable[[], Executor]) -> None:
        self.log = log
        self.failures: dict[str, JobFailure] = {}
        self.on_settled: Callable[[Job], None] = lambda job: None
        self.deadline = math.inf  # by `time.monotonic`
        self._connect = connect  # called for the first job that must run
        self._executor: Executor | None = None
        self._pending: dict[str, Job] = {}  # in the order added
        self._urgency: dict[str, int] = {}
        self._running: dict[Future[Any], Job] = {}
        self._ended: SimpleQueue[Future[Any]] = SimpleQueue()
        # A dying process takes all jobs under way with it. Each then runs alone, to find the cause.
        self._suspects: list[Job] = []
        self._alone: Job | None = None

    def add(self, *jobs: Job, urgency: int = SOON) -> None:
        """With all that they need. A job for `LATER` runs only on a worker that would be idle."""
        for job in jobs:
            if self._urgency.get(job.key, math.inf) > urgency and not self.log.has(job.key):
                self.add(*job.needs.values(), urgency=urgency)
                self._pending.setdefault(job.key, job)
                self._urgency[job.key] = urgency

    def finish(self, job: Job) -> None:
        """Run until this job is done, and raise what made it, or one that it needs, fail."""
        self.add(job, urgency=WANTED)
        self._run(lambda: self.log.has(job.key) or self._failure_of(job) is not None)
        if failure := self._failure_of(job):
            raise failure.error()

    def finish_all(self) -> None:
        """A job that fails stops only those that need it."""
        self._run(lambda: False)

    def _failure_of(self, job: Job) -> JobFailure | None:
        if not self.failures or self.log.has(job.key):
            return None
        inherited = filter(None, map(self._failure_of, job.needs.values()))
        return self.failures.get(job.key) or next(inherited, None)

    def _run(self, is_done: Callable[[], bool]) -> None:
        pending = self._pending
        order = {key: (self._urgency[key], place) for place, key in enumerate(pending)}
        graph = TopologicalSorter[str]()
        for key, job in pending.items():
            graph.add(key, *(need.key for need in job.needs.values() if need.key in pending))
        graph.prepare()
        begun = {job.key for job in (*self._running.values(), *self._suspects)} | set(self.failures)
        ready: list[tuple[tuple[int, int], str]] = []
        while not is_done():
            if time.monotonic() > self.deadline:
                raise OutOfTimeError
            for key in set(graph.get_ready()) - begun:
                heapq.heappush(ready, (order[key], key))
            self._start(ready)
            if not self._running:
                return
            if done := self._settle_one():
                graph.done(done.key)

    def _start(self, ready: list[tuple[tuple[int, int], str]]) -> None:
        if self._suspects and not self._running:
            self._alone = self._suspects.pop(0)
            self._submit(self._alone)
        while ready and not (self._suspects or self._alone):
            executor = self._executor = self._executor or self._connect()
            (urgency, _), key = ready[0]
            if len(self._running) >= (executor.workers if urgency == LATER else executor.capacity):
                return
            heapq.heappop(ready)
            self._submit(self._pending[key])

    def _submit(self, job: Job) -> None:
        assert self._executor is not None
        inputs = {role: self.log.files(need.key) for role, need in job.needs.items()}
        future = self._executor.submit(perform, replace(job, needs={}), inputs)
        self._running[future] = job
        future.add_done_callback(self._ended.put)

    def _settle_one(self) -> Job | None:
        """The job that ended, if it succeeded."""
        wait = None if self.deadline == math.inf else max(0, self.deadline - time.monotonic())
        try:
            future = self._ended.get(timeout=wait)
        except Empty:
            return None
        job, error = self._running.pop(future), future.exception()
        was_alone, self._alone = job is self._alone, None
        if isinstance(error, BrokenProcessPool) and not was_alone:
            self._suspects.append(job)
            return None
        output = _explain(error) if error else future.result()
        if isinstance(output, JobOutput):
            self.log.add(job, output)
            del self._pending[job.key]
        else:
            self.failures[job.key] = output
        self.on_settled(job)
        return job if isinstance(output, JobOutput) else None


@contextmanager
def open_runner(folder: Path, options: ExecutorOptions) -> Iterator[Runner]:
    """Its log is in `folder`. Leaving the block stops whatever still runs."""
    with closing(JobLog(folder)) as log, ExitStack() as cleanup:
        cleanup.callback(WARM.release)
        if options.ray is None:
            executor = local_executor(options.workers)
        else:
            executor = ray_executor(options.ray.strip(), options.workers, options.device)
        yield Runner(log, lambda: cleanup.enter_context(executor))


def _explain(error: BaseException) -> JobFailure:
    if isinstance(error, BrokenProcessPool):
        return DIED
    last_line = str(error).strip().rpartition("\n")[2]
    return JobFailure(f"{type(error).__name__}: {last_line}")
