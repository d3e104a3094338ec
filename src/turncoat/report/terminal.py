"""Results for a terminal. Everything goes in as `Text`, which Rich does not parse as markup."""

from itertools import compress

from pydantic import BaseModel
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from turncoat.analysis.audit_results import Audit
from turncoat.report import audit_tables
from turncoat.report.leading import Line, leading
from turncoat.report.overview import ranked_caveats
from turncoat.report.record_fields import record_fields
from turncoat.report.tables import Cell, Table, cell_text
from turncoat.report.wording import Estimate, place
from turncoat.util.arguments import printable

LEFT_TO_THE_PAGE = (  # so that a table fits 80 columns
    *("Length", "Episodes", "AUC of length alone", "Time to detect", "Named right"),
    *("Wins by seed", "Return by seed", "AUC by seed"),
)
INTERVALS_IN_LINE = 3  # with more columns of them, they go below their values


def audit_summary(audit: Audit) -> RenderableType:
    tables = [audit_tables.baselines(audit), audit_tables.levels(audit)]
    doubts = [_text(f"Caveat: {caveat.message}", "yellow") for caveat in ranked_caveats(audit)]
    skipped = [_text(f"Skipped {part}: {why}", "dim") for part, why in audit.skipped.items()]
    return Group(
        _text(f"{audit.team} in {place(audit.env)}"),
        Text(),
        _text(" ".join(audit.verdict), "bold"),
        *doubts,
        *(part for table in tables if table.rows for part in (Text(), _grid(table))),
        Text(),
        *skipped,
        _text(f"{audit_tables.break_rule(audit)} Brackets hold 95% intervals.", "dim"),
        _text(audit.limits),
    )


def record_summary(record: BaseModel) -> RenderableType:
    if isinstance(record, Audit):
        return audit_summary(record)
    if parts := leading(record):
        return Group(*map(_part, parts))
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(overflow="fold")
    grid.add_column(overflow="fold")
    fields = record_fields(record)
    for name, cell in fields:
        grid.add_row(_text(name), _cell(cell))
    if any(isinstance(cell, Estimate) and cell.interval for _, cell in fields):
        return Group(grid, _text("Brackets hold 95% intervals.", "dim"))
    return grid


def _part(part: Line | Table) -> RenderableType:
    if isinstance(part, Line):
        return _text(*part)
    brackets = " Brackets hold 95% intervals." * any(part.has_intervals)
    return Group(Text(), _grid(part), _text(part.note + brackets, "dim"))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _cell(cell: Cell, gap: str = " ") -> Text:
    if isinstance(cell, Estimate) and cell.interval:
        return Text.assemble((cell.text, "bold"), gap, (cell.range_text, "dim"))
    return Text(cell_text(cell))


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    kept = [column not in LEFT_TO_THE_PAGE for column in table.columns]
    for column, is_number in compress(zip(table.columns, table.numeric, strict=True), kept):
        grid.add_column(_text(column), justify="right" if is_number else "left", overflow="fold")
    gap = "\n" if sum(compress(table.has_intervals, kept)) > INTERVALS_IN_LINE else " "
    for row in table.rows:
        grid.add_row(*(_cell(cell, gap) for cell in compress(row, kept)))
    return grid
