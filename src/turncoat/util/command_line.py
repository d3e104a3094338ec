"""The command that reproduces a result."""

import shlex
from collections.abc import Mapping

from turncoat.util.arguments import flag


def command_line(command: str, argument: object, options: Mapping[str, object]) -> str:
    """Quoted for a POSIX shell. Options that are None are left out, and a list repeats its own."""
    words = ["turncoat", command, f"./{argument}" if str(argument).startswith("-") else argument]
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            words += [] if item is None else [flag(name), item]
    return shlex.join(map(str, words))
