"""A study's `report.html`: a section for each team of each grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from turncoat.analysis.study_results import CLEAN, Series, Setting, StudyResults
from turncoat.report.drawing import Chart
from turncoat.report.markup import render_page
from turncoat.report.study_charts import charts
from turncoat.report.study_tables import attack_text, by_team, grouped, tables, victims_text
from turncoat.report.tables import Table

MOST_CHARTS = 100


class StudySection(NamedTuple):
    setting: Setting  # any of its own
    tables: list[Table]
    charts: list[Chart]
    doubts: list[tuple[str, str]]  # the attack, and its caveats


def study_page(results: StudyResults) -> str:
    sections, room = [], MOST_CHARTS
    for group in by_team(results.series):
        drawn = list(islice(_charts(group), room))
        room -= len(drawn)
        doubts = [(attack_text(one.setting), one.doubts) for one in group if one.caveats]
        sections.append(StudySection(group[0].setting, list(tables(group)), drawn, doubts))
    most_charts = None if room else MOST_CHARTS
    return render_page(
        "study.html", ["exports.js"], results=results, sections=sections, most_charts=most_charts
    )


def _charts(group: Sequence[Series]) -> Iterator[Chart]:
    finished = [series for series in group if series.runs]
    clean = next((series for series in finished if series.setting.attack == CLEAN), None)
    attacked = [series for series in finished if series.setting.attack != CLEAN]
    for alike in grouped(attacked, lambda one: (one.victims, one.start, one.monitor)):
        setting = alike[0].setting
        monitor = f", with the monitor {setting.monitor}" if setting.monitor else ""
        start = "a random step" if setting.start == "random" else f"step {setting.start}"
        about = f"Attacks on {victims_text(setting)} from {start}{monitor}."
        yield from (replace(chart, note=f"{about} {chart.note}") for chart in charts(alike, clean))
