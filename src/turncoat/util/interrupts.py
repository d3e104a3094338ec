"""Ctrl-C reaches every process of the terminal, and the driver alone should answer it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

from joblib.externals.loky.backend import resource_tracker as loky_tracker


@contextmanager
def ctrl_c_held_back() -> Iterator[None]:
    """A process started inside never hears Ctrl-C, even while it is still importing."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    # A first worker would start these two helpers, and each unblocks the signal as it starts.
    resource_tracker.ensure_running()
    loky_tracker.ensure_running()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
