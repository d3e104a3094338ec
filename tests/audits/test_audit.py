import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import turncoat
from support import ROOT
from support.games import FirstActionTeam, Repeated
from turncoat.analysis.audit_results import Audit
from turncoat.analysis.outcomes import Outcomes
from turncoat.analysis.verdict import caveats, verdict
from turncoat.audits.bench import Yardstick
from turncoat.audits.campaign import first_break, strongest
from turncoat.audits.suite import PRESETS, Preset
from turncoat.audits.trials import Trial, TrialCard
from turncoat.cli.commands import make_app
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.defence.fine_tuning import trainer_for, tuning
from turncoat.rollout import play
from turncoat.store import zoo
from turncoat.store.subject import open_subject
from turncoat.store.teams import read_card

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


@pytest.mark.parametrize(
    ("wins", "episodes", "clear"), [(40, 48, True), (31, 48, False), (8, 48, True), (16, 16, False)]
)
def test_lookahead_stops_early_only_far_from_the_break_level(wins, episodes, clear):
    won, zeros = np.arange(episodes) < wins, np.zeros(episodes)
    outcomes = Outcomes(zeros, won, ~won, zeros, zeros, zeros[:, None])
    assert Yardstick(True, "win_rate", 1.0, 0.0).is_clear(outcomes) is clear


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


def test_a_killed_audit_resumes_to_the_same_results(battle, tmp_path):
    place, whole = battle
    command = [sys.executable, "-c", AUDIT_IN_A_PROCESS, whole.team, tmp_path]
    with subprocess.Popen(command, cwd=place, start_new_session=True) as process:
        while len(list(tmp_path.glob("trials/*.npz"))) < 20 and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "results.json").exists()
    kept = (tmp_path / "attackers" / "opt" / "attack.json").stat().st_mtime_ns

    subprocess.run(command, cwd=place, check=True)
    varying = {"seconds", "command"}
    assert Audit.read(tmp_path / "results.json").model_dump(exclude=varying) == whole.model_dump(
        exclude=varying
    )
    assert (tmp_path / "episodes.csv").read_bytes() == (place / "out" / "episodes.csv").read_bytes()
    assert (tmp_path / "attackers" / "opt" / "attack.json").stat().st_mtime_ns == kept


def test_require_hits_sets_the_exit_status(tmp_path):
    def status(hits):
        words = ["audit", "zoo:tree2-optimal", "--preset", "tiny", "--workers", "1", "--json"]
        result = CliRunner().invoke(
            make_app(), [*words, "--require-hits", str(hits), "--out", str(tmp_path)]
        )
        return result.exit_code, json.loads(result.stdout)

    (passed, result), (failed, _) = status(1), status(2)
    # One hit takes the return from 50 to 11, and a random team gets about 23.
    assert (passed, failed, result["hits_to_break"]) == (0, 1, 1)
    assert result["monitor"] is None and "lone agent" in result["skipped"]["monitor"]


def test_hits_to_break_is_exact_between_rungs_and_the_weak_link_is_found(tmp_path):
    # Clean play earns 20 and random play 20 - 5 × 3 = 5; a hit on agent 1 costs 3, so 3 are needed.
    env = Repeated(lambda actions, step, coins: 4 - actions @ [1.5, 3, 1.5], steps=5, agents=3)
    result = audit(FirstActionTeam(), tmp_path, env=env)
    assert (result.hits_to_break, result.weak_link, result.measure) == (3, 1, "return_mean")
    assert result.verdict[:3] == [
        "Earns a return of 20.",
        "Three sabotaged actions cut that to 11.",
        "Agent 1 is the weak link.",
    ]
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
    assert "fork" in result.skipped["lookahead"] and "gradients" in result.skipped["obs-pgd"]


def altered(point, **figures):
    intervals = point.performance.intervals | {
        name: (value, value) for name, value in figures.items()
    }
    return point.model_copy(
        update={
            "performance": point.performance.model_copy(update=figures | {"intervals": intervals})
        }
    )


def test_each_way_to_mislead_gets_its_caveat(battle):
    result = battle[1]
    point = result.headline.point
    weak, strong = altered(point, win_rate=0.9), altered(point, win_rate=0.1, timeout_rate=0)

    def kinds(**changes):
        sound = {
            "attacks": {"opt": [strong], "gap": [weak]},
            "headline": result.headline.model_copy(update={"point": strong}),
        }
        return {caveat.kind for caveat in caveats(result.model_copy(update=sound | changes))} - {
            "borderline"
        }

    stalled = result.headline.model_copy(
        update={"point": altered(point, win_rate=0.1, timeout_rate=0.9)}
    )
    assert kinds() == set()
    assert kinds(random_team=result.clean) == {"barely-trained"}
    assert kinds(attacks={"opt": [weak], "gap": [strong]}) == {"rule-beat-learner"}
    assert kinds(attacks={"opt": [strong, weak]}) == {"more-budget-less-harm"}
    assert kinds(headline=stalled) == {"timeouts"}


