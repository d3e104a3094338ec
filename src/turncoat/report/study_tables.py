"""A study's tables, for its page and for the terminal."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from turncoat.analysis.numbers import counted
from turncoat.analysis.study_results import (
    CLEAN,
    DETECTION_FIELDS,
    OUTCOME_FIELDS,
    Series,
    Setting,
)
from turncoat.report.tables import Cell, Table
from turncoat.report.wording import Estimate, Origin, is_rate, label, mean_over_seeds

MOST_SEEDS_LISTED = 5
NAMING = ("Attack", "Victims", "From step", "Monitor")


def grouped(series: Iterable[Series], key: Callable[[Setting], Hashable]) -> list[list[Series]]:
    groups: dict[Hashable, list[Series]] = {}
    for one in series:
        groups.setdefault(key(one.setting), []).append(one)
    return list(groups.values())


def by_team(series: Iterable[Series]) -> list[list[Series]]:
    return grouped(series, lambda setting: setting.section)


def victims_text(setting: Setting) -> str:
    """A bare "0" would read as no victims."""
    if setting.victims == "any":
        return "any agent"
    if setting.victims.startswith("best:"):
        return f"the weakest {counted(int(setting.victims.removeprefix('best:')), 'agent')}"
    agents = setting.victims.split(",")
    if not agents[0].isdigit():  # a role
        return f"any {setting.victims}"
    return f"agent{'s' * (len(agents) > 1)} {', '.join(agents)}"


def attack_text(setting: Setting) -> str:
    if setting.attack == CLEAN:
        return "no attack"
    start = f" from step {setting.start}" if setting.start != "0" else ""
    return f"{setting.attack_label} on {victims_text(setting)}{start}"


def tables(group: Sequence[Series]) -> Iterator[Table]:
    """For the settings of one team in one grid."""
    measure = next((series.measure for series in group if series.runs), "return_mean")
    yield _table("results", group, OUTCOME_FIELDS, measure, "")
    if watched := [series for series in group if series.setting.monitor]:
        note = " Without an attack, every alarm is false."
        yield _table("detection", watched, DETECTION_FIELDS, "auc", note)


def _table(
    name: str, group: Sequence[Series], fields: Sequence[str], spread_of: str, remark: str
) -> Table:
    setting = group[0].setting
    note = _protocol(setting)
    alike: dict[str, Cell] = {}  # said once, to keep the table narrow
    if setting.monitor and all(one.setting.monitor == setting.monitor for one in group):
        alike["Monitor"], note = None, f"{note} Monitor: {setting.monitor}."
    if {one.setting.start for one in group} <= {"", "0"}:
        alike["From step"] = None
    rows = [_row(series, fields, spread_of) | alike for series in group]
    table = Table.of(name, name.capitalize(), rows, Origin.of(setting), note + remark)
    return replace(table, keys=sum(column in NAMING for column in table.columns))


def _protocol(setting: Setting) -> str:
    episodes, seeds = counted(setting.episodes, "episode"), len(setting.seeds)
    if seeds == 1:
        return f"One seed, of {episodes}."
    if setting.drop_extremes and seeds == 3:
        return f"The middle one of 3 seeds, of {episodes}."
    if not setting.drop_extremes:
        return f"Means over {seeds} seeds, of {episodes} each."
    return (
        f"Means over {seeds - 2} of {seeds} seeds, of {episodes} each: the team's best and worst "
        "run are dropped."
    )


def _row(series: Series, fields: Sequence[str], spread_of: str) -> dict[str, Cell]:
    setting = series.setting
    victims = setting.victims and victims_text(setting)
    names = setting.attack_label, victims, setting.start, setting.monitor
    row: dict[str, Cell] = {key: name or None for key, name in zip(NAMING, names, strict=True)}
    unfinished = f"{len(series.runs)} of {len(setting.seeds)} seeds, none dropped"
    return (
        row
        | {label(field): mean_over_seeds(series, field) for field in fields}
        | {f"{label(spread_of)} by seed": _spread(series, spread_of)}
        | {"Unfinished": None if series.is_complete else unfinished}
    )


def _spread(series: Series, field: str) -> str | None:
    values = series.values(field)
    if len(values) > MOST_SEEDS_LISTED:
        values = [min(values), max(values)]
    texts = [Estimate(value, None, is_rate(field)).text for value in values]
    if len(texts) < 2:
        return None
    if len(series.values(field)) > MOST_SEEDS_LISTED:
        return " to ".join(texts)
    seeds = (run.seed for run in series.kept if getattr(run.figures, field) is not None)
    return ", ".join(f"{seed}: {text}" for seed, text in zip(seeds, texts, strict=True))
