"""An attack from outside the package works wherever a built-in one does."""

import csv
import json
from pathlib import Path

import pytest

import turncoat
from support.commands import TINY, refusal, result_of
from turncoat.audits.suite import PRESETS
from turncoat.core.attack import Attack, Proposal

# Clean play earns 0 and random play -1.5. Action 2 by agent 1 on step 3 alone costs 13.5.
CODE = '''
import numpy as np, torch
from support.games import FirstActionTeam, Repeated
from turncoat.attacks.kind import AttackKind, Saved
from turncoat.core.attack import LEAVE, Attack, Proposal

def env():
    pay = lambda actions, step, _: -13.5 * (step == 3) * (actions[:, 1] == 2)
    return Repeated(pay, steps=5, agents=2, actions=9)

def team():
    return FirstActionTeam()

class Late(Attack):
    """Forces one action on one step."""
    sees = ("observation",)
    def __init__(self, action=2, step=3):
        self.action, self.step = action, step
    def propose(self, view, memory):
        due = (view.step == self.step) & (view.victims == 1)
        return Proposal(np.where(due, self.action, LEAVE)), memory

def tuned(context, step=3):
    return min((Late(action, step) for action in range(9)), key=lambda a: context.standing(a, 2))

STORED = AttackKind(
    "kept", None, "stores what it found", tuned,
    save=lambda attack: Saved({}, weights={"action": torch.tensor([attack.action])}),
    load=lambda context, saved: Late(int(saved.weights["action"])),
)

def broken():
    return Late(action="two")
'''
TEAM = ["mine.py:team", "--env", "mine.py:env"]


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch, no_charts):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "tiny", TINY)
    Path("mine.py").write_text(CODE)


@pytest.mark.parametrize(
    ("attack", "name", "left"),
    [
        ("Late", "Late", -13.5),
        ("Late?step=2", "Late", 0),
        ("tuned", "tuned", -13.5),
        ("STORED", "kept", -13.5),
    ],
)
def test_it_is_evaluated_and_stored_under_its_own_name(attack, name, left):
    given = ["--attack", f"mine.py:{attack}", "--victims", "any"]
    result = result_of("evaluate", *TEAM, *given, "--episodes", 2)
    assert (result["attack"], result["return_mean"]) == (name, left)
    assert result_of("fit-attack", *TEAM, *given, "--out", "out")["return_mean"] == left
    assert "runs that code" in refusal("evaluate", *TEAM, "--attack", "out")
    again = result_of("evaluate", *TEAM, *given[:2], "--fitted", "out", "--episodes", 2)
    assert (again["attack"], again["return_mean"], again["threat"]["victims"]) == (name, left, None)


def test_an_edit_to_it_is_never_taken_for_the_stored_fit():
    words = "fit-attack", *TEAM, "--attack", "mine.py:tuned", "--out", "out"
    assert result_of(*words) == result_of(*words)
    Path("mine.py").write_text(CODE.replace("range(9)", "range(2)"))
    assert "another run" in refusal(*words)


def test_it_counts_in_an_audit_and_so_does_a_stored_one(monkeypatch):
    rules = [entry for entry in turncoat.audits.suite.SUITE if entry.name == "dense-worst"]
    monkeypatch.setattr("turncoat.audits.suite.SUITE", rules)
    audit = "audit", *TEAM, "--preset", "tiny", "--workers", 1
    assert result_of(*audit, "--out", "plain")["hits_to_break"] is None
    result = result_of(*audit, "--attack", "mine.py:STORED", "--out", "own")
    assert (result["hits_to_break"], result["headline"]["point"]["attack"]) == (1, "kept")
    assert result["attacks"]["kept"][0]["performance"]["return_mean"] == -13.5
    assert "stores what it found" in result["summaries"]["kept"]
    assert json.loads(Path("own/attackers/kept-1/attack.json").read_text())["attack"] == "kept"

    result_of("fit-attack", *TEAM, "--attack", "random", "--probability", 1, "--out", "old")
    assert "stored-old" in result_of(*audit, "--attack", "old", "--out", "stored")["attacks"]


def test_it_runs_in_a_study(monkeypatch):
    Path("study.toml").write_text(
        'teams = "mine.py:team"\nenvs = "mine.py:env"\nepisodes = 2\nvictims = "any"\n'
        'attacks = ["mine.py:STORED", "mine.py:Late", "mine.py:Late?step=2"]'
    )
    assert result_of("study", "study.toml", "--workers", 1, "--out", "out")["failed"] == 0
    rows = csv.DictReader(Path("out/results.csv").read_text().splitlines())
    assert {row["attack"]: float(row["return_mean"]) for row in rows} == {
        "none": 0,
        "kept": -13.5,
        "Late": -13.5,
        "Late?step=2": 0,
    }


def test_an_object_goes_by_its_class():
    class Always(Attack):
        sees = ("observation",)

        def propose(self, view, memory):
            return Proposal(2), memory

    result = turncoat.evaluate("mine.py:team", env="mine.py:env", attack=Always(), victims=1)
    assert (result.attack, result.return_mean, result.hits_mean) == ("Always", -13.5, 5)


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        ("broken", "The attack's propose failed"),
        ("env", "A Repeated is not an attack"),
        ("Late?stp=1", "no use for"),
        ("Lat", "Did you mean 'Late'"),
    ],
)
def test_its_faults_are_bad_input(attack, message):
    assert message in refusal("evaluate", *TEAM, "--attack", f"mine.py:{attack}", "--episodes", 2)
