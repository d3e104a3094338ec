"""Tables, exports, the terminal and notebooks."""

import csv
import io
import re
import subprocess
import sys

import numpy as np
import pytest
from rich.console import Console

from support.reports import HOSTILE, made_up_audit, made_up_study
from turncoat.analysis.audit_results import Audit, Replays
from turncoat.analysis.evaluation import Evaluation
from turncoat.analysis.numbers import percent
from turncoat.api.compare import ComparedAudit
from turncoat.api.harden import Hardened
from turncoat.api.study import Study
from turncoat.attacks.registry import BY_NAME
from turncoat.core.threat import Threat
from turncoat.report import audit_tables, write_report
from turncoat.report.notebook import html_for
from turncoat.report.tables import Table, csv_text
from turncoat.report.terminal import audit_summary, record_summary
from turncoat.report.wording import Estimate, Origin, shareable, shorten
from turncoat.util.records import Record


def parsed(text):
    return list(csv.reader(io.StringIO(text)))


def printed(renderable, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(renderable)
    return console.file.getvalue()


def evaluation(**changes):
    played = made_up_audit().clean
    fields = {"team": "ours", "env": "battle:3m", "env_version": "v77", "seed": 12345}
    return Evaluation(**dict(played), seconds=1.5, **fields | changes)


@pytest.mark.parametrize("text", ["=SUM(1)", "+x", "-x", "@x", "  =1+1", "-1+1", '"=1'])
def test_csv_disarms_formulas_in_cells_and_headings(text):
    assert parsed(csv_text([text], [[text]])) == [[f"'{text}"], [f"'{text}"]]


def test_csv_keeps_numbers_and_plain_text():
    row = [-1.5, -3, np.float64(-2.25), np.int64(-4), "-0.5", 2**64 - 1, None, 'a,"b"', "é-x"]
    expected = ["-1.5", "-3", "-2.25", "-4", "-0.5", str(2**64 - 1), "", 'a,"b"', "é-x"]
    assert parsed(csv_text(list("abcdefghi"), [row]))[1] == expected


def test_csv_text_cannot_start_another_cell_or_row():
    assert csv_text(["a"], [["x;=1"], ["x\r=1"], ["\t=1"]]) == "a\nx;'=1\nx\\r=1\n\\t=1\n"


def test_a_table_exports_exact_values_with_their_intervals():
    rows = [
        {"Play": "a", "Wins": Estimate(0.12345, (0.1, 0.15), is_rate=True), "Unused": None},
        {"Play": "b", "Wins": None, "Mean": Estimate(0.5)},
    ]
    assert parsed(Table.of("t", "Title", rows, Origin("ours", ("tree:1",))).csv()) == [
        ["Play", "Wins", "Wins low", "Wins high", "Mean", "Team", "Measured in"],
        ["a", "0.12345", "0.1", "0.15", "", "ours", "tree:1"],
        ["b", "", "", "", "0.5", "ours", "tree:1"],
    ]


def test_teams_of_one_name_and_one_team_in_two_places_get_their_own_file_names():
    origins = [("a/team", ("tag",), "01"), ("a/team", ("tag",), "02"), ("a/team", ("tree",), "01")]
    assert len({Origin(*origin).file_name("levels") for origin in origins}) == 3


@pytest.mark.parametrize(
    ("rate", "text"),
    [(0, "0%"), (1, "100%"), (0.5, "50.0%"), (0.9996, "99.96%"), (0.00004, "0.004%")],
)
def test_rates_never_round_to_none_or_all(rate, text):
    assert percent(rate) == text


def test_a_value_and_its_interval_share_their_decimals():
    assert str(Estimate(-9.876, (-10.52, -9.23))) == "−9.9 [−10.5, −9.2]"
    assert str(Estimate(12345.6)) == "12,346"


def test_shortened_paths_keep_their_ends():
    assert shorten("runs/a-very-long-name/seed-1", 12) == "runs…/seed-1"


def test_the_home_folder_is_hidden_and_no_other(monkeypatch):
    monkeypatch.setenv("HOME", "/users/ann")
    text = "battle:/users/ann/m.toml '/users/ann' /users/anna/x /backup/users/ann/x"
    assert shareable(text) == "battle:~/m.toml '~' /users/anna/x /backup/users/ann/x"
    monkeypatch.setenv("HOME", "/")
    assert shareable(text) == text


def test_an_audits_page_does_not_name_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", "/users/ann-onymous")
    path = "/users/ann-onymous/runs/a"
    audit = made_up_audit(monitor=False, team=path, env=f"battle:{path}.toml")
    write_report(audit, Replays(backdrop=None, pairs=[]), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "turncoat audit ~/runs/a" in page
    assert "onymous" not in page


def test_the_glossary_describes_every_attack_of_the_suite():
    audit = made_up_audit(summaries={"opt": "our own kind"})
    described = {row[0]: row[1] for row in audit_tables.glossary(audit).rows}
    assert described["opt"] == "our own kind" and described["gap"] == BY_NAME["gap"].summary
    assert described.keys() == {*audit.attacks, "dyn"}


def test_a_level_shows_the_attack_at_its_break_or_else_its_strongest():
    audit = made_up_audit()
    unbroken, broken, _ = audit.levels
    # Only the budgets that did better than smaller ones are stored.
    unbroken = unbroken.model_copy(update={"strongest": unbroken.strongest[:2]})
    rows = audit_tables.levels(audit.model_copy(update={"levels": [unbroken, broken]})).rows
    assert rows[0][:3] == ["observation", "> 8", "random"]
    assert rows[0][3].value == unbroken.strongest[1].performance.win_rate
    assert rows[1][:3] == ["scores", 2, "opt"]
    assert rows[1][3].value == audit.attacks["opt"][1].performance.win_rate


def test_the_audit_summary_has_the_verdict_and_its_limits():
    audit = made_up_audit(is_complete=False)
    text = " ".join(printed(audit_summary(audit)).split())
    for part in (*audit.verdict, audit.limits, audit.caveats[0].message, "not StarCraft II"):
        assert part in text
    assert "Clean 95.0% [91.0, 97.3]" in text
    assert "Skipped obs-pgd" in text


def test_a_record_summary_leaves_out_what_is_missing_and_the_bookkeeping():
    threat = Threat(victims=(0, 2), budget=3, start=(2, 5))
    text = " ".join(printed(record_summary(evaluation(attack="opt", threat=threat))).split())
    assert "Wins 95.0% [91.0, 97.3]" in text
    assert "agents 0, 2; up to 3 hits; start 2–5" in text
    assert "Seed 12345" in text
    assert not any(word in text for word in ("None", "AUC", "v77"))


def test_a_record_summary_lists_names_and_nested_results():
    class Nested(Record):
        names: dict[str, str]
        before: Audit
        after: Evaluation

    record = Nested(names={"a_b": "first"}, before=made_up_audit(), after=evaluation())
    lines = [" ".join(line.split()) for line in printed(record_summary(record), 400).splitlines()]
    assert {"a_b first", "After", "Wins 95.0% [91.0, 97.3]"} <= set(lines)
    assert f"Before {' '.join(record.before.verdict)}" in lines


def lines_of(record):
    lines = (" ".join(line.split()) for line in printed(record_summary(record)).splitlines())
    return [line for line in lines if line.strip("─")]


def test_a_study_leads_with_its_results():
    study = Study(title="", jobs=8, reused=3, ran=5, seconds=2, report="r", results=made_up_study())
    lines = lines_of(study)
    assert lines[1].startswith("runs/a/team in battle:3m")
    assert lines[2:5] == [
        "Attack Victims Wins Return Hits used Timeouts",
        "none – 95.0% −11.5 0 0%",
        "opt agent 0 50.0% −25.0 2.00 0%",
    ]
    assert lines[-2:] == ["Jobs: 5 ran, 3 reused, in 2.00 s.", "Report: r"]
    assert "agents 0, 2" in html_for(study)


def test_hardening_leads_with_its_verdict_and_both_teams_counts():
    audits = [("original", made_up_audit()), ("hardened", made_up_audit(scale=0.4))]
    first, second = (ComparedAudit.of(*labelled) for labelled in audits)
    fields = {"verdict": "It worked.", "worked": True, "team": "t", "report": "r"}
    lines = lines_of(Hardened(first=first, second=second, audits=audits, **fields))
    assert lines[0] == "It worked."
    assert "with a copy of the simulator 1 4" in lines[:8]
    assert any(re.match(r"1 47.5% .*76.0%", line) for line in lines)
    assert not {"First", "Second"} & set(lines)


def test_the_terminal_shows_markup_and_escapes_as_text():
    name = "[red]x[/] :smile: \x1b[2J\x9b"
    for summary in record_summary(evaluation(team=name)), audit_summary(made_up_audit(team=name)):
        assert r"[red]x[/] :smile: \x1b[2J\x9b" in printed(summary)


def test_the_terminal_loads_neither_matplotlib_nor_jinja():
    code = "import sys, turncoat.report.terminal; print({'matplotlib', 'jinja2'} & {*sys.modules})"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "set()"


def test_notebook_views_are_whole_and_inert():
    audit = made_up_audit(names=HOSTILE, is_complete=False)
    page = html_for(audit)
    assert all(part in page for part in (audit.verdict[0], "Caveat", "<svg", "Hits to break"))
    plain = html_for(evaluation(team=HOSTILE[0]))
    assert "95.0%" in plain
    for html in page, plain:
        assert "&lt;script&gt;" in html
        assert "<script" not in html
