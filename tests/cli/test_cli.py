"""The command as users meet it: its JSON, its exit statuses, and bad input."""

import json
import shutil
import subprocess
import sys

import pytest

import turncoat
from support.commands import RELEASED, TEAM, refusal, result_of, run
from turncoat.cli.commands import COMMANDS
from turncoat.store import zoo

BRIEF = ["--episodes", "20"]


@pytest.fixture
def team(tmp_path):
    return shutil.copytree(zoo.FOLDER / "3m-qmix", tmp_path / "équipe [1] (copy)")


def test_help_loads_nothing_heavy():
    heavy = {"torch", "numpy", "pydantic"}
    code = (
        f"import sys, turncoat.cli.commands as c; c.make_app([]); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_evaluate_gives_the_promised_fields():
    monitor = RELEASED / "monitors" / "evidence"
    result = result_of(
        "evaluate", TEAM, "--attack", "Ru-B", "--budget", 3, "--monitor", monitor, *BRIEF
    )
    names = "steps seconds win_rate return_mean length_mean timeout_rate"
    names += " alarm_rate auc time_to_detect named_right"
    assert all(isinstance(result[name], int | float) for name in names.split())
    assert (result["episodes"], result["attack"]) == (20, "gap") and 0 < result["hits_mean"] <= 3
    assert result["intervals"]["auc"][0] <= result["auc"] <= result["intervals"]["auc"][1]
    assert result_of("evaluate", "zoo:tree1-optimal", *BRIEF)["win_rate"] is None


def test_seeds_decide_the_result_and_workers_do_not():
    def outcome(*more):
        result = result_of("evaluate", TEAM, "--attack", "random", "--episodes", 800, *more)
        return {name: value for name, value in result.items() if name not in ("seconds", "seed")}

    assert outcome() == outcome("--workers", 2) != outcome("--seed", 1)


def test_a_zero_budget_gives_the_clean_result():
    clean, idle = (
        result_of("evaluate", TEAM, *BRIEF),
        result_of("evaluate", TEAM, "--attack", "opt", "--budget", 0, *BRIEF),
    )
    assert (idle["return_mean"], idle["steps"], idle["hits_mean"]) == (
        clean["return_mean"],
        clean["steps"],
        0,
    )


def test_a_random_start_lies_in_the_first_half_of_a_clean_episode():
    result = result_of(
        "evaluate", "random", "--env", "tag", "--attack", "random", "--start", "random", *BRIEF
    )
    assert result["threat"]["start"] == [0, 11]


def test_a_stored_attack_keeps_its_threat_and_is_not_fitted_twice(tmp_path):
    words = (
        "fit-attack",
        TEAM,
        "--attack",
        "opt",
        "--victims",
        "1",
        "--budget",
        2,
        "--steps",
        300,
        "--out",
        tmp_path,
    )
    fitted = result_of(*words)
    assert [point["budget"] for point in fitted["curve"]] == [1, 2]
    assert result_of(*words) == fitted
    again = result_of("evaluate", TEAM, "--attack", tmp_path, "--episodes", fitted["episodes"])
    assert fitted["episodes"] == 100  # the fit was briefer than that
    assert fitted["curve"][-1]["return_mean"] == fitted["return_mean"]
    assert (again["threat"], again["return_mean"]) == (fitted["threat"], fitted["return_mean"])
    assert "does not fit" in refusal("evaluate", "random", "--env", "tag", "--attack", tmp_path)
    assert "another run" in refusal(*words, "--seed", 5)


def test_a_missed_training_goal_exits_with_1(tmp_path):
    assert (
        run("train", "tree:1", "--steps", 50, "--until-return", 99, "--out", tmp_path).exit_code
        == 1
    )


@pytest.mark.parametrize(
    ("kind", "name"),
    [("envs", "battle:3m"), ("teams", TEAM), ("attacks", "opt"), ("scores", "normality")],
)
def test_list(kind, name):
    assert name in run("list", kind).stdout and name in result_of("list")[kind]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate zoo:3m-qmux", "Did you mean '3m-qmix'"),
        ("evaluate nowhere/at/all", "no team at"),
        ("evaluate random", "--env"),
        (f"evaluate {TEAM} --env battle:8m", "Use --env battle:3m"),
        (f"evaluate {TEAM} --env battle:3n", "3m"),
        (f"evaluate {TEAM} --attack gapp", "Did you mean 'gap'"),
        (f"evaluate {TEAM} --attack runs/none", "no attack at"),
        (f"evaluate {TEAM} --attack opt --victims 3", "agents 0 to 2"),
        (f"evaluate {TEAM} --attack opt --victims -1", "agents 0 to 2"),
        (f"evaluate {TEAM} --attack opt --victims first", "agent numbers"),
        (f"evaluate {TEAM} --attack opt --victims best:4", "between 1 and 3"),
        (f"evaluate {TEAM} --attack opt --budget -1", "--budget must be"),
        (f"evaluate {TEAM} --attack opt --penalty nan", "--penalty must be"),
        (f"evaluate {TEAM} --attack gap --start 9-2", "--start"),
        (f"evaluate {TEAM} --attack gap --start 60", "too late"),
        (f"evaluate {TEAM} --attack gap --penalty 1", "no use for --penalty"),
        (f"evaluate {TEAM} --attack gap --epsilon 1", "obs-*"),
        (f"evaluate {TEAM} --attack gap --access observation", "needs scores"),
        (f"evaluate {TEAM} --attack random --probability 2", "between 0 and 1"),
        (f"evaluate {TEAM} --attack dyn", "--monitor"),
        (f"evaluate {TEAM} --budget 2", "--attack"),
        (f"evaluate {TEAM} --device abacus", "--device"),
        (f"evaluate {TEAM} --monitor nowhere", "nowhere"),
        ("evaluate random --env tag --attack gap", "only actions"),
        ("evaluate zoo:tree1-optimal --attack obs-pgd", "gradients"),
        ("train tag --algo qmx --out OUT", "Did you mean 'qmix'"),
        ("train tag --until-win-rate 0.9 --out OUT", "no wins"),
        ("train battle:3m --until-win-rate 90 --out OUT", "between 0 and 1"),
        ("train tag --steps 0 --out OUT", "--steps must be"),
        ("train tag --set lr --out OUT", "NAME=VALUE"),
        ("train tag --set hiden=3 --out OUT", "Did you mean 'hidden'"),
        ("train tag --set lr=-1 --out OUT", "lr"),
        (f"audit {TEAM} --preset fast --out OUT", "Unknown preset"),
        (f"audit {TEAM} --require-hits 0 --out OUT", "--require-hits"),
        (f"fit-attack {TEAM} --attack opt --victims 7 --out OUT", "out of range"),
        ("harden zoo:tree1-optimal --out OUT", "cannot be fine-tuned"),
        ("compare nowhere elsewhere --out OUT", "Cannot read"),
        ("list monitors", "Choose from"),
    ],
)
def test_bad_input_is_refused_before_any_folder_is_made(words, message, tmp_path):
    assert message in refusal(*words.replace("OUT", str(tmp_path / "out")).split())
    assert not (tmp_path / "out").exists()


def test_a_card_reads_the_same_however_an_editor_saved_it(team):
    clean = result_of("evaluate", team, *BRIEF)["return_mean"]
    card = team / "team.json"
    card.write_bytes(b"\xef\xbb\xbf" + card.read_bytes().replace(b"\n", b"\r\n"))
    assert result_of("evaluate", card, *BRIEF)["return_mean"] == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": "os:system"}, "runs its code"),
        ({"env": "pettingzoo:this"}, "runs its code"),
        ({"checksum": "0"}, "damaged"),
        ({"layout": {"obs_order": [99] * 30}}, "damaged"),
    ],
)
def test_an_altered_card_is_refused(team, change, message):
    card = team / "team.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    assert message in refusal("evaluate", team)


def test_every_command_is_a_function_of_the_same_name():
    names = list(COMMANDS)
    assert len(names) >= 8 and all(callable(getattr(turncoat, name)) for name in names)
