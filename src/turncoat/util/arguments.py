"""Checks on what users pass in, before any work starts."""

import functools
import os
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from turncoat.util.errors import InputError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def user_path(text: str | Path) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a folder named like `~old`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def plain_argument(name: str, value: Any, annotation: Any) -> Any:
    """Numbers become Python's own, so `1e6` and NumPy's integers serve as counts."""
    if annotation in (int, int | None, float, float | None):
        if value is None and annotation not in (int, float):
            return None
        return _number(name, value, whole=annotation in (int, int | None))
    # Python holds a file name's undecodable bytes as surrogates, which no result could store.
    if isinstance(value, str | Path) and any(
        letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in str(value)
    ):
        raise InputError(f"{str(value)!r} is not valid UTF-8 text. Use another name.")
    return value


def checks_arguments(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Passes each argument through `plain_argument`, with the function's own annotation."""

    @functools.wraps(function)
    def checked(*positional: Any, **named: Any) -> Result:
        for value in positional:
            plain_argument("", value, None)
        annotations = function.__annotations__
        for name, value in named.items():
            named[name] = plain_argument(name, value, annotations.get(name))
        return function(*positional, **named)

    return checked


def _number(name: str, value: Any, whole: bool) -> int | float:
    if isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) or (whole and float(value).is_integer()):
            return int(value)  # type: ignore[call-overload]
        if not whole:
            return float(value)
    raise InputError(f"{flag(name)} must be a {'whole ' * whole}number, not {value!r}.")
