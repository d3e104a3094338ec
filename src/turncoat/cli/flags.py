"""Spells the options that a message names as the command's flags."""

import re

from turncoat.util.arguments import flag

_OPTION = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")


def as_flags(message: str, options: frozenset[str]) -> str:
    def spell(match: re.Match[str]) -> str:
        name, value = match.groups()
        return f"{flag(name)} {value or ''}".strip() if name in options else match[0]

    return _OPTION.sub(spell, message)
