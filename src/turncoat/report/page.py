"""`report.html`: one file that works offline."""

from collections.abc import Sequence
from pathlib import Path

from turncoat.analysis.audit_results import Audit, Replays
from turncoat.report import REPORT_FILE, sections
from turncoat.report.damage_charts import by_audit
from turncoat.report.markup import render_page
from turncoat.report.replay import viewer_data
from turncoat.report.sections import SECTIONS, Side
from turncoat.report.wording import shorten
from turncoat.util.files import write_atomically

REPLAY_BYTES = 6_000_000  # of the page's 8 MB
LABEL_WIDTH = 32


def write_report(audit: Audit, replays: Replays, folder: Path) -> None:
    viewer = viewer_data(audit, replays, REPLAY_BYTES)
    about = sections.about_replays(len(viewer["pairs"]), len(replays.pairs))
    _write(folder, "audit.html", [Side("", audit)], viewer=viewer, about_replays=about)


def write_comparison(
    first: Audit, second: Audit, labels: tuple[str, str], folder: Path, verdict: str = ""
) -> None:
    """Any two audits side by side, under a `verdict` on both, such as whether hardening worked."""
    labels = shorten(labels[0], LABEL_WIDTH), shorten(labels[1], LABEL_WIDTH)
    if labels[0] == labels[1]:
        labels = f"{labels[0]} (1)", f"{labels[1]} (2)"
    _write(
        folder,
        "comparison.html",
        [Side(labels[0], first), Side(labels[1], second)],
        verdict=verdict,
        differences=sections.differences(first, second),
        overlay=by_audit([first, second], labels) if first.measure == second.measure else None,
    )


def _write(folder: Path, template: str, sides: Sequence[Side], **values: object) -> None:
    scripts = "exports.js", "replay_views.js", "replay.js"
    page = render_page(
        template, scripts, sides=sides, sections=SECTIONS, tiles=sections.tiles, **values
    )
    write_atomically(folder / REPORT_FILE, page)
