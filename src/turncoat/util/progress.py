"""Progress of long work, on stderr: bars on a terminal, an occasional line in a log."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from rich.console import Console
from rich.progress import Progress, TextColumn

SECONDS_BETWEEN_LINES = 15.0
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_busy = ContextVar("busy", default=False)
_shown: ContextVar["Bar | None"] = ContextVar("shown", default=None)
_silent = ContextVar("silent", default=False)
# Messages name an option as `name` or `name=value`. The command spells those as flags.
spelling: ContextVar[Callable[[str], str]] = ContextVar("spelling", default=str)


class Bar:
    def __init__(self, description: str, total: float | None, display: Progress | None) -> None:
        self._display = display
        self._last_line = time.monotonic()
        if display:
            self._task = display.add_task(description, total=total, status="")

    def advance(self, amount: float) -> None:
        if self._display:
            self._display.advance(self._task, amount)
        self.update(None)

    def update(self, completed: float | None, status: str = "") -> None:
        if not self._display:
            return
        self._display.update(self._task, completed=completed, status=status)
        if self._display.disable and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            task = self._display.tasks[0]
            left = f", about {task.time_remaining:.0f} s left" if task.time_remaining else ""
            done = "" if task.total is None else f" {task.percentage:.0f}%{left}."
            tell(f"{task.description}:{done} {status}".strip())


class Heartbeat:
    """Shows that one long stretch of work is alive: on the bar around it, or else by a line."""

    def __init__(self) -> None:
        self._bar, self._last = _shown.get(), time.monotonic()
        self._pause = 1.0 if self._bar else math.inf if _busy.get() else SECONDS_BETWEEN_LINES

    def is_due(self) -> bool:
        return time.monotonic() - self._last > self._pause

    def show(self, status: str) -> None:
        self._last = time.monotonic()
        if self._bar:
            self._bar.update(None, status)
        else:
            tell(f"Still playing. {status}")


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Bar]:
    """Only the outermost piece of work shows its progress."""
    if _busy.get():
        yield Bar(description, total, None)
        return
    display = Progress(
        TextColumn("{task.description}", markup=False),
        *Progress.get_default_columns()[1:],
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )
    bar = Bar(description, total, display)
    with quietly(), _set(_shown, bar), display:
        yield bar


def quietly() -> AbstractContextManager[None]:
    """For work that shows no progress of its own."""
    return _set(_busy, True)


@contextmanager
def silently() -> Iterator[None]:
    """For work that repeats what the user has been told already."""
    with _set(_silent, True), quietly():
        yield


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def tell(message: str) -> None:
    """Say something that the user should know, outside the result."""
    if not _silent.get():
        with suppress(OSError):  # a log on a full disk is no reason to stop the work
            console.print(spelling.get()(message))
