"""What a study or a comparison shows first, in a terminal or a notebook."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from turncoat.analysis.numbers import counted, number
from turncoat.analysis.study_results import StudyResults
from turncoat.report import comparison, study_tables
from turncoat.report.overview import ranked_caveats
from turncoat.report.tables import Table
from turncoat.report.wording import place

MOST_ROWS = 100


class Line(NamedTuple):
    text: str
    style: str = ""  # as Rich names it


def leading(record: BaseModel) -> list[Line | Table]:
    """Empty for any other result. Those two lie in a later layer, so their fields tell them."""
    if isinstance(results := getattr(record, "results", None), StudyResults):
        return list(_study(results, dict(record)))
    if audits := getattr(record, "audits", None):
        return list(_comparison(comparison.sides_of(audits), dict(record)))
    return []


def _study(results: StudyResults, fields: dict[str, Any]) -> Iterator[Line | Table]:
    yield Line(results.title, "bold")
    room = MOST_ROWS
    for group in study_tables.by_team(results.series):
        shown, setting = group[: max(room, 0)], group[0].setting
        room -= len(group)
        if shown:
            grid = f"{setting.grid}: " if setting.grid else ""
            yield Line("")
            yield Line(f"{grid}{setting.team} in {place(setting.env)}", "bold")
            yield from study_tables.tables(shown)
        for series in (series for series in shown if series.caveats):
            attack = study_tables.attack_text(series.setting)
            yield Line(f"Caveat, with {attack}: {series.doubts}", "yellow")
    if room < 0:
        yield Line(f"And {counted(-room, 'more row')}, which summary.csv and the report hold.")
    yield from (Line(f"Failed: {failure}", "red") for failure in results.failures)
    jobs = (
        f"{fields[how]:,} {how}" for how in ("ran", "reused", "failed", "blocked") if fields[how]
    )
    yield Line("")
    yield Line(f"Jobs: {', '.join(jobs)}, in {number(fields['seconds'])} s.", "dim")
    yield Line(f"Report: {fields['report']}")


def _comparison(sides: list[comparison.Side], fields: dict[str, Any]) -> Iterator[Line | Table]:
    if "verdict" in fields:
        yield Line(fields["verdict"], "bold")
    if differences := comparison.differences(sides[0].audit, sides[1].audit):
        yield Line(f"Not like for like: these audits differ in {'; '.join(differences)}.", "yellow")
    yield comparison.counts(sides)
    yield comparison.by_budget(sides)
    for name, audit in sides:
        yield Line("")
        yield Line(f"{name}: {audit.team} in {place(audit.env)}", "bold")
        yield Line(" ".join(audit.verdict))
        yield from (Line(f"Caveat: {one.message}", "yellow") for one in ranked_caveats(audit))
    yield Line("")
    if "team" in fields:
        yield Line(f"Team: {fields['team']}")
    yield Line(f"Report: {fields['report']}")
