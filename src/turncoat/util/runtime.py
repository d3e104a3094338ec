"""How numerical work runs: on which device, and on one thread, since cores go to separate jobs."""

import ctypes
import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg.blas  # noqa: F401 (Numba's BLAS must be loaded before its threads are limited)
import torch
from threadpoolctl import ThreadpoolController

from turncoat.util.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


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
        with _prepare_process().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)


@functools.cache
def _prepare_process() -> ThreadpoolController:
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns each large temporary to the kernel, and faulting it in again
        # takes a third of a learner's time.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
    return ThreadpoolController()
