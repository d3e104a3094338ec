"""Reads a study file into grids. Names are checked later, against the teams themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from turncoat.analysis.evaluation import DEFAULT_EPISODES
from turncoat.core.options import MAX_EPISODES, MAX_WINDOW
from turncoat.studies.entries import (
    MAX_RUNS,
    AttackEntry,
    Entry,
    MonitorEntry,
    TeamEntry,
    alternatives,
    known_keys,
    located,
    require_affordable,
)
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, require_range
from turncoat.util.toml_files import read_toml

FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**20
FEWEST_TO_TRIM = 3
NOTHING = ("none", "clean")
AXES = ("envs", "teams", "attacks", "victims", "starts", "monitors", "seeds", "windows")
ABOUT = ("title", "format_version")
OVERRIDES = ("seeds", "episodes", "drop_extremes")

Kind = TypeVar("Kind", bound=Entry)


class About(Entry):
    title: str | None = None
    format_version: int = FORMAT_VERSION


class Protocol(Entry):
    name: str = ""
    episodes: int = DEFAULT_EPISODES
    drop_extremes: bool = False
    curves: bool = True


GRID_KEYS = (*AXES, *Protocol.model_fields)


@dataclass(frozen=True, kw_only=True)
class Grid:
    where: str  # for messages
    folder: Path  # that its paths are relative to
    protocol: Protocol
    teams: list[TeamEntry]
    attacks: list[AttackEntry]
    monitors: list[MonitorEntry | None]
    seeds: list[int]
    windows: tuple[int, ...]

    @property
    def runs(self) -> int:
        return len(self.teams) * (1 + len(self.attacks)) * len(self.monitors) * len(self.seeds)


def read_study(path: Path) -> tuple[str, list[Grid]]:
    """The title and the grids."""
    table = read_toml(path, "study", MAX_FILE_BYTES)
    with located(str(path)):
        table = known_keys(table, (*ABOUT, "include", "grid", *GRID_KEYS))
        title = _about(table).title or path.stem
        included = _included(table, path) if "include" in table else None
    if included is None:
        grids = _grids(table, path, {})
    else:
        overrides = {key: table[key] for key in OVERRIDES if key in table}
        grids = [grid for file in included for grid in _included_grids(file, overrides)]
    with located(str(path)):
        require_affordable(sum(grid.runs for grid in grids))
    return title, grids


def _about(table: Mapping[str, Any]) -> About:
    about = About.one({key: table[key] for key in ABOUT if key in table})
    if about.format_version > FORMAT_VERSION:
        raise InputError(f"Format version {about.format_version} needs a newer turncoat.")
    return about


def _included(table: Mapping[str, Any], path: Path) -> list[Path]:
    if others := [key for key in table if key not in (*ABOUT, "include", *OVERRIDES)]:
        raise InputError(f"Beside `include`, set only {', '.join(OVERRIDES)}: move {others[0]!r}.")
    return [
        path.parent / user_path(str(name)) for name in alternatives("include", table["include"])
    ]


def _included_grids(path: Path, overrides: Mapping[str, Any]) -> list[Grid]:
    table = read_toml(path, "study", MAX_FILE_BYTES)
    with located(f"{path} (included)"):
        table = known_keys(table, (*ABOUT, "grid", *GRID_KEYS))
        _about(table)
    return _grids(table, path, overrides)


def _grids(table: Mapping[str, Any], path: Path, overrides: Mapping[str, Any]) -> list[Grid]:
    """Keys at the top of a file are the defaults of each of its grids."""
    defaults = {key: table[key] for key in GRID_KEYS if key in table}
    with located(str(path)):
        parts = alternatives("grid", table.get("grid", {}))
    grids: list[Grid] = []
    for number, part in enumerate(parts, 1):
        where = f"{path}, grid {number}" if "grid" in table else str(path)
        with located(where):
            if not isinstance(part, dict):
                raise InputError("Start each grid with the line [[grid]].")
            keys = defaults | known_keys(part, GRID_KEYS) | dict(overrides)
            grids.append(_grid(keys, where, path.absolute().parent))
            require_affordable(sum(grid.runs for grid in grids))
    return grids


def _grid(keys: Mapping[str, Any], where: str, folder: Path) -> Grid:
    protocol = Protocol.one({key: keys[key] for key in Protocol.model_fields if key in keys})
    require_range("episodes", protocol.episodes, 1, MAX_EPISODES)
    if "teams" not in keys:
        raise InputError('Name the teams to study, as in teams = ["zoo:3m-qmix"].')
    teams = _crossed(_entries(TeamEntry, "teams", "name", keys), "env", "envs", keys)
    attacks = _entries(AttackEntry, "attacks", "name", keys)
    attacks = _crossed(_crossed(attacks, "victims", "victims", keys), "start", "starts", keys)
    monitors: list[MonitorEntry | None] = [*_entries(MonitorEntry, "monitors", "score", keys)]
    if any(map(_is_nothing, alternatives("monitors", keys.get("monitors", "none")))):
        monitors.insert(0, None)
    seeds = _seeds(keys.get("seeds", 1))
    if protocol.drop_extremes and len(seeds) < FEWEST_TO_TRIM:
        raise InputError(
            f"drop_extremes leaves nothing of {len(seeds)} seeds. Give {FEWEST_TO_TRIM} or more, "
            "or set it to false."
        )
    windows = _whole_numbers("windows", keys["windows"], 1, MAX_WINDOW) if "windows" in keys else []
    if windows and not (any(monitors) and protocol.curves):
        raise InputError("`windows` needs `monitors`, and `curves` left on.")
    return Grid(
        where=where,
        folder=folder,
        protocol=protocol,
        teams=teams,
        attacks=attacks,
        monitors=monitors,
        seeds=seeds,
        windows=tuple(sorted(windows)),
    )


def _entries(kind: type[Kind], key: str, shorthand: str, keys: Mapping[str, Any]) -> list[Kind]:
    entries: list[Kind] = []
    for number, item in enumerate(alternatives(key, keys.get(key, "none")), 1):
        if key == "teams" or not _is_nothing(item):
            with located(f"{key} #{number}"):
                entries += kind.all_in(item, shorthand)
                require_affordable(len(entries))
    return entries


def _is_nothing(item: object) -> bool:
    if isinstance(item, dict) and [key.lower() for key in item] == ["name"]:
        [item] = item.values()
    return isinstance(item, str) and item.strip().lower() in NOTHING


def _crossed(entries: list[Kind], field: str, axis: str, keys: Mapping[str, Any]) -> list[Kind]:
    """Each value of a grid's axis, for every entry that has none of its own."""
    if axis not in keys:
        return entries
    values = alternatives(axis, keys[axis])
    require_affordable(len(entries) * len(values))
    return [
        entry.one(entry.model_dump(exclude_defaults=True) | {field: value})
        for entry in entries
        for value in (values if getattr(entry, field) is None else [getattr(entry, field)])
    ]


def _seeds(value: object) -> list[int]:
    if isinstance(value, list):
        return _whole_numbers("seeds", value, 0, 2**63 - 1)
    [count] = _whole_numbers("seeds (a count, or a list such as [0, 1])", value, 1, MAX_RUNS)
    return list(range(count))


def _whole_numbers(key: str, value: object, low: int, high: int) -> list[int]:
    numbers = alternatives(key, value)
    for number in numbers:
        if type(number) is not int:
            raise InputError(f"{key} takes whole numbers, not {number!r:.60}.")
        require_range(key, number, low, high)
    if len(set(numbers)) < len(numbers):
        raise InputError(f"{key} lists a number twice. Keep one.")
    return numbers
