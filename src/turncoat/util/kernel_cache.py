"""Where Numba keeps compiled kernels when the package is installed read-only."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def provide_kernel_cache() -> None:
    """Numba tries the package's folder, then the user's cache, and fails if both are read-only."""
    if os.access(Path(__file__).parent, os.W_OK):
        return
    import numba

    from turncoat.util.progress import tell

    try:
        numba.njit(cache=True)(provide_kernel_cache)  # finds a folder, and compiles nothing
    except RuntimeError:
        # A private folder, since the cache holds code. Worker processes inherit it.
        folder = tempfile.mkdtemp(prefix="turncoat-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["NUMBA_CACHE_DIR"] = folder
        numba.config.reload_config()
        tell(
            "Note: no cache folder can be written, so every run compiles its kernels again. "
            "Set NUMBA_CACHE_DIR to a folder of yours to keep them."
        )
