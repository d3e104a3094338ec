"""What a study file may say about one team, attack or monitor, and how its tables are read."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from turncoat.attacks.options import AttackFlags
from turncoat.core.options import (
    DEFAULT_SCORE,
    GoalOptions,
    LearningOptions,
    MonitorOptions,
    RangeText,
    ThreatOptions,
)
from turncoat.util.errors import InputError, look_up
from turncoat.util.options import Options

MAX_RUNS = 100_000
AGENT_KEYS = ("victims", "watch")
KEYS_OF_OPTIONS = {"monitor": "monitors", "algo": "train"}


class Entry(Options):
    """A table of a study file, with one value for each key."""

    @classmethod
    def one(cls, table: Mapping[str, Any]) -> Self:
        tidy = {key: item.strip() if isinstance(item, str) else item for key, item in table.items()}
        return cls(**tidy)

    @classmethod
    def all_in(cls, item: object, shorthand: str) -> list[Self]:
        """One entry for each combination of a table's lists. Bare text is its `shorthand` key."""
        table = known_keys(item if isinstance(item, dict) else {shorthand: item}, cls.model_fields)
        axes = [alternatives(key, value) for key, value in table.items()]
        require_affordable(math.prod(map(len, axes)))
        return [cls.one(dict(zip(table, row, strict=True))) for row in itertools.product(*axes)]

    def spelled(self, *left_out: str) -> str:
        """Whatever differs from the default, as `key=value`."""
        changes = self.model_dump(exclude_defaults=True, exclude=set(left_out))
        return " ".join(f"{key}={_spell(value)}" for key, value in changes.items())


class TeamEntry(GoalOptions, LearningOptions, Entry):
    name: str | None = None
    env: str | None = None
    opponent: str | None = None
    layout: str | None = None
    train: str | None = None  # the algorithm, with the keys of `train`
    seed: int | None = None  # None: a team for each seed of the study


class AttackEntry(AttackFlags, ThreatOptions, Entry):
    name: str
    guide: None = None  # a study takes no stored attackers
    # Fit under another threat than the one measured, so that several settings share an attacker.
    fit_budget: int | None = None
    fit_start: RangeText = None


class MonitorEntry(MonitorOptions, Entry):
    score: str = DEFAULT_SCORE
    respond: str | None = None
    seed: int | None = None  # None: a monitor for each seed of the study


def known_keys(table: Mapping[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """The table with each key in its own spelling, whatever its letter case or hyphens."""
    names, found = {name: name for name in known}, {}
    for typed, value in table.items():
        key = look_up("key", typed if "-" not in typed else _unhyphenated(typed, names), names)
        if key in found:
            raise InputError(f"The key {key!r} is given twice. Keep one.")
        found[key] = value
    return found


def _unhyphenated(typed: str, names: Mapping[str, str]) -> str:
    plain = typed.replace("-", "_")
    return plain if plain.strip().lower() in names else typed


def alternatives(key: str, value: object) -> list[Any]:
    """A list is so many settings to try, and anything else is one."""
    values = value if isinstance(value, list) else [value]
    if not values:
        raise InputError(f"{key} is an empty list. Give a value, or leave the key out.")
    if key == "access" and len(values) > 1 and not any("," in str(item) for item in values):
        words = ",".join(map(str, values))
        raise InputError(f'access = {values} is ambiguous. Write "{words}" to grant all of them.')
    if key not in AGENT_KEYS:
        return values
    if len(values) > 1 and all(isinstance(item, int) for item in values):
        raise InputError(
            f'{key} = {values} is ambiguous. Write "{",".join(map(str, values))}" for these agents '
            f"together, or {[str(item) for item in values]} for one at a time."
        )
    return [",".join(map(str, item)) if isinstance(item, list) else item for item in values]


def require_affordable(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"This makes {runs:,} runs or more, and a study may have {MAX_RUNS:,}. Shorten its "
            "lists, or split it."
        )


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say where a mistake is, and name an option by its key."""

    def key(option: re.Match[str]) -> str:
        return f"`{KEYS_OF_OPTIONS.get(option[1], option[1])}`"

    try:
        yield
    except InputError as error:
        message = re.sub(r"`([a-z_]+)`", key, str(error))
        raise InputError(f"{where}: {message}") from None


def _spell(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(sorted(f"{key.lower()}:{_spell(item)}" for key, item in value.items()))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).lower()
