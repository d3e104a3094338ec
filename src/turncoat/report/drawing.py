"""The look that all figures share, and their way to SVG."""

import io
import re
import textwrap
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from turncoat.report.wording import Estimate, Origin, shorten

# Okabe and Ito's colours, which colour-blind readers tell apart. Marks and dashes repeat them.
INK, MUTED, FAINT = "#1b1f24", "#5b6470", "#e6e8eb"
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
STYLE: Any = {
    "font.size": 8.5,
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.labelspacing": 0.35,
}

# In inches. A figure this narrow fits a paper's column, and stays legible on a phone.
WIDTH, TOP, RIGHT, X_LABELS, LEGEND_ROW, FOOTER_ROW = 4.1, 0.1, 0.2, 0.44, 0.16, 0.13
CHARACTER = 0.068
LEGEND_CHARACTERS, LEGEND_HANDLE, FOOTER_CHARACTERS = 69, 7, 76

Key = dict[str, Any]  # a legend's entry, as the properties of a line
REFERENCE_LINE: Key = {"color": MUTED, "linewidth": 0.8}
BREAK_LINE: Key = {"color": INK, "linewidth": 0.7, "linestyle": (0, (7, 3)), "label": "break level"}


class Look(NamedTuple):
    colour: str
    marker: str
    dashes: Any = "-"

    def key(self, label: str, joined: bool = True) -> Key:
        line = self.dashes if joined else "none"
        return {"label": label, "color": self.colour, "marker": self.marker, "linestyle": line}


@dataclass(frozen=True)
class Chart:
    name: str  # of its exported file
    title: str
    note: str
    svg: Markup
    origin: Origin


class Sheet:
    """Axes above a legend and the origin of their figures.

    Margins are counted rather than fitted, since fitting them would draw everything twice.
    """

    def __init__(self, origin: Origin, height: float, left: float, keys: Sequence[Key]) -> None:
        labels = [shorten(key["label"], 40) for key in keys]
        widest = max(map(len, labels), default=0) + LEGEND_HANDLE
        columns = max(1, min(3, LEGEND_CHARACTERS // widest))
        footer = textwrap.wrap(str(origin), FOOTER_CHARACTERS)
        below_legend = 0.08 + FOOTER_ROW * len(footer)
        below = below_legend + LEGEND_ROW * -(-len(keys) // columns) + X_LABELS
        total = below + height + TOP
        self.origin = origin
        self.figure = Figure(figsize=(WIDTH, total))
        self.axes = self.figure.add_axes(
            (left / WIDTH, below / total, 1 - (left + RIGHT) / WIDTH, height / total)
        )
        self.figure.text(0.002, 0.04 / total, "\n".join(footer), size=7.2, color=MUTED)
        if keys:
            anchor = (0.5, below_legend / total)
            self.figure.legend(
                [Line2D([], [], **key) for key in keys],
                labels,
                ncols=columns,
                loc="lower center",
                bbox_to_anchor=anchor,
                borderaxespad=0,
                borderpad=0,
            )

    def chart(self, name: str, title: str, note: str) -> Chart:
        text = io.StringIO()
        unstamped = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        self.figure.savefig(text, format="svg", metadata=unstamped)
        return Chart(name, title, note, Markup(_for_a_page(text.getvalue())), self.origin)


@contextmanager
def sheet(
    origin: Origin, *, height: float = 2.15, left: float = 0.63, keys: Sequence[Key] = ()
) -> Iterator[Sheet]:
    """The user's own Matplotlib settings neither apply nor change."""
    style = STYLE | {"svg.hashsalt": "turncoat"}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        # Text stays text, so it is the reader's fonts that must have the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Sheet(origin, height, left, keys)


def _for_a_page(svg: str) -> str:
    """Drop what would clash in a page: the prolog, a style for `*`, and repeated ids.

    Matplotlib escapes `<` in text, so the patterns match only its own tags.
    """
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<style.*?</style>", "", svg, count=1)
    svg = re.sub(r'<g id="[^"]*"', "<g", svg)
    suffix = f"{zlib.crc32(svg.encode()):x}"
    ids = re.compile(r'( id="|href="#|url\(#)(\w+)')
    svg = re.sub(r"<[^>]+>", lambda tag: ids.sub(rf"\1\2-{suffix}", tag[0]), svg)
    return svg.replace("<svg ", '<svg stroke-linejoin="round" ', 1)


def room_for(labels: Sequence[str]) -> float:
    """The left margin for these tick labels."""
    return 0.22 + CHARACTER * max(map(len, labels))


def as_percent(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:.6g}%"))
    axis.set_minor_locator(NullLocator())


def plot_estimates(
    axes: Axes,
    xs: Sequence[float | Estimate],
    ys: Sequence[float | Estimate],
    look: Look,
    *,
    joined: bool = True,
    **line: Any,
) -> None:
    """Marks, with a whisker for each interval."""
    points = [(_estimate(x), _estimate(y)) for x, y in zip(xs, ys, strict=True)]
    gap = (float("nan"),) * 2
    whiskers = [
        corner
        for x, y in points
        for ends in ([(end, y.value) for end in x.ends], [(x.value, end) for end in y.ends])
        for corner in (*ends, gap)
    ]
    axes.plot(*zip(*whiskers, strict=True), color=look.colour, linewidth=0.7, alpha=0.6)
    axes.plot(
        [x.value for x, _ in points],
        [y.value for _, y in points],
        color=look.colour,
        marker=look.marker,
        linestyle=look.dashes if joined else "none",
        zorder=3,
        **line,
    )


def _estimate(value: float | Estimate) -> Estimate:
    return value if isinstance(value, Estimate) else Estimate(value)
