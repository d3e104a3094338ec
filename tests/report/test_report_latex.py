"""Tables as LaTeX."""

import re
import shutil
import subprocess

import pytest

from support import FIXTURES
from support.reports import HOSTILE, made_up_audit, made_up_study
from turncoat.analysis.audit_results import read_audit
from turncoat.report import comparison, study_tables
from turncoat.report.latex import latex
from turncoat.report.sections import SECTIONS
from turncoat.report.tables import Table
from turncoat.report.wording import Estimate, Origin

ORIGIN = Origin("ours", ("tree:1",))


def long_and_wide(rows):
    cells = [
        {"Row": f"row {row}"}
        | {f"Column {n}": Estimate(1000 * row + n, (-12345, 999999)) for n in range(12)}
        for row in range(1, rows + 1)
    ]
    return Table.of("t", "Title", cells, ORIGIN, "A long note. " * 20)


def test_a_small_table_is_one_float_with_its_intervals_in_line():
    rows = [{"Play": "a", "Wins": Estimate(0.12345, (0.1, 0.15), is_rate=True)}, {"Play": "b"}]
    text = latex(Table.of("t", "Title", rows, ORIGIN))
    assert "a & 12.3\\% {[}10.0, 15.0{]} \\\\\nb & -- \\\\\n" in text
    assert "{Title. Brackets hold 95\\% intervals. Team ours, measured in tree:1.}" in text
    assert text.count(r"\begin{table}") == 1


def test_a_caption_promises_no_intervals_that_the_table_lacks():
    assert "interval" not in latex(Table.of("t", "T", [{"Wins": Estimate(0.5)}], ORIGIN))


def test_users_text_is_escaped():
    rows = [{"A": r"\input{x} $x$ & 5% #1_^~"}, {"A": "[1in]"}]
    text = latex(Table.of("t", "T", rows, Origin(r"\team", (r"\env",))))
    escaped = r"\textbackslash{}input\{x\} \$x\$ \& 5\% \#1\_\textasciicircum{}\textasciitilde{} \\"
    assert escaped in text
    assert "\n{[}1in{]}" in text
    assert r"\env" not in text and r"\team" not in text


def test_the_parts_of_a_large_table_hold_every_value_once_beside_its_rows_name():
    lines = [line for line in latex(long_and_wide(70)).splitlines() if line.startswith("row ")]
    found = [
        (int(line.split()[1]), int(value.replace(",", "")))
        for line in lines
        for value in re.findall(r"\{r\}\{([\d,]+)", line)
    ]
    assert sorted(found) == [(row, 1000 * row + n) for row in range(1, 71) for n in range(12)]
    assert len(lines) > 70


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs texlive-latex-recommended")
@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_every_table_fits_an_articles_page(tmp_path, columns):
    path = "/data/WWW_EXPERIMENTS/" + "a-long-folder/" * 12
    names = (path, "W" * 70, *HOSTILE[:5])
    audits = [read_audit(FIXTURES / "audit"), made_up_audit(agents=25, actions=31, names=names)]
    sides = comparison.sides_of(list(zip(names, audits, strict=False)))
    tabulators = [part.tabulate for one in SECTIONS for part in one.parts if part.tabulate]
    tables = [tabulate(audit) for audit in audits for tabulate in tabulators]
    tables += [comparison.counts(sides), comparison.by_budget(sides), long_and_wide(400)]
    for seeds in (0,), (0, 1, 2, 3, 4):
        tables += study_tables.tables(made_up_study([path], seeds).series)
    body = "".join(rf"{latex(table)}\clearpage" + "\n" for table in tables if table.rows)
    start = rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "all.tex").write_text(f"{start}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert re.findall("^!.*|Overfull.*|Float too large.*", run.stdout, re.M) == []
    assert run.returncode == 0
