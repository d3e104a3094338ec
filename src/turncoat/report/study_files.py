"""A study's files: tidy CSV with unrounded figures, the page and `results.json`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias

from pydantic import BaseModel

from turncoat.analysis.audit_results import RESULTS_FILE
from turncoat.analysis.study_results import (
    DETECTION_FIELDS,
    OUTCOME_FIELDS,
    Run,
    Series,
    StudyResults,
)
from turncoat.report import REPORT_FILE
from turncoat.report.tables import csv_text
from turncoat.util.files import write_atomically

SETTING_COLUMNS = (
    *("grid", "env", "env_version", "team", "attack", "options"),
    *("victims", "start", "monitor", "episodes"),
)
FIELDS = (*OUTCOME_FIELDS, *DETECTION_FIELDS)
TIMING_FIELDS = ("false_alarm_rate", "alarm_rate", "time_to_detect", "detection_rate", "delay")

Row: TypeAlias = dict[str, Any]


def write_study(results: StudyResults, folder: Path) -> None:
    tables = {
        "results.csv": _by_run(results, _figures),
        "summary.csv": [_summary(series) for series in results.series],
        "roc.csv": _by_run(results, _roc),
        "time_to_detect.csv": _by_run(results, _timings),
        "windows.csv": _by_run(results, _windows),
    }
    for name, rows in tables.items():
        if rows:
            write_atomically(folder / name, csv_text(list(rows[0]), map(dict.values, rows)))
        else:
            (folder / name).unlink(missing_ok=True)  # it would be of the file before an edit
    _write_page(results, folder / REPORT_FILE, folder / RESULTS_FILE)


def _write_page(results: StudyResults, page: Path, record: Path) -> None:
    """Drawing is slow, so a page stays if `record` shows that it is of these very results."""
    content = results.model_dump_json().encode() + b"\n"
    if page.is_file() and record.is_file() and record.read_bytes() == content:
        return
    from turncoat.report.study_page import study_page

    record.unlink(missing_ok=True)
    write_atomically(page, study_page(results))
    write_atomically(record, content)


def _setting(series: Series) -> Row:
    return {column: getattr(series.setting, column) for column in SETTING_COLUMNS}


def _by_run(results: StudyResults, rows_of: Callable[[Run], Iterator[Row]]) -> list[Row]:
    rows = []
    for series in results.series:
        setting, kept = _setting(series), {run.seed for run in series.kept}
        for run in series.runs:
            start = setting | {"seed": run.seed, "kept": run.seed in kept}
            rows += [start | row for row in rows_of(run)]
    return rows


def _with_intervals(record: BaseModel, fields: Sequence[str]) -> Row:
    intervals, row = getattr(record, "intervals", {}), Row()
    for field in fields:
        low, high = intervals.get(field) or (None, None)
        row |= {field: getattr(record, field), f"{field}_low": low, f"{field}_high": high}
    return row


def _figures(run: Run) -> Iterator[Row]:
    yield _with_intervals(run.figures, FIELDS) | {"job": run.job}


def _summary(series: Series) -> Row:
    row = _setting(series) | {
        "seeds": len(series.setting.seeds),
        "seeds_finished": len(series.runs),
        "seeds_kept": len(series.kept),
    }
    for field in FIELDS:
        values = series.values(field)
        mean, least, most = (fmean(values), min(values), max(values)) if values else (None,) * 3
        row |= {field: mean, f"{field}_min": least, f"{field}_max": most}
    return row | {"caveats": series.doubts}


def _roc(run: Run) -> Iterator[Row]:
    for false_alarms, alarms in run.curves.roc if run.curves else ():
        yield {"false_alarm_rate": false_alarms, "alarm_rate": alarms}


def _timings(run: Run) -> Iterator[Row]:
    for timing in run.curves.by_rate if run.curves else ():
        yield {"threshold": timing.threshold} | _with_intervals(timing, TIMING_FIELDS)


def _windows(run: Run) -> Iterator[Row]:
    for point in run.curves.by_window if run.curves else ():
        yield {"window": point.window or "all"} | _with_intervals(point, ("auc", *TIMING_FIELDS))
