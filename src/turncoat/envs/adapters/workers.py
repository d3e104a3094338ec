"""Where a shard lives. Sending and receiving are apart so that worker processes overlap."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from typing import Any

from turncoat.envs.adapters.guard import WAIT_PARTS, HangError
from turncoat.envs.adapters.layout import Layout
from turncoat.envs.adapters.recipe import Recipe
from turncoat.envs.adapters.shard import Shard
from turncoat.util.errors import InputError

STARTUP_SECONDS = 120  # for a new process to import everything
CLOSING_SECONDS = 5
# A worker reports progress at most twice per timeout, so a healthy one is never silent this long.
SILENT_TIMEOUTS = 2


class LocalWorker:
    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        self._shard = Shard(recipe, layout)

    def send(self, method: str, *arguments: Any) -> None:
        self._answer = getattr(self._shard, method)(*arguments)

    def receive(self) -> Any:
        return self._answer

    def close(self) -> None:
        self._shard.close()


class ProcessWorker:
    """Unlike the calling process, it can be given up on when native code hangs or crashes."""

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        # loky starts a clean process without running the user's script again.
        from joblib.externals.loky.backend import get_context

        from turncoat.util.interrupts import ctrl_c_held_back

        context = get_context("loky")
        self._recipe = recipe
        self._patience: float = STARTUP_SECONDS
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, recipe, layout), daemon=True)
        with ctrl_c_held_back():
            self._process.start()
        far_end.close()

    def send(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # `receive` reports a dead worker
            self._pipe.send((method, arguments))

    def receive(self) -> Any:
        name, timeout = self._recipe.name, self._recipe.settings.timeout
        try:
            while any(self._pipe.poll(self._patience / WAIT_PARTS) for _ in range(WAIT_PARTS)):
                kind, content = self._pipe.recv()
                self._patience = SILENT_TIMEOUTS * timeout
                if kind == "error":
                    raise content
                if kind == "answer":
                    return content
        except (EOFError, OSError):
            self._process.join(CLOSING_SECONDS)
            raise InputError(
                f"{name} crashed its process, with exit status {self._process.exitcode}. Fix the "
                "env or, if memory ran out, use fewer `workers`."
            ) from None
        self._kill()
        raise HangError.of(name, timeout, "in a worker")

    def close(self) -> None:
        self._pipe.close()  # which ends the worker's loop
        self._process.join(CLOSING_SECONDS)
        self._kill()

    def _kill(self) -> None:
        if self._process.is_alive():
            # Not `terminate`: pygame, for one, catches that signal.
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.join()


def _serve(pipe: Any, recipe: Recipe, layout: Layout) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C, and closes us
    os.dup2(2, 1)  # what the env prints, even from native code, must not mix with `--json`
    last_report = -float("inf")

    def report_progress() -> None:
        nonlocal last_report
        if time.monotonic() - last_report > recipe.settings.timeout / 2:
            with suppress(OSError):  # the pipe closes before the envs do
                pipe.send(("progress", None))
            last_report = time.monotonic()

    with suppress(EOFError, OSError), ExitStack() as cleanup:
        try:
            shard = cleanup.enter_context(closing(Shard(recipe, layout, report_progress)))
            while True:
                method, arguments = pipe.recv()
                pipe.send(("answer", getattr(shard, method)(*arguments)))
        except ValueError as error:
            pipe.send(("error", error))
