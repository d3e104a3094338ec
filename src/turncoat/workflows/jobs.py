"""Runs functions on local processes, or in this one when there is a single worker."""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeAlias

import joblib
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from turncoat.core.errors import InputError
from turncoat.core.progress import silently

Submit: TypeAlias = Callable[..., Future[Any]]
IDLE_SECONDS = 60  # after which a worker whose driver was killed leaves too
MOST_DEFAULT_WORKERS = 8


def default_workers() -> int:
    return min(joblib.cpu_count(), MOST_DEFAULT_WORKERS)


@contextmanager
def job_pool(workers: int) -> Iterator[Submit]:
    """Gives `submit(function, *arguments)`. Leaving the block stops whatever still runs."""
    if workers == 1:
        yield _run_here
        return
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    pool = ProcessPoolExecutor(
        workers, timeout=IDLE_SECONDS, initializer=_leave_interrupts, env=one_thread
    )
    try:
        yield lambda function, *arguments: pool.submit(_quietly, function, *arguments)
    except BrokenProcessPool as error:
        raise InputError(
            "A worker process died, perhaps out of memory. Run the same command to resume, with "
            "fewer --workers."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _leave_interrupts() -> None:
    """Ctrl-C reaches every process of the terminal; the driver alone should answer it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with silently():
        return function(*arguments)


def _run_here(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(_quietly(function, *arguments))
    return future
