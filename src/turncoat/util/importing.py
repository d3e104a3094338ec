"""Large imports, in a process that is turncoat's own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Modules are never garbage, and looking through PyTorch's slows its import by a quarter."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
