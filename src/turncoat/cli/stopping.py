"""How the process ends on Ctrl-C, and when its output cannot be written."""

import errno
import gc
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

BAD_INPUT, CRASHED, INTERRUPTED = 2, 3, 130
RETRY_SECONDS = 0.1


class StoppedError(Exception):
    """By Ctrl-C, once the work has unwound."""


class _Pipe(io.FileIO):
    """A reader that leaves early, as `head` does, must not change the exit status."""

    def write(self, data: Any) -> int:
        with suppress(BrokenPipeError):
            return super().write(data)
        return len(data)


def _for_any_reader(stream: Any) -> Any:
    if not isinstance(stream, io.TextIOWrapper) or stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, line_buffering=stream.line_buffering)


def crashed() -> int:
    """Python's own status for a crash is 1, which here means that a level was missed."""
    complain(f"{traceback.format_exc()}Error: turncoat crashed. Please report this.")
    return CRASHED


@contextmanager
def tidy_process() -> Iterator[None]:
    """Surrounds the whole command, its imports included."""
    # Outside `stoppable` there is nothing to tidy, and a KeyboardInterrupt that lands in
    # PyTorch's import can abort the process or come out as another error.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.stdout, sys.stderr = map(_for_any_reader, (sys.stdout, sys.stderr))
    streams = [stream for stream in (sys.stdout, sys.stderr) if stream]
    for stream in streams:
        # Rich would otherwise fail on a console that cannot show a name's accents.
        stream.reconfigure(errors="replace")
    try:
        yield
    except StoppedError:
        sys.exit(INTERRUPTED)
    except OSError as error:
        complain(f"Error: {explain(error)}")
        sys.exit(BAD_INPUT)
    except Exception:
        sys.exit(crashed())
    finally:
        gc.freeze()  # or Python spends a second on PyTorch's objects as it exits
        for stream in streams:
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and change the exit status
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def stoppable(resumes: bool) -> Iterator[None]:
    """Ctrl-C unwinds the work inside, so that workers stop and finished parts are kept."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_DFL:
        yield
        return
    pressed, usual_hook = threading.Event(), sys.unraisablehook

    def interrupt(*_: object) -> None:
        pressed.set()
        raise KeyboardInterrupt

    def press_again(lost: Any) -> None:
        """Numba's compiler calls back into Python from C, where an exception goes nowhere."""
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
        elif not pressed.is_set():
            usual_hook(lost)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = press_again
    try:
        yield
    except BaseException:
        # Native code turns the interrupt into errors of its own, such as SystemError.
        if not pressed.is_set():
            raise
        complain("Stopped." + " The same command resumes." * resumes)
        raise StoppedError from None
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def explain(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        target = error.filename or "the output"
        return f"Cannot write {target}: {error.strerror}. Free some space, and run this again."
    return str(error)


def complain(message: str) -> None:
    with suppress(OSError):  # stderr may be on the full disk too
        print(message, file=sys.stderr)
