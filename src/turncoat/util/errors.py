"""Errors that are the user's to fix. The command prints them and exits with status 2."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydantic import ValidationError

Entry = TypeVar("Entry")


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class UnsupportedError(InputError):
    """An attack needs something that this team or environment cannot give."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a mistyped name, with the nearest known one."""
    choices = list(known)
    spellings = {choice.lower(): choice for choice in reversed(choices)}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def look_up(kind: str, name: str, table: Mapping[str, Entry]) -> Entry:
    """Find a name in a table, whatever its letter case and surrounding spaces."""
    for key, entry in table.items():
        if key.casefold() == name.strip().casefold():
            return entry
    raise unknown_name(kind, name, table)


def one_of(kind: str, name: str, known: Iterable[str]) -> str:
    """The known spelling of a name."""
    return look_up(kind, name, {spelling: spelling for spelling in known})


def describe_invalid(error: ValidationError) -> str:
    """Put Pydantic's findings on one line."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'content'}: "
        + problem["msg"].removeprefix("Value error, ")
        for problem in error.errors()[:5]
    )


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a number outside `low..high`, or NaN."""
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, not {value:,}.")


def as_input_error(error: BaseException) -> InputError | None:
    """The error as the user's to fix, if it is. PyTorch reports full memory in a RuntimeError."""
    signs = ("can't allocate memory", "out of memory")
    if isinstance(error, InputError):
        return error
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in signs):
        return InputError("Out of memory. Use fewer `workers`, or ask for less.")
    return None
