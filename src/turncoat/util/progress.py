"""Progress of long work, on stderr: bars on a terminal, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress, TextColumn

SECONDS_BETWEEN_LINES = 15.0
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_busy = ContextVar("busy", default=False)
_silent = ContextVar("silent", default=False)
# Messages name an option as `name` or `name=value`. The command spells those as flags.
spelling: ContextVar[Callable[[str], str]] = ContextVar("spelling", default=str)


class Bar:
    def __init__(self, description: str, total: float, display: Progress | None) -> None:
        self._display = display
        self._last_line = time.monotonic()
        if display:
            self._task = display.add_task(description, total=total, status="")

    def update(self, completed: float, status: str = "") -> None:
        if not self._display:
            return
        self._display.update(self._task, completed=completed, status=status)
        if self._display.disable and time.monotonic() - self._last_line > SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            task = self._display.tasks[0]
            left = f", about {task.time_remaining:.0f} s left" if task.time_remaining else ""
            tell(f"{task.description}: {task.percentage:.0f}%{left}. {status}".strip())


@contextmanager
def progress(description: str, total: float) -> Iterator[Bar]:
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
    with quietly(), display:
        yield Bar(description, total, display)


def quietly() -> AbstractContextManager[None]:
    """For work that shows no progress of its own."""
    return _raised(_busy)


@contextmanager
def silently() -> Iterator[None]:
    """For work that repeats what the user has been told already."""
    with _raised(_silent), quietly():
        yield


@contextmanager
def _raised(switch: ContextVar[bool]) -> Iterator[None]:
    token = switch.set(True)
    try:
        yield
    finally:
        switch.reset(token)


def tell(message: str) -> None:
    """Say something that the user should know, outside the result."""
    if not _silent.get():
        with suppress(OSError):  # a log on a full disk is no reason to stop the work
            console.print(spelling.get()(message))
