"""`report.html`: one file that works offline."""

from pathlib import Path

from turncoat.analysis.audit_results import Audit, Replays
from turncoat.report.notebook import html_for
from turncoat.store.files import write_atomically

REPORT_FILE = "report.html"


def write_report(audit: Audit, replays: Replays, folder: Path) -> None:
    write_atomically(folder / REPORT_FILE, html_for(audit))


def write_comparison(first: Audit, second: Audit, labels: tuple[str, str], folder: Path) -> None:
    write_atomically(folder / REPORT_FILE, html_for(first) + html_for(second))
