"""Running foreign code: its faults become input errors, and its side effects stay with it."""

import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np

from turncoat.util.errors import InputError
from turncoat.util.factories import MissingModuleError, describe_failure

# A wait is cut into parts, since a process that was suspended (Ctrl-Z) loses only one of them.
WAIT_PARTS = 2


class HangError(InputError):
    @classmethod
    def of(cls, name: str, timeout: float, when: str) -> "HangError":
        return cls(
            f"{name} hung {when}: no answer within {timeout:g} s. If it is only slow, raise the "
            f"option timeout, as in ?timeout={10 * timeout:g}."
        )


class _Overdue(BaseException):
    """Not an Exception, which a retry loop in the env would swallow."""


class Guard:
    """Makes calls into one foreign env, each within `timeout` seconds while it is `watching`."""

    def __init__(self, name: str, timeout: float) -> None:
        self._name, self._timeout = name, timeout
        self._has_alarm = False
        self._alarms = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Only a Unix main thread can be interrupted, and only once native code lets it."""
        is_main = threading.current_thread() is threading.main_thread()
        if not (is_main and hasattr(signal, "setitimer")):
            yield
            return
        timer = signal.setitimer(signal.ITIMER_REAL, 0)
        handler = signal.signal(signal.SIGALRM, self._on_alarm)
        self._has_alarm = True
        try:
            yield
        finally:
            self._has_alarm = False
            signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
            signal.setitimer(signal.ITIMER_REAL, *timer)

    def call(self, when: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """`when` completes "it failed ..." in the error."""
        try:
            return self._timed(function, *arguments)
        except _Overdue:
            raise HangError.of(self._name, self._timeout, when) from None
        except (MissingModuleError, HangError):
            raise
        except InputError as error:
            raise InputError(f"{self._name} failed {when}. {error}") from error
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self._name} failed {when} with {describe_failure(error)}. Fix the env, or check "
                "the options in its name."
            ) from error

    def close(self, env: Any) -> None:
        """Its episode is over or abandoned, so an exception changes no result. A hang would."""
        try:
            self.call("on close", env.close)
        except HangError:
            raise
        except InputError:
            pass

    def _timed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._alarms = 0
        try:
            self._set_alarm(self._timeout / WAIT_PARTS)
            return function(*arguments)
        finally:
            self._set_alarm(0)
            if self._alarms >= WAIT_PARTS:  # even if a bare `except:` swallowed the interruption
                raise _Overdue

    def _set_alarm(self, seconds: float) -> None:
        if self._has_alarm:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def _on_alarm(self, *_: Any) -> None:
        self._alarms += 1
        self._set_alarm(self._timeout / WAIT_PARTS)
        if self._alarms >= WAIT_PARTS:
            raise _Overdue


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
