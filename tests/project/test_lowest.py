"""What `make lowest` runs on the oldest dependencies: one use of each, through the command."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest
from packaging.version import Version

from support.commands import TEAM, refusal, result_of, run
from support.lowest import lowest_versions


@pytest.mark.parametrize(("name", "lowest"), lowest_versions().items())
def test_no_minimum_is_above_what_is_tested(name, lowest):
    assert Version(version(name)) >= Version(lowest)


@pytest.mark.parametrize("command", ["", "audit", "evaluate", "train", "study", "list"])
def test_help_is_shown(command):
    result = run(*command.split(), "--help")
    assert result.exit_code == 0 and "Usage" in result.stdout


def test_bad_options_are_refused():
    assert "--episodes" in refusal("evaluate", TEAM, "--episodes", 0)
    assert "--episodes" in refusal("evaluate", TEAM, "--episodes", "many")
    assert "--nonsense" in refusal("evaluate", TEAM, "--nonsense")


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        "tag",
        "foraging",
        "vmas:balance",
        "pettingzoo:mpe2.simple_spread_v4",
        "pettingzoo:classic/rps-v2",
    ],
)
def test_an_env_plays(env):
    assert result_of("evaluate", "random", "--env", env, "--episodes", 4)["episodes"] == 4


@pytest.mark.slow
def test_training_logs_and_its_team_is_audited_by_two_processes(tmp_path):
    team, out = tmp_path / "team", tmp_path / "audit"
    result_of("train", "tree:matrix", "--steps", 2000, "--tensorboard", "--out", team)
    assert list(team.rglob("events.out.*"))
    words = "audit", team, "--preset", "quick", "--workers", "2", "--out", out, "--json"
    printed = subprocess.check_output([sys.executable, "-m", "turncoat", *words])
    assert json.loads(printed)["hits_to_break"] == 1
    assert "<svg" in (out / "report.html").read_text(encoding="utf-8")
