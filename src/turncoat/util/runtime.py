"""How numerical work runs: on which device, and on one thread, since cores go to separate jobs."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg.blas  # noqa: F401 (Numba's BLAS must be loaded before its threads are limited)
import torch
from threadpoolctl import ThreadpoolController

from turncoat.util.errors import InputError

_thread_pools = functools.cache(ThreadpoolController)  # it searches the loaded libraries


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Small matrices gain little from threads, and one thread gives the same sums every time."""
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"PyTorch cannot use `device={device}` here. Use 'cpu', or install a PyTorch build "
            "for that device."
        ) from error
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with _thread_pools().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)
