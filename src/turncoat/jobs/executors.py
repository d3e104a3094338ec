"""Runs functions on local processes, or in this one when there is a single worker."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from turncoat.util.errors import InputError
from turncoat.util.importing import lasting_imports
from turncoat.util.interrupts import ctrl_c_held_back
from turncoat.util.progress import silently

Submit: TypeAlias = Callable[..., Future[Any]]
IDLE_SECONDS = 60  # after which a worker with nothing to do leaves
WATCH_SECONDS = 1.0
MOST_DEFAULT_WORKERS = 8
MOST_WORKERS_PER_CORE = 4  # each loads PyTorch, so more would only fill the memory


class Executor(NamedTuple):
    submit: Submit
    capacity: int  # the jobs worth having under way at once


def default_workers() -> int:
    return min(joblib.cpu_count(), MOST_DEFAULT_WORKERS)


@contextmanager
def job_pool(workers: int) -> Iterator[Submit]:
    """Gives `submit(function, *arguments)`. Leaving the block stops whatever still runs."""
    if workers == 1:
        yield _run_here
        return
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    workers = min(workers, MOST_WORKERS_PER_CORE * joblib.cpu_count())
    pool = ProcessPoolExecutor(
        workers, timeout=IDLE_SECONDS, initializer=_serve, initargs=(os.getpid(),), env=one_thread
    )

    def submit(*call: Any) -> Future[Any]:
        with ctrl_c_held_back():
            return pool.submit(call_quietly, *call)

    try:
        yield submit
    except BrokenProcessPool as error:
        raise InputError(
            "A worker process died, perhaps out of memory. Run the same command to resume, with "
            "fewer `workers`."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def lasting_pool(workers: int) -> Iterator[Executor]:
    """When a process dies, the jobs under way fail with `BrokenProcessPool`, and later ones run."""
    with ExitStack() as cleanup:
        current = cleanup.enter_context(job_pool(workers))

        def submit(*call: Any) -> Future[Any]:
            nonlocal current
            try:
                return current(*call)
            except BrokenProcessPool:
                cleanup.close()
                current = cleanup.enter_context(job_pool(workers))
                return current(*call)

        # With a job waiting in the queue, a worker never waits for the driver.
        yield Executor(submit, 1 if workers == 1 else workers + max(1, workers // 2))


def _serve(driver: int) -> None:
    # Ctrl-C reaches every process of the terminal; the driver alone should answer it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with, args=(driver,), daemon=True).start()
    with lasting_imports():  # or loky would look through them every second
        import_module("turncoat.api.evaluate")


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
