"""The report's text, tables and exports in Chromium."""

import csv
import io
import shlex
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from support import FIXTURES
from support.pages import DESKTOP, PHONE, boxes, download, opened, text_boxes
from support.reports import HOSTILE, made_up_audit, made_up_replays, made_up_study
from turncoat.analysis.audit_results import REPLAYS_FILE, RESULTS_FILE, Audit, Replays, WeakerLevel
from turncoat.analysis.caveats import Caveat
from turncoat.report import write_comparison, write_report
from turncoat.report.study_files import write_study

# An audit of zoo:3m-qmix, with fewer episodes and less fitting than the quick preset.
REAL = FIXTURES / "audit"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def audit():
    stored = Audit.read(REAL / RESULTS_FILE)
    doubts = [
        Caveat(kind="timeouts", message="The damage is timeouts."),
        Caveat(kind="rule-beat-learner", message="A better attack may exist. " * 4),
    ]
    unseen = stored.levels[-1].model_copy(update={"name": "unseen", "hits_to_break": 5})
    return stored.model_copy(
        update={"caveats": doubts, "unseen": unseen, "hits_to_break_unseen": 5}
    )


@pytest.fixture(scope="module")
def real(audit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    write_report(audit, Replays.read(REAL / REPLAYS_FILE), folder)
    return folder


@pytest.mark.parametrize("screen", [DESKTOP, PHONE])
def test_the_first_screen_answers_the_four_questions(browser, real, audit, screen):
    with opened(browser, real, screen) as page:
        overview = page.locator("#overview")
        assert boxes(overview)[0]["bottom"] <= screen["height"]
        caveat, headline = boxes(overview.locator(".caveats, .headline"))
        assert caveat["bottom"] <= headline["top"]
        expect(overview.locator(".caveats")).to_contain_text("A better attack may exist")
        counts = [
            str(level.hits_to_break or f"> {level.largest_budget_tried}")
            for level in (*audit.levels, audit.unseen)
        ]
        expect(overview.locator(".count")).to_have_text(counts)
        expect(overview.locator("dt").nth(3)).to_have_text("with a copy of the simulator")
        expect(overview.locator(".answers p")).to_contain_text(
            ["agent", "breaks it unseen with 5 hits", "Harden the team."]
        )
        expect(page.locator(".verdict")).to_have_text(" ".join(audit.verdict))
        overview.get_by_text("What to do").click()
        expect(page.locator("#advice")).to_be_in_viewport()


def test_exports_are_exact_and_name_their_team(browser, real, audit):
    with opened(browser, real) as page:
        name, text = download(page, "baselines", "csv")
        assert name.startswith("turncoat-zoo-3m-qmix-") and name.endswith("-baselines.csv")
        clean = rows_of(text)[0]
        assert clean["Team"] == audit.team
        assert float(clean["Wins"]) == audit.clean.win_rate
        assert float(clean["Wins low"]) == audit.clean.intervals["win_rate"][0]
        assert f"Team {audit.team}" in download(page, "attacks", "tex")[1]
        svg = "".join(ElementTree.fromstring(download(page, "attacks", "svg")[1]).itertext())
        assert "Hits allowed" in svg and f"Team {audit.team}" in svg


def test_the_dark_theme_follows_the_system_and_printing_opens_every_table(browser, real):
    def brightness(part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return max(map(int, colour[4:-1].split(",")))

    with opened(browser, real, color_scheme="dark") as page:
        assert brightness("backgroundColor") < 50 and brightness("color") > 200
        expect(page.locator(".chart").first).not_to_have_css("filter", "none")
        assert "filter" not in download(page, "attacks", "svg")[1]
        last_row = page.locator('details[data-name="attacks"] tr').last
        expect(last_row).to_be_hidden()
        page.emulate_media(media="print")
        expect(last_row).to_be_visible()
        assert brightness("backgroundColor") == 255 and brightness("color") < 50
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        expect(page.locator("details:not([open])")).to_have_count(0)
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        expect(page.locator("details[open]")).to_have_count(0)


def test_names_stay_text_everywhere(browser, tmp_path):
    audit = made_up_audit(agents=6, names=HOSTILE, env=HOSTILE[1], monitor=False)
    write_report(audit, made_up_replays(agents=6, kind=HOSTILE[1]), tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        expect(page.locator("h1")).to_have_text(f"Audit of {HOSTILE[0]}")
        expect(page.locator("#hit-list")).to_contain_text(f"{HOSTILE[1]} → {HOSTILE[2]}")
        expect(page.locator("#reproduce pre")).to_contain_text(HOSTILE[1])
        assert shlex.split(page.locator("#advice pre").first.inner_text())[2] == HOSTILE[0]
        assert page.evaluate("window.owned") is None
        assert page.locator("img:not(.picture), script:not([type])").count() == 1  # its own script

        name, text = download(page, "swaps", "csv")
        assert name.startswith("turncoat-script-window-owned-1-script-")
        cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
        assert {"'=SUM(1)", HOSTILE[0], r"[red]\x1b[2J\x00名前"} <= cells
        assert "=SUM(1)" not in cells
        latex = download(page, "swaps", "tex")[1]
        assert r"\textbackslash{}input\{x\}" in latex
        assert r"\input" not in latex
        svg = ElementTree.fromstring(download(page, "agents", "svg")[1])
        assert r"\input{x}" in "".join(svg.itertext())
        assert not any(node.tag.endswith(("script", "img")) for node in svg.iter())


def test_a_continuous_team_has_a_count_for_each_strength(browser, tmp_path):
    level = made_up_audit().levels[1]
    weaker = WeakerLevel(**dict(level) | {"name": "weaker", "hits_to_break": 4}, strength=0.25)
    audit = made_up_audit(monitor=False, strength=1.0, weaker=weaker)
    write_report(audit, made_up_replays(monitor=False), tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        expect(page.locator(".attackers div").last).to_contain_text("have 25% strength4")
        expect(page.locator("#overview")).to_contain_text("A hit at full strength")
        expect(page.locator('figure[data-name="access"]')).to_contain_text("25% strength")
        rows = rows_of(download(page, "levels", "csv")[1])
        counts = [(row["Strength"], row["Hits to break"]) for row in rows]
        assert counts[-2:] == [("1.0", "1"), ("0.25", "4")]


def test_a_comparison_has_both_results_in_each_budgets_row(browser, tmp_path):
    audits = made_up_audit(monitor=False), made_up_audit(scale=0.4, monitor=False)
    write_comparison(*audits, ("=before", "after"), tmp_path)
    with opened(browser, tmp_path, PHONE) as page:
        expect(page.locator(".verdict")).to_have_text([" ".join(one.verdict) for one in audits])
        rows = {row["Hits allowed"]: row for row in rows_of(download(page, "budgets", "csv")[1])}
        assert list(rows) == ["0", "1", "2", "3", "4", "8"]
        assert (rows["1"]["Wins, =before"], rows["1"]["Wins, after"]) == ("0.475", "0.76")
        levels = rows_of(download(page, "levels", "csv")[1])
        assert {row["Audit"] for row in levels} == {"'=before", "after"}
        assert len({download(page, "access", "svg", side)[0] for side in (0, 1)}) == 2


@pytest.mark.parametrize(("screen", "seeds"), [(DESKTOP, (0, 1)), (PHONE, (0,))])
def test_a_study_of_two_teams_with_a_monitor(browser, tmp_path, screen, seeds):
    write_study(made_up_study(seeds=seeds), tmp_path)
    with opened(browser, tmp_path, screen) as page:
        expect(page.locator("table")).to_have_count(4)
        for table in page.locator("table").all():
            headings = text_boxes(table.locator("th.number"))
            values = text_boxes(table.locator("tbody tr").last.locator("td.number"))
            assert len(headings) > 3
            for heading, value in zip(headings, values, strict=True):
                assert value["right"] == pytest.approx(heading["right"], abs=5)  # a space
        victims = page.locator("table").first.locator("td:nth-child(2)")
        expect(victims).to_have_text(["–", "agent 0", "agents 0, 2", "the weakest 2 agents"])

        files = [download(page, "results", "tex", team) for team in (0, 1)]
        files += [download(page, "damage", "svg", figure) for figure in (0, 1, 3)]
        assert len({name for name, _ in files}) == len(files)
        assert "Team runs/b/team" in files[1][1].replace(r"\allowbreak{}", "")
        assert ("95\\% intervals" in files[0][1]) == (len(seeds) == 1)
        assert ("Wins low" in download(page, "results", "csv")[1]) == (len(seeds) == 1)
