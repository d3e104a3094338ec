"""Options inside an environment's name: `head?key=value&key=value`."""

import json
from collections.abc import Mapping
from typing import Any

from turncoat.util.errors import InputError

MAX_TIME_LIMIT = 100_000

# Left as text, a Python-style `False` would count as true.
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def split_options(text: str) -> tuple[str, dict[str, Any]]:
    """Part a name from its options. A value is JSON if it parses, else text, and never code."""
    head, _, tail = text.partition("?")
    options: dict[str, Any] = {}
    for pair in filter(str.strip, tail.split("&")):
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value or "?" in pair:
            raise InputError(f"Cannot read the option {pair!r}. Write name?key=value&key=value.")
        if key in options:
            raise given_twice(key)
        options[key] = _parse_value(value)
    return head.strip(), options


def respelled(options: Mapping[str, Any], spellings: Mapping[str, str]) -> dict[str, Any]:
    """With our name for each option that another package's spelling, or capitals, stand for."""
    ours = {name.casefold(): own for theirs, own in spellings.items() for name in (theirs, own)}
    renamed: dict[str, Any] = {}
    for key, value in options.items():
        if (name := ours.get(key.casefold(), key)) in renamed:
            raise given_twice(name)
        renamed[name] = value
    return renamed


def with_options(head: str, options: Mapping[str, Any]) -> str:
    """The name that `split_options` parts into these."""
    tail = "&".join(f"{key}={json.dumps(value)}" for key, value in options.items())
    return f"{head}?{tail}" if tail else head


def given_twice(key: str) -> InputError:
    return InputError(f"The option {key!r} is given twice. Keep one.")


def _parse_value(text: str) -> Any:
    if text.casefold() in _WORDS:
        return _WORDS[text.casefold()]
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
