"""The page as a file, and the data behind its replay."""

import html
import json
import re
from xml.etree import ElementTree

import matplotlib
import pytest

from support.reports import HOSTILE, made_up_audit, made_up_replays
from turncoat import report
from turncoat.analysis.audit_results import Replays, RoleRank
from turncoat.report import damage_charts
from turncoat.report.chart_parts import ATTACK_LOOKS
from turncoat.report.replay import viewer_data

NO_REPLAYS = Replays(backdrop=None, pairs=[])
SVG = "{http://www.w3.org/2000/svg}"


def written(folder, audit, replays=NO_REPLAYS):
    report.write_report(audit, replays, folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def figures(page):
    found = re.findall(r'<figure class="block" data-name="([^"]*)".*?(<svg.*?</svg>)', page, re.S)
    return {name: ElementTree.fromstring(svg) for name, svg in found}


def texts(svg):
    return [node.text for node in svg.iter(f"{SVG}text")]


def test_every_figure_is_there_and_names_its_place(tmp_path):
    page = written(tmp_path, made_up_audit())
    drawn = figures(page)
    assert list(drawn) == [
        *("attacks", "access", "agents", "hit-times", "swaps"),
        *("roc", "time-to-detect", "damage-detection"),
    ]
    assert all("not StarCraft II" in " ".join(texts(svg)) for svg in drawn.values())
    assert "dyn (stealthy)" in texts(drawn["damage-detection"])
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([\w-]+)', page)) <= set(ids)


def test_marks_stand_at_their_values():
    audit = made_up_audit()
    svg = ElementTree.fromstring(damage_charts.by_attack(audit, [audit]).svg)
    marks = [
        (float(mark.get("x")), float(mark.get("y")))
        for mark in svg.iter(f"{SVG}use")
        if ATTACK_LOOKS["opt"].colour in mark.get("style")
    ][:5]
    ticks = [
        (float(tick.get("x")), float(tick.get("y")))
        for tick in svg.iter(f"{SVG}use")
        if "stroke-width: 0.6" in tick.get("style")
    ]
    budget_ticks, (_, none), (_, every) = ticks[:9], ticks[9], ticks[-1]
    for (x, y), point in zip(marks, audit.attacks["opt"], strict=True):
        assert x == pytest.approx(budget_ticks[point.budget][0])
        assert (y - none) / (every - none) == pytest.approx(point.performance.win_rate, abs=1e-4)


def test_a_figure_is_the_same_every_time_whatever_the_users_settings():
    audit = made_up_audit()
    first = damage_charts.by_attack(audit, [audit]).svg
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9, "lines.marker": "o"}):
        assert damage_charts.by_attack(audit, [audit]).svg == first
        assert matplotlib.rcParams["lines.linewidth"] == 9


def test_names_stay_text_in_figures():
    audit = made_up_audit(agents=2, names=("$x$", '<g id="a'), env="$\\bad{$")
    shown = texts(ElementTree.fromstring(damage_charts.agent_ranking(audit, [audit]).svg))
    assert {"$x$", '<g id="a', "Team $x$, measured in $\\bad{$"} <= set(shown)


def test_a_lone_unwatched_agent_with_no_wins_hits_or_levels(tmp_path):
    audit = made_up_audit(agents=1, has_wins=False, monitor=False, scale=0)
    quiet = {"hits_by_step": [[0]] * 5, "hits_by_action": [[0] * 9] * 9}
    headline = audit.headline.model_copy(update=quiet)
    audit = audit.model_copy(update={"headline": headline, "levels": []})
    page = html.unescape(written(tmp_path, audit))
    assert audit.hits_to_break is None
    for words in (
        "up to 8 hits",
        "No monitor",
        "landed no hits",
        "one agent",
        "No episodes were recorded",
    ):
        assert words in page
    assert "Wins" not in page
    assert "None" not in page.replace(audit.limits, "")


def test_drawn_unit_types_are_ranked_beside_the_agents(tmp_path):
    ranks = made_up_audit().agents
    roles = [
        RoleRank(role=role, point=ranks[n].point) for n, role in enumerate(["zealot", "stalker"])
    ]
    audit = made_up_audit(monitor=False, roles=roles, weak_role="zealot", weak_link=None)
    page = written(tmp_path, audit)
    assert "The weakest unit type is the zealot: alone, it leaves 34% with 2 hits." in page
    assert "Protect the zealot first." in page
    assert {"zealot", "stalker"} <= set(texts(figures(page)["roles"]))
    assert "zealot,opt,2,0.345," in page and "agents" in figures(page)


def test_a_team_that_is_broken_from_the_start(tmp_path):
    levels = [level.model_copy(update={"hits_to_break": 0}) for level in made_up_audit().levels]
    audit = made_up_audit(hits_to_break=0, levels=levels, attacks={}, agents=2, monitor=False)
    page = written(tmp_path, audit)
    assert "nothing to break" in page
    assert "Hits to break it" not in page and "Harden" not in page


def test_a_large_audit_stays_under_8_mb_and_says_what_it_left_out(tmp_path):
    replays = made_up_replays(agents=25, steps=500, pairs=1)
    replays = replays.model_copy(update={"pairs": replays.pairs * 6})
    page = written(tmp_path, made_up_audit(agents=25, steps=500, actions=31), replays)
    data = json.loads(re.search(r'id="replay-data">(.*?)</script>', page)[1])
    assert len(page.encode()) < 8_000_000
    assert 3 <= len(data["pairs"]) < 6
    assert f"leaves out {6 - len(data['pairs'])} pair" in page


def test_a_traitor_raises_no_alarm_in_a_replay():
    replays = made_up_replays(pairs=1, mapped=False)
    episode = replays.pairs[0].attacked  # agent 0 is hit on step 3
    suspicion = [[[None, 0, 0], [0, None, 0], [0, 0, None]] for _ in episode.rewards]
    suspicion[2][0][1], suspicion[3][0][1], suspicion[7][2][0] = 1.0, 50.0, float("inf")
    pair = replays.pairs[0].model_copy(
        update={"attacked": episode.model_copy(update={"suspicion": suspicion})}
    )
    data = viewer_data(made_up_audit(), replays.model_copy(update={"pairs": [pair]}), 10**6)
    shown = data["pairs"][0]["episodes"][1]
    assert shown["hits"] == [[3, 0, "action 1", "action 2"]]
    assert shown["alarm"] == 7
    assert shown["suspicion"]["of"][1][2:4] == [1, 0]
    assert shown["suspicion"]["by"][0][2:4] == [1, None]


def test_a_comparison_of_like_audits_shares_its_tables(tmp_path):
    audits = made_up_audit(monitor=False), made_up_audit(scale=0.4, monitor=False)
    report.write_comparison(*audits, ("before", "after"), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Not like for like" not in page
    assert all(" ".join(audit.verdict) in page for audit in audits)
    assert {"before", "after"} <= set(texts(figures(page)["comparison"]))
    assert "before,simulator,1,lookahead" in page
    assert "after,simulator,4,lookahead" in page


def test_a_comparison_names_every_difference(tmp_path):
    other = made_up_audit(
        env="tag", has_wins=False, monitor=False, preset="thorough", suite_version=2, attacks={}
    )
    report.write_comparison(made_up_audit(monitor=False), other, HOSTILE[:2], tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in (
        "environment (battle:3m and tag)",
        "preset (quick and thorough)",
        "suite version (1 and 2)",
        "measure (win_rate and return_mean)",
        "Nothing to draw",
    ):
        assert words in page
    assert "comparison" not in figures(page)
    assert "<script>window" not in page
    assert "<img" not in page
