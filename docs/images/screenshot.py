"""Retake report.png from a finished audit: `python docs/images/screenshot.py runs/3m`."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from turncoat.analysis.audit_results import REPLAYS_FILE, RESULTS_FILE, Audit, Replays
from turncoat.report import write_report

WIDTH = 1100


def main(audit: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        stored = Audit.read(audit / RESULTS_FILE), Replays.read(audit / REPLAYS_FILE)
        write_report(*stored, Path(scratch))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5)
        page.goto(Path(scratch, "report.html").as_uri())
        below_the_figures = page.locator('[data-name="levels"]').bounding_box()["y"]
        top = {"x": 0, "y": 0, "width": WIDTH, "height": below_the_figures - 4}
        page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True, clip=top)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
