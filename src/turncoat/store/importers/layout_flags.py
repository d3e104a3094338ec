"""The words of `--layout`, which settle what a checkpoint's shapes leave open."""

import re
from typing import Literal, TypedDict, cast

from turncoat.nets.harl import ACTIVATIONS
from turncoat.util.errors import InputError, look_up


class LayoutFlags(TypedDict, total=False):
    """What is known of how a network was fed and how it acted. A missing key is still open."""

    last_action: bool
    agent_id: bool
    output: Literal["q", "logits"]
    samples: bool
    activation: str


WORDS: dict[str, tuple[str, object]] = {
    "last-action": ("last_action", True),
    "no-last-action": ("last_action", False),
    "id": ("agent_id", True),
    "no-id": ("agent_id", False),
    "q": ("output", "q"),
    "logits": ("output", "logits"),
    "sample": ("samples", True),
    "greedy": ("samples", False),
} | {name: ("activation", name) for name in ACTIVATIONS}


def parse_layout(text: str | None) -> LayoutFlags:
    stated: dict[str, object] = {}
    for word in re.findall(r"[^\s,;]+", text or ""):
        key, value = look_up("`layout` word", word.replace("_", "-"), WORDS)
        if stated.setdefault(key, value) != value:
            raise InputError(f"`layout={text}` contradicts itself at {word!r}. Keep one word.")
    return cast(LayoutFlags, stated)


def spell(reading: LayoutFlags) -> str:
    """The words that state `reading`."""
    return ",".join(word for word, meaning in WORDS.items() if meaning in reading.items())


def agrees(reading: LayoutFlags, known: LayoutFlags) -> bool:
    return all(known.get(key, value) == value for key, value in reading.items())
