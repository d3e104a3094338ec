"""Tables, and their export as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from turncoat.report.wording import Estimate, Origin, shareable
from turncoat.util.arguments import printable

Cell = str | int | Estimate | None

# Spreadsheets in many countries also start a cell after a semicolon.
FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')
NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def csv_text(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    if cell is None or isinstance(cell, int | float):
        return cell
    text = shareable(str(cell))
    return text if NEGATIVE_NUMBER.fullmatch(text) else FORMULA_START.sub("'", text)


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "–"
    return f"{cell:,}" if isinstance(cell, int) else printable(str(cell))


@dataclass(frozen=True)
class Table:
    name: str  # of its exported files
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    origin: Origin
    note: str = ""
    folded: bool = False  # long, so a page shows it on request
    keys: int = 1  # how many of the first columns it takes to name a row
    glossary: dict[str, str] = field(default_factory=dict)  # of the column "Access", for a page

    @classmethod
    def of(
        cls,
        name: str,
        title: str,
        rows: Sequence[dict[str, Cell]],
        origin: Origin,
        note: str = "",
        folded: bool = False,
        keys: int = 1,
    ) -> "Table":
        """Columns with nothing in them are left out."""
        headings = dict.fromkeys(heading for row in rows for heading in row)
        columns = [key for key in headings if any(row.get(key) is not None for row in rows)]
        cells = [[row.get(column) for column in columns] for row in rows]
        return cls(name, title, columns, cells, origin, note, folded, keys)

    @property
    def numeric(self) -> list[bool]:
        """Which columns line up on the right."""
        return [
            heading.startswith("Hits to break")
            or any(isinstance(row[index], int | Estimate) for row in self.rows)
            for index, heading in enumerate(self.columns)
        ]

    @property
    def has_intervals(self) -> list[bool]:
        return [
            any(isinstance(cell, Estimate) and cell.interval for cell in column)
            for column in zip(*self.rows, strict=True)
        ]

    def caption(self, has_intervals: bool) -> str:
        brackets = "Brackets hold 95% intervals." * has_intervals
        return " ".join(filter(None, [self.note, brackets, f"{self.origin}."]))

    def csv(self) -> str:
        """Unrounded, with rates as fractions and a column for each end of an interval."""
        estimated, origin = self.has_intervals, (self.origin.team, self.origin.places)
        columns = [
            f"{column}{end}"
            for column, has_ends in zip(self.columns, estimated, strict=True)
            for end in (("", " low", " high") if has_ends else ("",))
        ]
        rows = (
            [part for pair in zip(row, estimated, strict=True) for part in _csv_cells(*pair)]
            for row in self.rows
        )
        return csv_text([*columns, "Team", "Measured in"], ([*row, *origin] for row in rows))


def _csv_cells(cell: Cell, has_ends: bool) -> tuple[object, ...]:
    value, interval = (cell.value, cell.interval) if isinstance(cell, Estimate) else (cell, None)
    return (value, *(interval or (None, None))) if has_ends else (value,)
