"""What a study file may say about one team, attack or monitor, and how its tables are read."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import ValidationError, ValidationInfo, field_validator

from turncoat.core.options import DEFAULT_SCORE
from turncoat.util.arguments import require_text
from turncoat.util.errors import InputError, look_up
from turncoat.util.records import Record

MAX_RUNS = 100_000
AGENT_KEYS = ("victims", "watch")
KEYS_OF_FLAGS = {"monitor": "monitors", "algo": "train"}


class Entry(Record):
    """A table of a study file, with one value for each key."""

    @field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic would read `true` as 1, and pass text that no path can hold."""
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("true or false makes no sense here")
        require_text(value)
        return value.strip() if isinstance(value, str) else value

    @classmethod
    def one(cls, table: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            problem = error.errors()[0]
            key, message = problem["loc"][0], problem["msg"].removeprefix("Value error, ")
            shown = f"{key} = {table[str(key)]!r:.60}" if key in table else key
            raise InputError(f"{shown}: {message}.") from None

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


class TeamEntry(Entry):
    name: str | None = None
    env: str | None = None
    opponent: str | None = None
    layout: str | None = None
    train: str | None = None  # the algorithm; the keys below go with it
    steps: int | None = None
    until_win_rate: float | None = None
    until_return: float | None = None
    settings: dict[str, Any] | None = None
    seed: int | None = None  # None: a team for each seed of the study


class AttackEntry(Entry):
    name: str
    victims: str | int | None = None
    start: str | int | None = None
    budget: int | None = None
    norm: str | None = None
    epsilon: float | None = None
    access: str | None = None
    last_action: str | None = None
    probability: float | None = None
    threshold: float | None = None
    hits: float | None = None
    penalty: float | None = None
    detection_rate: float | None = None
    steps: int | None = None
    rollouts: int | None = None
    # Fit under another threat than the one measured, so that several settings share an attacker.
    fit_budget: int | None = None
    fit_start: str | int | None = None


class MonitorEntry(Entry):
    score: str = DEFAULT_SCORE
    watch: str | int | None = None
    window: int | None = None
    false_alarm_rate: float = 0.05
    pooled: bool = False
    in_sight_only: bool = False
    episodes: int | None = None
    calibration_episodes: int | None = None
    updates: int | None = None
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
    """Say where a mistake is, and name a key where the message names a command's option."""

    def key(option: re.Match[str]) -> str:
        return f"`{KEYS_OF_FLAGS.get(option[1], option[1].replace('-', '_'))}`"

    try:
        yield
    except InputError as error:
        message = re.sub(r"`([a-z_]+)`", key, str(error))
        raise InputError(f"{where}: {message}") from None


def _spell(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(sorted(f"{key.lower()}:{_spell(item)}" for key, item in value.items()))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).lower()
