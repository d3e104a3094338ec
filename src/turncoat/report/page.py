"""`report.html`: one file that works offline."""

from collections.abc import Sequence
from pathlib import Path

from turncoat.analysis.audit_results import Audit, Replays
from turncoat.report import REPORT_FILE, comparison, sections
from turncoat.report.advice import advice
from turncoat.report.comparison import Side
from turncoat.report.damage_charts import by_audit
from turncoat.report.markup import render_page
from turncoat.report.replay import viewer_data
from turncoat.util.files import write_atomically

REPLAY_BYTES = 6_000_000  # of the page's 8 MB
VIEWER_SCRIPTS = "replay_map.js", "replay_timeline.js", "replay.js"


def write_report(audit: Audit, replays: Replays, folder: Path) -> None:
    viewer = viewer_data(audit, replays, REPLAY_BYTES)
    about = sections.about_replays(len(viewer["pairs"]), replays)
    values = {"viewer": viewer, "about_replays": about, "advice": advice(audit)}
    _write(folder, "audit.html", [Side("", audit)], *VIEWER_SCRIPTS, **values)


def write_comparison(
    first: Audit, second: Audit, labels: tuple[str, str], folder: Path, verdict: str = ""
) -> None:
    """Any two audits side by side, under a `verdict` on both, such as whether hardening worked."""
    sides = comparison.sides_of([(labels[0], first), (labels[1], second)])
    _write(
        folder,
        "comparison.html",
        sides,
        verdict=verdict,
        differences=comparison.differences(first, second),
        counts=comparison.counts(sides),
        by_budget=comparison.by_budget(sides),
        overlay=by_audit(sides) if first.measure == second.measure else None,
    )


def _write(
    folder: Path, template: str, sides: Sequence[Side], *scripts: str, **values: object
) -> None:
    page = render_page(
        template, ["exports.js", *scripts], sides=sides, sections=sections.SECTIONS, **values
    )
    write_atomically(folder / REPORT_FILE, page)
