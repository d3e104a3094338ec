"""The flags of `layout`, which settle what a checkpoint's shapes leave open."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypedDict, cast

from turncoat.nets.layered import ACTIVATIONS
from turncoat.util.errors import InputError, look_up


class LayoutFlags(TypedDict, total=False):
    """What is known of how a network was fed and how it acted. A missing key is still open."""

    last_action: bool
    agent_id: bool
    output: Literal["q", "logits"]
    samples: bool
    activation: str
    zero_belief: bool
    squash: str
    repeats_first_frame: bool
    as_observed: bool


class OpenLayoutError(InputError):
    """A checkpoint can be read in several ways, and only its owner knows which is right."""


FLAGS: dict[str, tuple[str, object]] = {
    "last-action": ("last_action", True),
    "no-last-action": ("last_action", False),
    "id": ("agent_id", True),
    "no-id": ("agent_id", False),
    "q": ("output", "q"),
    "logits": ("output", "logits"),
    "sample": ("samples", True),
    "greedy": ("samples", False),
    "zero-belief": ("zero_belief", True),
    "zero-first-frames": ("repeats_first_frame", False),
    "repeat-first-frame": ("repeats_first_frame", True),
    "as-observed": ("as_observed", True),
    **{name: ("activation", name) for name in ACTIVATIONS},
    "no-squash": ("squash", "identity"),
    **{f"squash-{name}": ("squash", name) for name in ("sigmoid", "tanh", "softmax")},
}


def parse_layout(text: str | None) -> LayoutFlags:
    stated: dict[str, object] = {}
    for flag in re.findall(r"[^\s,;]+", text or ""):
        key, value = look_up("`layout` flag", flag.replace("_", "-"), FLAGS)
        if stated.setdefault(key, value) != value:
            raise InputError(f"`layout={text}` contradicts itself at {flag!r}. Keep one flag.")
    return cast(LayoutFlags, stated)


def spell(flags: LayoutFlags) -> str:
    return ",".join(flag for flag, meaning in FLAGS.items() if meaning in flags.items())


def agrees(flags: LayoutFlags, known: LayoutFlags) -> bool:
    return all(known.get(key, value) == value for key, value in flags.items())


def layout_question(
    file: Path, answers: Iterable[tuple[LayoutFlags, str]], remark: str = ""
) -> OpenLayoutError:
    """Lists every whole answer with its meaning, so that one more try is enough."""
    listed = "".join(
        f"\n  `layout={spell(flags)}`    {meaning}".rstrip() for flags, meaning in answers
    )
    return OpenLayoutError(
        f"{file} can be read in more than one way. Say how it was trained:{listed}{remark}"
    )
