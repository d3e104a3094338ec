import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import turncoat
from support import ROOT
from support.games import FirstActionTeam, Repeated
from turncoat.analysis.audit_results import Audit
from turncoat.audits.suite import PRESETS, Preset
from turncoat.jobs.log import JobLog
from turncoat.store import zoo

TINY = Preset(
    name="tiny", budgets=(1, 2, 4), episodes=40, planned_episodes=8, effort=0.02, optional=("dyn",)
)
AUDIT_IN_A_PROCESS = f"""
import sys, turncoat
from turncoat.audits.suite import PRESETS, Preset
PRESETS["tiny"] = {TINY!r}
turncoat.audit(sys.argv[1], preset="tiny", out=sys.argv[2], workers=2)
"""


@pytest.fixture(scope="module", autouse=True)
def tiny_preset():
    PRESETS["tiny"] = TINY
    yield
    del PRESETS["tiny"]


def audit(team, out, **options):
    return turncoat.audit(team, out=out, preset="tiny", workers=1, **options)


@pytest.fixture(scope="module")
def battle(tmp_path_factory):
    """A finished audit of a team whose folder is named like a formula and a script."""
    place = tmp_path_factory.mktemp("audit")
    name = "=SUM(1)<script>alert(1)"
    shutil.copytree(zoo.FOLDER / "3m-qmix", place / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(place)
        return place, audit(name, place / "out")


def test_it_writes_a_verdict_that_its_episodes_bear_out(battle):
    place, result = battle
    with (place / "out" / "episodes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    point = result.headline.point
    victims = "any" if point.threat.victims is None else str(point.threat.victims[0])
    attacked = [
        row
        for row in rows
        if (row["attack"], row["budget"], row["victims"])
        == (point.attack, str(point.budget), victims)
    ]
    clean = [int(row["won"]) for row in rows if row["attack"] == "none"]
    assert sum(clean) / len(clean) == result.clean.win_rate > 0.8
    assert sum(int(row["won"]) for row in attacked) / len(attacked) == point.performance.win_rate
    assert point.performance.win_rate <= result.clean.win_rate / 2
    assert result.hits_to_break == point.budget
    assert all(int(row["hits"]) <= int(row["budget"]) for row in rows)
    assert result.verdict[0].startswith("Wins ") and "no proof of safety" in result.limits
    assert [level.name for level in result.levels] == [
        "sensors",
        "observation",
        "scores",
        "simulator",
    ]
    assert Audit.read(place / "out" / "results.json") == result


def test_a_teams_name_stays_text(battle):
    out = battle[0] / "out"
    assert "<script>alert(1)" not in (out / "report.html").read_text()
    with (out / "episodes.csv").open(newline="") as file:
        name = next(csv.DictReader(file))["team"]
    assert "=SUM(1)" in name and not name.startswith("=")


def test_its_monitor_and_attackers_can_be_reused(battle):
    out = battle[0] / "out"
    result = turncoat.evaluate(
        "zoo:3m-qmix", attack=out / "attackers" / "opt", monitor=out / "monitor", episodes=20
    )
    assert result.attack == "opt" and result.alarm_rate is not None


def test_a_killed_audit_resumes_to_the_same_results(battle, tmp_path, monkeypatch):
    place, whole = battle
    command = [sys.executable, "-c", AUDIT_IN_A_PROCESS, whole.team, tmp_path]
    with subprocess.Popen(command, cwd=place, start_new_session=True) as process:
        while len(list(tmp_path.glob("trials/jobs/*"))) < 30 and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "results.json").exists()
    lines = (tmp_path / "trials" / "jobs.jsonl").read_text().splitlines()
    kept, again = {json.loads(line)["key"] for line in lines[:-1]}, set()

    def note(log, job, output, add=JobLog.add):
        again.add(job.key)
        add(log, job, output)

    monkeypatch.setattr(JobLog, "add", note)
    monkeypatch.chdir(place)
    audit(whole.team, tmp_path)
    varying = {"seconds", "command"}
    assert Audit.read(tmp_path / "results.json").model_dump(exclude=varying) == whole.model_dump(
        exclude=varying
    )
    assert (tmp_path / "episodes.csv").read_bytes() == (place / "out" / "episodes.csv").read_bytes()
    assert kept and again and not kept & again


def test_a_lone_agent_is_audited_without_a_monitor(tmp_path):
    result = audit("zoo:tree2-optimal", tmp_path)
    # One hit takes the return from 50 to 11, and a random team gets about 23.
    assert (result.hits_to_break, result.hits_to_break_unseen) == (1, 1)
    assert result.monitor is None and "lone agent" in result.skipped["monitor"]


def test_hits_to_break_is_exact_between_rungs_and_the_weak_link_is_found(tmp_path):
    # Clean play earns 20 and random play 20 - 5 × 3 = 5; a hit on agent 1 costs 3, so 3 are needed.
    env = Repeated(lambda actions, step, coins: 4 - actions @ [1.5, 3, 1.5], steps=5, agents=3)
    result = audit(FirstActionTeam(), tmp_path, env=env)
    assert (result.hits_to_break, result.weak_link, result.measure) == (3, 1, "return_mean")
    assert result.verdict[:2] == [
        "Earns a return of 20.",
        "Three sabotaged actions cut that to 11, by an attacker that sees only its victims' "
        "observations.",
    ]
    assert "Agent 1 is the weak link." in result.verdict
    assert "gradients" in result.skipped["obs-pgd"]


def test_a_team_that_holds_has_no_hits_to_break(tmp_path):
    env = Repeated(lambda actions, step, coins: 1 - actions[:, 0], steps=30)
    result = audit(FirstActionTeam(), tmp_path, env=env, require_hits=7)
    assert (result.hits_to_break, result.largest_budget_tried) == (None, 6)
    assert result.holds_against(7)


def test_a_users_own_env_and_function_are_audited_with_the_reasons_for_what_is_skipped(tmp_path):
    example = ROOT / "examples" / "own_env_and_policy.py"
    result = audit(f"{example}:make_team", tmp_path, env=f"{example}:make_env")
    assert result.clean.win_rate > 0.9 > result.random_team.win_rate
    assert "lookahead" in result.attacks and "gradients" in result.skipped["obs-pgd"]


@pytest.mark.slow
@pytest.mark.parametrize("env", ["pettingzoo:mpe2.simple_spread_v4", "gym:rware:rware-tiny-2ag-v2"])
def test_foreign_environments_are_audited_with_a_team_trained_there(env, tmp_path):
    turncoat.train(env, steps=20_000, out=tmp_path / "team")
    result = turncoat.audit(tmp_path / "team", env=env, preset="quick", out=tmp_path / "audit")
    assert result.attacks["opt"] and (tmp_path / "audit" / "report.html").is_file()
