"""Reads a threat from the options that users type."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import ALL_ACCESS, Access
from turncoat.rollout import play_batches
from turncoat.store.subject import Subject
from turncoat.util.errors import InputError, look_up

VictimsLike: TypeAlias = str | int | Sequence[int]
StartLike: TypeAlias = str | int | tuple[int, int]
LENGTH_EPISODES = 200


def parse_victims(victims: VictimsLike) -> tuple[int, ...] | None:
    """Agent numbers, or None for any agent."""
    if not isinstance(victims, str):
        victims = ",".join(map(str, victims)) if isinstance(victims, Sequence) else str(victims)
    text = victims.strip().lower()
    if text in ("any", "all"):
        return None
    if not re.fullmatch(r"-?[0-9]{1,9}([\s,]+-?[0-9]{1,9})*,?", text):
        raise InputError(
            f"`victims` takes agent numbers such as 0 or 0,6, or 'any', or 'best:2' for the two "
            f"that do the most damage, not {victims!r}."
        )
    return tuple(sorted({int(number) for number in re.findall(r"-?[0-9]+", text)}))


def parse_start(start: StartLike, subject: Subject, seed: int) -> tuple[int, int]:
    """The inclusive range of steps from which each episode draws its attack's start."""
    text = ("-".join(map(str, start)) if isinstance(start, tuple) else str(start)).strip().lower()
    if text == "random":
        seeds = episode_seeds(seed, "episode length", LENGTH_EPISODES)
        steps = sum(batch.lengths.sum() for batch in play_batches(subject.env, subject.team, seeds))
        return 0, max(round(steps / LENGTH_EPISODES / 2) - 1, 0)
    match = re.fullmatch(r"([0-9]{1,9})(?:\s*[-–]\s*([0-9]{1,9}))?", text)
    if not match:
        raise InputError(f"`start` takes a step, a range such as 0-9, or 'random', not {start!r}.")
    first, last = int(match[1]), int(match[2] or match[1])
    if max(first, last) >= subject.spec.max_steps:
        raise InputError(
            f"`start={text}` is too late: the steps of {subject.spec.name} run from 0 to "
            f"{subject.spec.max_steps - 1}."
        )
    return first, last


def parse_access(access: str | Sequence[str] | None) -> tuple[Access, ...]:
    """The kinds of access granted. An attacker always sees its victims' observations."""
    if access is None:
        return ALL_ACCESS
    words = access.replace(",", " ").split() if isinstance(access, str) else access
    granted = {look_up("access", word, {name: name for name in ALL_ACCESS}) for word in words}
    return tuple(name for name in ALL_ACCESS if name in granted or name == "observation")
