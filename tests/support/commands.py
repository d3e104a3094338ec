"""Runs the command inside the test's process, on copies of the files that a release stored."""

import io
import json
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

from support import FIXTURES
from turncoat.audits.suite import PRESETS, SIMULATOR, SUITE, Preset
from turncoat.cli.commands import make_app
from turncoat.core.env import Env

RELEASED = FIXTURES / "0.1.0"
MANIFEST = json.loads((RELEASED / "manifest.json").read_text())
TINY = Preset(name="tiny", **MANIFEST["preset"])
TEAM = "zoo:3m-qmix"
COMMAND = typer.main.get_command(make_app())  # built once: that takes longer than a refusal


class Outcome(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run(*words):
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as end:
        COMMAND.main(list(map(str, words)), "turncoat")
    return Outcome(end.value.code, stdout.getvalue(), stderr.getvalue())


def result_of(*words):
    result = run(*words, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*words):
    result = run(*words)
    assert (result.exit_code, result.stdout) == (2, ""), result.stderr
    return result.stderr


def command_of(folder):
    """The words that made one of the stored folders, without its --out."""
    return shlex.split((MANIFEST["finished"] | MANIFEST["stopped"])[folder])


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def released(tmp_path, monkeypatch):
    """The working folder is a copy of the stored files."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))
    monkeypatch.setitem(PRESETS, "tiny", TINY)
    return Path.cwd()


@pytest.fixture
def brief(monkeypatch):
    """Default numbers of episodes and of attackers' steps are cut to a few. No audit plans."""
    monkeypatch.setattr(Env, "affordable", lambda env, *_, **__: 8 if env.is_fast else 2)
    monkeypatch.setattr("turncoat.attacks.learned.opt.default_steps", lambda _: 16)
    quick = [entry for entry in SUITE if entry.level != SIMULATOR]
    monkeypatch.setattr("turncoat.audits.suite.SUITE", quick)


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr("turncoat.report.markup.render", lambda *_, **__: "<html>")
    monkeypatch.setattr("turncoat.report.study_page.MOST_CHARTS", 0)
