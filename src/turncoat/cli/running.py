"""Calls a workflow, prints its result, and turns bad input into exit status 2."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import typer

import turncoat

MISSED, BAD_INPUT = 1, 2


def run(name: str, options: Mapping[str, Any]) -> Any:
    from rich.console import Console

    from turncoat.core.errors import InputError
    from turncoat.report import terminal

    # An option that was not given is left to the function's own default.
    arguments = {option: value for option, value in options.items() if value is not None}
    as_json = arguments.pop("as_json")
    try:
        if "settings" in arguments:
            arguments["settings"] = _parse_settings(arguments["settings"])
        # Whatever a user's environment or policy prints must not mix with the result.
        with contextlib.redirect_stdout(sys.stderr):
            result = getattr(turncoat, name)(**arguments)
    except (InputError, OSError) as error:
        raise _refusal(str(error)) from None
    except MemoryError:
        raise _refusal("Out of memory. Ask for fewer episodes or workers.") from None
    if as_json:
        typer.echo(result.model_dump_json())
    elif name == "audit":
        Console().print(terminal.audit_summary(result))
    else:
        Console().print(terminal.record_summary(result))
    return result


def _refusal(message: str) -> typer.Exit:
    typer.echo(f"Error: {message}", err=True)
    return typer.Exit(BAD_INPUT)


def _parse_settings(pairs: list[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise _refusal(f"--set takes NAME=VALUE, such as lr=0.001, not {malformed[0]!r}.")
    return {name.strip(): value.strip() for name, value in (pair.split("=", 1) for pair in pairs)}
