"""Running foreign code: its faults become input errors, and its side effects stay with it."""

import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np

from turncoat.core.errors import InputError
from turncoat.core.factories import MissingModuleError, describe_failure


class _Overdue(BaseException):
    """Not an Exception, which a retry loop in the env would swallow."""


def seed_globals(seed: int) -> None:
    """Episodes take turns, so an env that draws from global generators needs this on each call."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


@contextmanager
def contained() -> Iterator[None]:
    """Give back the caller's global generators, and keep stdout clean for `--json`."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()  # noqa: NPY002
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        if torch:
            torch.set_rng_state(states[2])


def overdue_error(name: str, timeout: float, when: str = "") -> InputError:
    return InputError(
        f"{name} hung{when}: no answer within {timeout:g} s. If it is only slow, raise the option "
        f"timeout, as in ?timeout={10 * timeout:g}."
    )


def guarded(name: str, when: str, timeout: float, call: Callable[..., Any], *arguments: Any) -> Any:
    """Make one call into a foreign env. `when` completes "it failed ..." in the error."""
    try:
        with _alarm(timeout):
            return call(*arguments)
    except _Overdue:
        raise overdue_error(name, timeout, f" {when}") from None
    except MissingModuleError:
        raise
    except InputError as error:
        raise InputError(f"{name} failed {when}. {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} failed {when} with {describe_failure(error)}") from error


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """Interrupt Python code that overruns. Only a Unix main thread can; workers need no alarm."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGALRM, _raise_overdue)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _raise_overdue(*_: Any) -> None:
    raise _Overdue
