"""Tables, and their exports as CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from turncoat.report.wording import Estimate, place, shareable
from turncoat.util.arguments import printable

Cell = str | int | Estimate | None

# Spreadsheets in many countries also start a cell after a semicolon.
FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@])')
NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # these would extend the `\\` before them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
    }
)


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
    env: str = ""
    note: str = ""
    folded: bool = False  # long, so a page shows it on request
    glossary: dict[str, str] = field(default_factory=dict)  # of the column "Access", for a page

    @classmethod
    def of(
        cls,
        name: str,
        title: str,
        rows: Sequence[dict[str, Cell]],
        env: str,
        note: str = "",
        folded: bool = False,
    ) -> "Table":
        """Columns with nothing in them are left out."""
        headings = dict.fromkeys(heading for row in rows for heading in row)
        columns = [key for key in headings if any(row.get(key) is not None for row in rows)]
        cells = [[row.get(column) for column in columns] for row in rows]
        return cls(name, title, columns, cells, env, note, folded)

    def _columns_with(self, *kinds: type) -> list[bool]:
        return [
            any(isinstance(cell, kinds) for cell in column)
            for column in zip(*self.rows, strict=True)
        ]

    @property
    def numeric(self) -> list[bool]:
        """Which columns line up on the right."""
        return [
            is_number or heading.startswith("Hits to break")
            for heading, is_number in zip(
                self.columns, self._columns_with(int, Estimate), strict=True
            )
        ]

    def csv(self) -> str:
        """Unrounded, with rates as fractions and a column for each end of an interval."""
        estimated = self._columns_with(Estimate)
        columns = [
            f"{column}{end}"
            for column, has_ends in zip(self.columns, estimated, strict=True)
            for end in (("", " low", " high") if has_ends else ("",))
        ]
        rows = (
            [part for pair in zip(row, estimated, strict=True) for part in _csv_cells(*pair)]
            for row in self.rows
        )
        return csv_text([*columns, "Measured in"], ([*row, place(self.env)] for row in rows))

    def latex(self) -> str:
        caption = f"{self.title}. {self.note} Measured in {place(self.env)}."
        if any(self._columns_with(Estimate)):
            caption += " Brackets hold 95% intervals."
        alignment = "".join("r" if is_number else "l" for is_number in self.numeric)
        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex(caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            _latex_row(self.columns),
            r"\midrule",
            *map(_latex_row, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _csv_cells(cell: Cell, has_ends: bool) -> tuple[object, ...]:
    if isinstance(cell, Estimate):
        return cell.value, *(cell.interval or (None, None))
    return (cell, None, None) if has_ends else (cell,)


def _latex(cell: Cell) -> str:
    return shareable(cell_text(cell)).translate(LATEX_ESCAPES)


def _latex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"
