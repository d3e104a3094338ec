"""Calls a workflow, prints its result, and turns bad input into exit status 2."""

import contextlib
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import typer

import turncoat
from turncoat.cli.flags import as_flags
from turncoat.cli.stopping import BAD_INPUT, complain, explain, stoppable
from turncoat.util.importing import lasting_imports
from turncoat.util.progress import spelling

MISSED = 1


def run(name: str, options: Mapping[str, Any]) -> Any:
    with lasting_imports():
        from rich.console import Console

        from turncoat.report import terminal
        from turncoat.util.errors import InputError

        function = getattr(turncoat, name)

    # An option that was not given is left to the function's own default.
    arguments = {option: value for option, value in options.items() if value is not None}
    as_json = arguments.pop("as_json")
    spell = partial(as_flags, options=frozenset(options) | {"env", "attack", "monitor"})
    spelling.set(spell)
    try:
        if "settings" in arguments:
            arguments["settings"] = _parse_settings(arguments["settings"])
        # Whatever a user's environment or policy prints must not mix with the result.
        with stoppable(resumes="out" in arguments), contextlib.redirect_stdout(sys.stderr):
            result = function(**arguments)
    except InputError as error:
        raise _refusal(spell(str(error))) from None
    except OSError as error:
        raise _refusal(explain(error)) from None
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        raise _refusal(
            "Out of memory. Ask for fewer episodes or workers, or smaller settings."
        ) from None
    if as_json:
        typer.echo(result.model_dump_json())
    else:
        Console().print(terminal.record_summary(result))
    return result


def _is_out_of_memory(error: Exception) -> bool:
    """PyTorch says so in a RuntimeError."""
    signs = ("can't allocate memory", "out of memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def _refusal(message: str) -> typer.Exit:
    complain(f"Error: {message}")
    return typer.Exit(BAD_INPUT)


def _parse_settings(pairs: list[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise _refusal(f"--set takes NAME=VALUE, such as lr=0.001, not {malformed[0]!r}.")
    return {name.strip(): value.strip() for name, value in (pair.split("=", 1) for pair in pairs)}
