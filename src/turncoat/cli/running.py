"""Calls a command's function, prints its result, and gives each way of failing its exit status."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import typer
from rich.console import Console

import turncoat
from turncoat.cli.flags import arguments_for, as_flags
from turncoat.cli.stopping import (
    BAD_INPUT,
    INTERRUPTED,
    StoppedError,
    complain,
    crashed,
    explain,
    stoppable,
)
from turncoat.util.errors import as_input_error
from turncoat.util.importing import lasting_imports
from turncoat.util.progress import spelling


def run(
    name: str, options: Mapping[str, Any], conclude: Callable[[Any, Mapping[str, Any]], int]
) -> int:
    """The exit status. Only `conclude` may make that 1, which Python and Click use for crashes."""
    spelled = spelling.set(as_flags)
    try:
        result = _call(name, options)
        _show(result, options["json"])
        return conclude(result, options)
    except StoppedError:
        return INTERRUPTED
    except OSError as error:
        problem = explain(error)
    except (Exception, SystemExit) as error:
        if not (known := as_input_error(error)):
            return crashed()
        problem = as_flags(str(known))
    finally:
        spelling.reset(spelled)
    complain(f"Error: {problem}")
    return BAD_INPUT


def _call(name: str, options: Mapping[str, Any]) -> Any:
    with lasting_imports():
        function = getattr(turncoat, name)
    # Whatever a user's environment or policy prints must not mix with the result.
    with stoppable(resumes="out" in options), contextlib.redirect_stdout(sys.stderr):
        return function(**arguments_for(name, options))


def _show(result: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(result.model_dump_json())
        return
    from turncoat.report.terminal import record_summary

    Console().print(record_summary(result))
