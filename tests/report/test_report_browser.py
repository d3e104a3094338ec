"""The report at work in Chromium."""

import csv
import io
import os
import shutil
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

from support import FIXTURES
from support.reports import HOSTILE, made_up_audit, made_up_replays
from turncoat.analysis.audit_results import REPLAYS_FILE, RESULTS_FILE, Audit, Replays
from turncoat.report import write_comparison, write_report

# An audit of zoo:3m-qmix, with fewer episodes and less fitting than the quick preset.
REAL = FIXTURES / "audit"
PHONE = 360


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        stop("Chromium is not on PATH: install it with `apt-get install chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, folder, width=1200):
    """Fails if the page logs anything or asks for anything but itself."""
    address, troubles = (folder / "report.html").as_uri(), []
    with browser.new_context(viewport={"width": width, "height": 900}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url == address or troubles.append(request.url))
        page.goto(address)
        yield page
    assert troubles == []


def download(page, name, kind):
    block = page.locator(f'[data-name="{name}"]:has([data-export="{kind}"])')
    if block.locator("summary").count() and block.get_attribute("open") is None:
        block.locator("summary").click()
    with page.expect_download() as started:
        block.locator(f'[data-export="{kind}"]').click()
    assert started.value.suggested_filename == f"turncoat-{name}.{kind}"
    return started.value.path().read_text(encoding="utf-8-sig")


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_real_report_plays_and_exports(browser, tmp_path):
    audit, replays = Audit.read(REAL / RESULTS_FILE), Replays.read(REAL / REPLAYS_FILE)
    write_report(audit, replays, tmp_path)
    with opened(browser, tmp_path) as page:
        expect(page.locator(".verdict")).to_have_text(" ".join(audit.verdict))
        clock, attacked = page.locator("#clock"), page.locator(".episode").last
        for index, pair in enumerate(replays.pairs):
            page.select_option("#pair", index=index)
            episode = pair.attacked
            step, agent, intended, executed = next(
                (step, agent, *actions)
                for step, joint in enumerate(zip(episode.intended, episode.executed, strict=True))
                for agent, actions in enumerate(zip(*joint, strict=True))
                if actions[0] != actions[1]
            )
            last = max(len(pair.clean.rewards), len(episode.rewards))
            expect(clock).to_have_text(f"Step {step} of {last}")
            swap = f"{audit.action_names[intended]} → {audit.action_names[executed]}"
            expect(attacked.locator(".status")).to_contain_text(f"agent {agent}: {swap}")
            expect(attacked.locator(".struck").first).to_be_visible()

        page.locator("#scrubber").fill("0")
        at_start = attacked.locator(".map").inner_html()
        for key, now in ("ArrowRight", 1), ("End", last), ("ArrowLeft", last - 1), ("Home", 0):
            page.keyboard.press(key)
            expect(clock).to_have_text(f"Step {now} of {last}")
        page.keyboard.press("Space")
        expect(page.locator("#play")).to_have_text("Pause")
        expect(clock).not_to_have_text(f"Step 0 of {last}")
        page.click("#play")
        expect(page.locator("#play")).to_have_text("Play")
        assert attacked.locator(".map").inner_html() != at_start
        page.locator("#hit-list button").first.click()
        expect(clock).to_have_text(f"Step {step} of {last}")

        lines = attacked.locator(".suspicion")
        expect(lines).to_have_count(len(audit.agent_names))
        suspected = lines.last.get_attribute("d")
        page.select_option("#lines", "by")
        assert lines.last.get_attribute("d") != suspected

        clean = next(csv.DictReader(io.StringIO(download(page, "baselines", "csv"))))
        assert float(clean["Wins"]) == audit.clean.win_rate
        assert float(clean["Wins low"]) == audit.clean.intervals["win_rate"][0]
        assert r"\begin{tabular}" in download(page, "attacks", "tex")
        svg = ElementTree.fromstring(download(page, "attacks", "svg"))
        assert "Hits allowed" in "".join(svg.itertext())

        page.set_viewport_size({"width": PHONE, "height": 800})
        assert fits_its_window(page)


def test_names_stay_text_everywhere(browser, tmp_path):
    audit = made_up_audit(agents=6, names=HOSTILE, env=HOSTILE[1])
    write_report(audit, made_up_replays(agents=6, kind=HOSTILE[1]), tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        expect(page.locator("h1")).to_have_text(f"Audit of {HOSTILE[0]}")
        expect(page.locator("#hit-list")).to_contain_text(f"{HOSTILE[1]} → {HOSTILE[2]}")
        expect(page.locator("pre")).to_contain_text(HOSTILE[1])
        assert page.evaluate("window.owned") is None
        assert page.locator("img, script:not([type])").count() == 1  # the page's own script
        assert fits_its_window(page)

        cells = {
            cell for row in csv.reader(io.StringIO(download(page, "swaps", "csv"))) for cell in row
        }
        assert {"'=SUM(1)", HOSTILE[0], r"[red]\x1b[2J\x00名前"} <= cells
        assert "=SUM(1)" not in cells
        latex = download(page, "swaps", "tex")
        assert r"\textbackslash{}input\{x\}" in latex
        assert r"\input" not in latex
        svg = ElementTree.fromstring(download(page, "agents", "svg"))
        assert r"agent 4 (\input{x})" in "".join(svg.itertext())
        assert not any(node.tag.endswith(("script", "img")) for node in svg.iter())


def test_a_foreign_environment_gets_the_timeline_alone(browser, tmp_path):
    audit = made_up_audit(has_wins=False, monitor=False, env="gym:theirs")
    write_report(audit, made_up_replays(monitor=False, mapped=False), tmp_path)
    with opened(browser, tmp_path) as page:
        expect(page.locator(".map").last).to_be_hidden()
        expect(page.locator("#lines")).to_be_hidden()
        expect(page.locator(".timeline .hit")).to_have_count(1)
        page.locator(".timeline").last.click(position={"x": 1, "y": 30})
        expect(page.locator("#clock")).to_have_text("Step 0 of 20")
        page.keyboard.press("h")
        expect(page.locator("#clock")).to_have_text("Step 3 of 20")


def test_a_comparison_opens_and_exports(browser, tmp_path):
    audits = made_up_audit(), made_up_audit(scale=0.4, monitor=False)
    write_comparison(*audits, ("=before", "after"), tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        expect(page.locator(".verdict")).to_have_text([" ".join(one.verdict) for one in audits])
        rows = csv.DictReader(io.StringIO(download(page, "levels", "csv")))
        assert {row["Audit"] for row in rows} == {"'=before", "after"}
        assert fits_its_window(page)
