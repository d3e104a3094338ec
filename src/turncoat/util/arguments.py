"""Names, paths and text that users pass in."""

import os
from pathlib import Path

from turncoat.util.errors import InputError


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def user_path(text: str | Path) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a folder named like `~old`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def require_text(value: object) -> None:
    """Python holds a file name's undecodable bytes as surrogates, which no result could store."""
    if isinstance(value, str | Path) and any(
        letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in str(value)
    ):
        raise InputError(f"{str(value)!r} is not valid UTF-8 text. Use another name.")


def printable(text: str) -> str:
    """Spell out control characters, so that they reach no terminal, page or file."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
