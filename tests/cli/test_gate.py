"""Exit status 1 means that a level was missed, and nothing else."""

import os
import subprocess
import sys

import pytest

from support.commands import TINY, refusal, run
from turncoat.audits.suite import PRESETS

# One hit takes the return from 50 to 11, and a random team gets about 23.
AUDIT = "audit", "zoo:tree2-optimal", "--preset", "tiny", "--workers", "1"


@pytest.fixture(autouse=True)
def tiny(tmp_path, monkeypatch, no_charts):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "tiny", TINY)


def test_the_gate_prints_its_decision():
    passed, failed = (run(*AUDIT, "--out", "out", "--require-hits", hits) for hits in (1, 2))
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert passed.stderr.splitlines()[-1].startswith("Gate passed")
    assert failed.stderr.splitlines()[-1] == "Gate failed: it takes 1 of the 2 hits required."


def test_a_team_that_is_no_better_than_random_fails_any_gate():
    result = run(
        "audit", "random", "--env", "tree:2", *AUDIT[2:], "--out", "out", "--require-hits", 1
    )
    assert result.exit_code == 1 and "no better than a random one" in result.stderr


def test_a_baseline_gates_a_later_audit_of_the_same_kind():
    assert run(*AUDIT, "--out", "first").exit_code == 0
    same = run(*AUDIT, "--out", "same", "--baseline", "first")
    assert same.exit_code == 0 and "no weaker than the baseline" in same.stderr
    worse = run(
        "audit", "random", "--env", "tree:2", *AUDIT[2:], "--out", "worse", "--baseline", "first"
    )
    assert worse.exit_code == 1 and "Gate failed against the baseline" in worse.stderr
    assert "--break-at" in refusal(
        *AUDIT, "--out", "other", "--baseline", "first", "--break-at", 0.1
    )


@pytest.mark.parametrize("error", [KeyError("bug"), EOFError(), SystemExit(1)])
def test_a_crash_has_a_status_of_its_own(error, monkeypatch):
    def crash(*_):
        raise error

    monkeypatch.setattr("turncoat.audits.tasks.measure", crash)
    result = run(*AUDIT, "--out", "out", "--require-hits", 1)
    assert result.exit_code == 3 and type(error).__name__ in result.stderr


@pytest.mark.parametrize("line", ["--help", "list scores", "list scores --json"])
def test_a_closed_pipe_changes_no_status(line):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "turncoat", *line.split()]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
