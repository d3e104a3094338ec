"""`report.html`: one file that works offline."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from turncoat.analysis.audit_results import Audit, Replays
from turncoat.report import sections
from turncoat.report.damage_charts import by_audit
from turncoat.report.markup import asset, render
from turncoat.report.replay import viewer_data
from turncoat.report.sections import SECTIONS, Side
from turncoat.report.wording import shorten
from turncoat.store.files import write_atomically

REPORT_FILE = "report.html"
REPLAY_BYTES = 6_000_000  # of the page's 8 MB
LABEL_WIDTH = 32


def write_report(audit: Audit, replays: Replays, folder: Path) -> None:
    viewer = viewer_data(audit, replays, REPLAY_BYTES)
    about = sections.about_replays(len(viewer["pairs"]), len(replays.pairs))
    _write(folder, "audit.html", [Side("", audit)], viewer=viewer, about_replays=about)


def write_comparison(first: Audit, second: Audit, labels: tuple[str, str], folder: Path) -> None:
    """Any two audits side by side, such as a team's before and after hardening."""
    labels = shorten(labels[0], LABEL_WIDTH), shorten(labels[1], LABEL_WIDTH)
    if labels[0] == labels[1]:
        labels = f"{labels[0]} (1)", f"{labels[1]} (2)"
    _write(
        folder,
        "comparison.html",
        [Side(labels[0], first), Side(labels[1], second)],
        differences=sections.differences(first, second),
        overlay=by_audit([first, second], labels) if first.measure == second.measure else None,
    )


def _write(folder: Path, template: str, sides: Sequence[Side], **values: object) -> None:
    script = Markup("\n").join(map(asset, ("exports.js", "replay_views.js", "replay.js")))
    page = render(
        template,
        sides=sides,
        sections=SECTIONS,
        tiles=sections.tiles,
        script=script,
        # The page's policy lets this script run and no other, and forbids every request.
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        **values,
    )
    write_atomically(folder / REPORT_FILE, page)
