"""Runs functions on local processes, or in this one when there is a single worker."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from turncoat.util.importing import lasting_imports
from turncoat.util.interrupts import ctrl_c_held_back
from turncoat.util.progress import silently

IDLE_SECONDS = 60  # after which a worker with nothing to do leaves
WATCH_SECONDS = 1.0
MOST_DEFAULT_WORKERS = 8
MOST_WORKERS_PER_CORE = 4  # each loads PyTorch, so more would only fill the memory


class Executor(NamedTuple):
    submit: Callable[..., Future[Any]]  # takes a function and its arguments
    workers: int
    capacity: int  # the jobs worth having under way at once


@contextmanager
def local_executor(workers: int | None) -> Iterator[Executor]:
    """When a process dies, the jobs under way fail with `BrokenProcessPool`, and later ones run."""
    cores = joblib.cpu_count()
    workers = workers or min(cores, MOST_DEFAULT_WORKERS)
    if workers == 1:
        yield Executor(_run_here, 1, 1)
        return
    count = min(workers, MOST_WORKERS_PER_CORE * cores)
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    start = partial(
        ProcessPoolExecutor,
        count,
        timeout=IDLE_SECONDS,
        initializer=_serve,
        initargs=(os.getpid(),),
        env=one_thread,
    )
    pool = start()

    def submit(*call: Any) -> Future[Any]:
        nonlocal pool
        with ctrl_c_held_back():
            try:
                return pool.submit(call_quietly, *call)
            except BrokenProcessPool:
                pool.shutdown(kill_workers=True)
                pool = start()
                return pool.submit(call_quietly, *call)

    try:
        # With a job waiting in the queue, a worker never waits for the driver.
        yield Executor(submit, count, count + count // 2)
    finally:
        pool.shutdown(kill_workers=True)


def _serve(driver: int) -> None:
    # Ctrl-C reaches every process of the terminal; the driver alone should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with, args=(driver,), daemon=True).start()
    with lasting_imports():  # or loky would look through them every second
        import turncoat.jobs.tasks  # noqa: F401


def _leave_with(driver: int) -> None:
    """A worker whose driver was killed would only take a core from the run that resumes."""
    while os.name != "posix" or os.getppid() == driver:
        time.sleep(WATCH_SECONDS)
    os._exit(1)


def call_quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with silently():
        return function(*arguments)


def _run_here(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(call_quietly(function, *arguments))
    return future
