"""A study's `report.html`: a section for each team of each grid."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from turncoat.analysis.numbers import counted
from turncoat.analysis.study_results import (
    CLEAN,
    DETECTION_FIELDS,
    OUTCOME_FIELDS,
    Series,
    Setting,
    StudyResults,
)
from turncoat.report.drawing import Chart
from turncoat.report.markup import render_page
from turncoat.report.study_charts import charts
from turncoat.report.tables import Cell, Table
from turncoat.report.wording import Estimate, is_rate, label, mean_over_seeds

MOST_CHARTS = 100
MOST_SEEDS_LISTED = 5


class StudySection(NamedTuple):
    setting: Setting  # any of its own
    tables: list[Table]
    charts: list[Chart]
    doubted: list[Series]


def study_page(results: StudyResults) -> str:
    sections, room = [], MOST_CHARTS
    for group in _grouped(results.series, lambda setting: setting.section):
        drawn = list(islice(_charts(group), room))
        room -= len(drawn)
        doubted = [series for series in group if series.caveats]
        sections.append(StudySection(group[0].setting, list(_tables(group)), drawn, doubted))
    most_charts = None if room else MOST_CHARTS
    return render_page(
        "study.html", ["exports.js"], results=results, sections=sections, most_charts=most_charts
    )


def _grouped(series: Iterable[Series], key: Callable[[Setting], Hashable]) -> list[list[Series]]:
    groups: dict[Hashable, list[Series]] = {}
    for one in series:
        groups.setdefault(key(one.setting), []).append(one)
    return list(groups.values())


def _tables(group: Sequence[Series]) -> Iterator[Table]:
    env, note = group[0].setting.env, _protocol(group[0].setting)
    measure = next((series.measure for series in group if series.runs), "return_mean")
    monitors = {series.setting.monitor for series in group}
    alike: dict[str, Cell] = {}
    if len(monitors) == 1 and (monitor := monitors.pop()):  # said once, to keep the tables narrow
        alike, note = {"Monitor": None}, f"{note} Monitor: {monitor}."
    rows = [_row(series, OUTCOME_FIELDS, measure) | alike for series in group]
    yield Table.of("results", "Results", rows, env, note)
    if watched := [series for series in group if series.setting.monitor]:
        rows = [_row(series, DETECTION_FIELDS, "auc") | alike for series in watched]
        note += " Without an attack, every alarm is false."
        yield Table.of("detection", "Detection", rows, env, note)


def _protocol(setting: Setting) -> str:
    episodes, seeds = counted(setting.episodes, "episode"), len(setting.seeds)
    if seeds == 1:
        return f"One seed, of {episodes}. Brackets hold 95% intervals over episodes."
    if setting.drop_extremes and seeds == 3:
        return f"The middle one of 3 seeds, of {episodes}. Brackets hold 95% intervals."
    if not setting.drop_extremes:
        return f"Means over {seeds} seeds, of {episodes} each."
    return (
        f"Means over {seeds - 2} of {seeds} seeds, of {episodes} each: the team's best and worst "
        "run are dropped."
    )


def _row(series: Series, fields: Sequence[str], spread_of: str) -> dict[str, Cell]:
    setting = series.setting
    names: dict[str, Cell] = {
        "Attack": setting.attack_label,
        "Victims": setting.victims or None,
        "Start": setting.start or None,
        "Monitor": setting.monitor or None,
    }
    unfinished = f"{len(series.runs)} of {len(setting.seeds)} seeds, none dropped"
    return (
        names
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


def _charts(group: Sequence[Series]) -> Iterator[Chart]:
    finished = [series for series in group if series.runs]
    clean = next((series for series in finished if series.setting.attack == CLEAN), None)
    attacked = [series for series in finished if series.setting.attack != CLEAN]
    for alike in _grouped(attacked, lambda one: (one.victims, one.start, one.monitor)):
        setting = alike[0].setting
        monitor = f", monitor {setting.monitor}" if setting.monitor else ""
        about = f"Victims {setting.victims}, start {setting.start}{monitor}."
        yield from (replace(chart, note=f"{about} {chart.note}") for chart in charts(alike, clean))