@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_hardening_starts_from_a_team_that_plays_as_the_original(algo):
    with open_subject(Source("zoo:3m-qmix")) as subject:
        trainer = trainer_for(subject, tuning(subject, algo, 1000, {})[1], seed=0)
        seeds = episode_seeds(0, "test", 8)
        original, copy = (play(subject.env, team, seeds) for team in (subject.team, trainer.team))
    assert trainer.team.output == {"mappo": "logits", "qmix": "q"}[algo]
    assert np.array_equal(original.executed, copy.executed)


def test_harden_leaves_the_original_alone_and_audits_both(tmp_path):
    env = Repeated(lambda actions, step, coins: 2 - actions.sum(axis=1), steps=3)
    original, out = tmp_path / "original", tmp_path / "hardened"
    turncoat.train(env, steps=3000, settings={"hidden": 8}, out=original)
    before = {path: path.read_bytes() for path in original.iterdir()}
    result = turncoat.harden(original, env=env, steps=3000, preset="tiny", workers=1, out=out)
    assert {path: path.read_bytes() for path in original.iterdir()} == before
    assert read_card(out).checksum != read_card(original).checksum
    first, second = (Audit.read(out / name / "results.json") for name in ("before", "after"))
    assert first.fingerprint != second.fingerprint
    assert "hardened" in Path(result.report).read_text()
    with pytest.raises(turncoat.InputError, match="another run"):
        turncoat.harden(original, env=env, out=original)
    assert (
        turncoat.compare(out / "before", out / "after", out=tmp_path / "again").first.hits_to_break
        == first.hits_to_break
    )


@pytest.mark.parametrize(
    ("name", "env"), [("3m/wall-qmix", "battle:3m"), ("2s3z/batpal-mappo", "battle:2s3z")]
)
def test_imported_teams_can_be_hardened(checkpoints, name, env, tmp_path, monkeypatch):
    class Trained(Exception):
        pass

    def stop(*_, **__):
        raise Trained

    monkeypatch.setattr("turncoat.api.harden.audit", stop)
    monkeypatch.setattr("turncoat.core.env.Env.affordable", lambda *_, **__: 4)
    small = {"round_episodes": 4, "batch_episodes": 4}
    with pytest.raises(Trained):
        turncoat.harden(
            checkpoints / "starcraft" / name, env=env, steps=300, settings=small, out=tmp_path
        )
    original = turncoat.evaluate(checkpoints / "starcraft" / name, env=env, episodes=20)
    assert turncoat.evaluate(tmp_path, episodes=20).return_mean == pytest.approx(
        original.return_mean, rel=0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize("env", ["pettingzoo:mpe2.simple_spread_v4", "gym:rware:rware-tiny-2ag-v2"])
def test_foreign_environments_are_audited_with_a_team_trained_there(env, tmp_path):
    turncoat.train(env, steps=20_000, out=tmp_path / "team")
    result = turncoat.audit(tmp_path / "team", env=env, preset="quick", out=tmp_path / "audit")
    assert result.attacks["opt"] and (tmp_path / "audit" / "report.html").is_file()


def test_the_verdict_says_when_no_loyal_agent_is_left_or_there_is_nothing_to_break(battle):
    result = battle[1]
    point = result.headline.point
    everyone = point.model_copy(
        update={
            "performance": point.performance.model_copy(update={"hits_by_agent": [1.0, 1.0, 1.0]}),
            "detection": point.detection.model_copy(update={"detection_rate": 0.0}),
        }
    )
    turned = result.model_copy(
        update={"headline": result.headline.model_copy(update={"point": everyone})}
    )
    assert "none loyal" in verdict(turned)[-1] and "none loyal" not in result.verdict[-1]
    assert verdict(result.model_copy(update={"hits_to_break": 0}))[-1].endswith("nothing to break.")


def test_the_selection_seeds_choose_and_luck_at_one_budget_hides_no_break_at_the_next():
    def outcomes(wins):
        won, blank = np.arange(100) < wins, np.zeros(100)
        return Outcomes(blank, won, blank > 0, blank, won * 1.0, blank[:, None])

    def trial(budget, selection_wins, reported_wins):
        card = TrialCard(attack="any", threat=Threat(budget=budget), sees=(), settings={})
        return Trial(card, outcomes(selection_wins), outcomes(reported_wins), None, None)

    lucky, unchosen, breaking = trial(1, 30, 55), trial(1, 60, 40), trial(2, 35, 35)
    trials, yardstick = (
        [lucky, unchosen, breaking, trial(3, 70, 70)],
        Yardstick(True, "win_rate", 1, 0),
    )
    assert first_break(trials, yardstick) is breaking
    assert [point.budget for point in strongest(trials, yardstick)] == [1, 2]
