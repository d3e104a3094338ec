"""A table as LaTeX that fits a page. One that is too wide or too long comes in parts."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turncoat.report.tables import Cell, Table, cell_text
from turncoat.report.wording import Estimate, shareable

# In points, for `article` and Computer Modern at \footnotesize. Other classes have more room.
PAGE_WIDTH, COLUMN_WIDTH, GAP, DIGIT = 343, 215, 6, 4.25
PAGE_HEIGHT, LINE, CAPTION_LINE, CAPTION_CHARACTERS = 490, 9.5, 12, 60
NARROW, BROAD = " .,:;'|![]iljf-", "%&#@−→…mwMW"
PARTS_IN_WAITING = 12  # LaTeX holds only so many floats
# Whether intervals go below their values, and the characters in a line of text and of a heading.
LAYOUTS = ((False, 48, 24), (False, 30, 12), (True, 30, 12), (True, 20, 10), (True, 16, 9))
PREAMBLE = (
    r"% Needs \usepackage{booktabs}",
    r"\providecommand{\stacked}[3]{\begin{tabular}[#1]{@{}#2@{}}#3\end{tabular}}",
)
ESCAPES = str.maketrans(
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

Lines = list[str]


class Column(NamedTuple):
    alignment: str
    heading: Lines
    cells: list[Lines]

    @property
    def width(self) -> float:
        return GAP + max(_width(line) for cell in (self.heading, *self.cells) for line in cell)


def latex(table: Table) -> str:
    layouts = (_columns(table, *layout) for layout in LAYOUTS)
    columns = min(layouts, key=lambda columns: len(list(_across(columns, table.keys))))
    caption_lines = 1 + len(table.title + table.caption(True)) // CAPTION_CHARACTERS
    room = (PAGE_HEIGHT - CAPTION_LINE * caption_lines) / LINE
    parts = [(group, rows) for group in _across(columns, table.keys) for rows in _down(group, room)]
    lines = list(PREAMBLE)
    for index, (group, rows) in enumerate(parts):
        title = f"{table.title}, part {index + 1} of {len(parts)}" if parts[1:] else table.title
        lines += [r"\clearpage"] * (index > 0 and index % PARTS_IN_WAITING == 0)
        has_intervals = any(table.has_intervals[columns.index(column)] for column in group)
        lines += _float(group, rows, title, table.caption(has_intervals))
    return "\n".join(lines) + "\n"


def _columns(table: Table, stacks: bool, text_line: int, heading_line: int) -> list[Column]:
    def lines(cell: Cell) -> Lines:
        if isinstance(cell, Estimate):
            return [cell.text, cell.range_text] if stacks and cell.interval else [str(cell)]
        return _wrapped(cell_text(cell), text_line)

    return [
        Column(
            "r" if is_number else "l",
            _wrapped(heading, heading_line),
            [lines(row[index]) for row in table.rows],
        )
        for index, (heading, is_number) in enumerate(zip(table.columns, table.numeric, strict=True))
    ]


def _wrapped(text: str, width: int) -> Lines:
    return textwrap.wrap(shareable(text), width) or [""]


def _width(line: str) -> float:
    def digits(char: str) -> float:
        if char.isdigit():
            return 1
        if char in BROAD or not char.isascii():
            return 2.1 if char.isupper() else 1.7
        return 0.62 if char in NARROW else 1.55 if char.isupper() or char in "<>=+" else 1.02

    return DIGIT * sum(map(digits, line))


def _total_width(columns: Sequence[Column]) -> float:
    return sum(column.width for column in columns) - GAP


def _across(columns: list[Column], keys: int) -> Iterator[list[Column]]:
    """Each part starts with the columns that name a row, as far as they leave room."""
    widest = max(columns[keys:] or columns, key=lambda column: column.width)
    while keys and _total_width([*columns[:keys], widest]) > PAGE_WIDTH:
        keys -= 1
    group = columns[:keys]
    for column in columns[keys:]:
        if group[keys:] and _total_width([*group, column]) > PAGE_WIDTH:
            yield group
            group = columns[:keys]
        group.append(column)
    yield group


def _down(columns: Sequence[Column], room: float) -> Iterator[slice]:
    """Parts of about equal length, each within `room` lines."""
    room -= max(len(column.heading) for column in columns)
    heights = [max(map(len, row)) for row in zip(*(one.cells for one in columns), strict=True)]
    even = sum(heights) / math.ceil(sum(heights) / room) + max(heights)
    first = lines = 0
    for index, height in enumerate(heights):
        if lines and lines + height > min(room, even):
            yield slice(first, index)
            first, lines = index, 0
        lines += height
    yield slice(first, None)


def _float(columns: Sequence[Column], rows: slice, title: str, caption: str) -> Lines:
    def row(cells: Sequence[Lines], anchor: str) -> str:
        pairs = zip(cells, columns, strict=True)
        return " & ".join(_stacked(cell, anchor, one.alignment) for cell, one in pairs) + r" \\"

    kind = "table" if _total_width(columns) <= COLUMN_WIDTH else "table*"  # spans two columns
    breakable = re.sub(r"(?<=[/?&=])(?=\S)", "\0", shareable(caption))
    caption = breakable.translate(ESCAPES).replace("\0", r"\allowbreak{}")
    title = shareable(title).translate(ESCAPES)
    return [
        rf"\begin{{{kind}}}",
        rf"\sloppy\caption[{title}]{{{title}. {caption}}}",
        rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}\medskip",
        rf"\begin{{tabular}}{{@{{}}{''.join(column.alignment for column in columns)}@{{}}}}",
        r"\toprule",
        row([column.heading for column in columns], "b"),
        r"\midrule",
        *(row(cells, "t") for cells in zip(*(one.cells[rows] for one in columns), strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]


def _stacked(lines: Lines, anchor: str, alignment: str) -> str:
    text = r"\\".join(line.translate(ESCAPES) for line in lines)
    return rf"\stacked{{{anchor}}}{{{alignment}}}{{{text}}}" if lines[1:] else text
