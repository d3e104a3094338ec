"""Every numeric option of every command, and of its function, at values that make no sense."""

import inspect
import math
from pathlib import Path

import numpy as np
import pytest
import torch

import turncoat
from support.commands import TEAM, refusal, result_of
from turncoat.api.options import COMMAND_OPTIONS
from turncoat.learn.algorithms import ALGORITHMS
from turncoat.util.options import number_type

pytestmark = pytest.mark.usefixtures("released")
NEVER = [math.nan, math.inf, -math.inf, 10**30, -(10**30)]
POSITIVE, NOT_NEGATIVE = [0, -1, *NEVER], [-1, *NEVER]
# The values to refuse, and what else must be given for the option to be of any use.
OPTIONS = {
    "seed": ([math.nan, math.inf], {}),  # any whole number is a seed
    "workers": (POSITIVE, {}),
    "episodes": (POSITIVE, {}),
    "steps": (POSITIVE, {"attack": "opt"}),
    "budget": (NOT_NEGATIVE, {"attack": "opt"}),
    "rollouts": (POSITIVE, {"attack": "lookahead"}),
    "require_hits": (POSITIVE, {}),
    "time": (POSITIVE, {}),
    "break_at": ([2, *POSITIVE], {}),
    "window": (POSITIVE, {"score": "normality"}),
    "calibration_episodes": (POSITIVE, {}),
    "updates": (POSITIVE, {}),
    "false_alarm_rate": ([1, *POSITIVE], {}),
    "epsilon": (NOT_NEGATIVE, {"attack": "obs-pgd"}),
    "strength": ([2, *POSITIVE], {"attack": "random"}),
    "probability": ([2, *NOT_NEGATIVE], {"attack": "random"}),
    "threshold": (NEVER, {"attack": "gap"}),
    "hits": (NOT_NEGATIVE, {"attack": "gap"}),
    "penalty": (NOT_NEGATIVE, {"attack": "opt"}),
    "detection_rate": ([2, *NOT_NEGATIVE], {"attack": "dyn", "monitor": "monitors/evidence"}),
    "until_win_rate": ([2, *NOT_NEGATIVE], {}),
    "until_return": (NEVER, {}),
}
ARGUMENTS = {"train": "battle:3m", "study": "study.toml"}
CASES = [
    (command.replace("_", "-"), option, number_type(field) is int)
    for command, model in COMMAND_OPTIONS.items()
    for option, field in model.model_fields.items()
    if number_type(field)
]


@pytest.fixture
def no_work(monkeypatch):
    """A number that gets through fails the test at once, instead of starting a long run."""
    for name in (
        "store.output.FileLock",
        "attacks.learned.opt.AttackerTrainer.__init__",
        "analysis.evaluation.measure",
    ):
        monkeypatch.setattr(f"turncoat.{name}", lambda *_, **__: pytest.fail("work began"))


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize(("command", "option", "is_count"), CASES)
def test_a_senseless_number_is_refused_by_name_before_any_folder_is_made(command, option, is_count):
    values, needs = OPTIONS[option]
    function, flag = getattr(turncoat, command.replace("-", "_")), option.replace("_", "-")
    usual = {"attack": "gap", "out": "new"} if command == "fit-attack" else {"out": "new"}
    taken = inspect.signature(function).parameters
    others = {name: value for name, value in (usual | needs).items() if name in taken}
    argument = ARGUMENTS.get(command, TEAM)
    for value in [*values, "three", True, *[2.5] * is_count]:
        with pytest.raises(turncoat.InputError, match=option):
            function(argument, **others, **{option: value})
    words = [f"--{name}={value}" for name, value in others.items()]
    for value in (values[0], values[-1]):
        assert flag in refusal(command, argument, *words, f"--{flag}={value}")
    assert not Path("new").exists()


def test_the_table_has_no_stale_option():
    assert {option for _, option, _ in CASES} == set(OPTIONS)


@pytest.mark.parametrize("command", ["harden", "fit-attack --attack opt"])
def test_nothing_is_fitted_for_a_budget_of_zero(command):
    assert "--budget" in refusal(*command.split(), TEAM, "--budget", 0, "--out", "new")


@pytest.mark.usefixtures("no_work")
@pytest.mark.parametrize("algo", ["qtran", "mappo"])
def test_a_senseless_learner_setting_is_refused(algo):
    fields = type(ALGORITHMS[algo].settings).model_fields
    numeric = [name for name, field in fields.items() if field.annotation is not bool]
    for name in set(numeric) - {"mixer", "max_grad_norm"}:  # a huge norm turns clipping off
        for value in ("-1", "nan", str(10**30)):
            with pytest.raises(turncoat.InputError, match=name):
                turncoat.train("tree:1", algo=algo, steps=9, settings={name: value}, out="new")
    assert not Path("new").exists()


@pytest.mark.parametrize("kind", [np.int64, float])
def test_counts_may_come_from_numpy_or_be_written_like_1e3(kind):
    def outcome(number):
        counts = {"episodes": 9, "budget": 2, "seed": 3, "workers": 1, "hits": 1}
        given = {name: number(value) for name, value in counts.items()}
        result = turncoat.evaluate("zoo:tree1-optimal", attack="gap", **given)
        return result.model_dump_json(exclude={"seconds"})

    assert outcome(kind) == outcome(int)
    small = {"hidden": kind(4), "round_episodes": 16}
    stored = turncoat.train("tree:matrix", steps=kind(160), settings=small, out="new")
    assert stored.steps == 160


@pytest.mark.parametrize("seed", [-1, 10**30])
def test_any_whole_number_is_a_seed(seed):
    words = "train", "tree:matrix", "--steps", 9, "--seed", seed, "--out", "new"
    assert result_of(*words) == result_of(*words)


def test_a_run_without_gradient_clipping_is_recognised_again():
    words = "train", "tree:matrix", "--steps", 9, "--set", "max_grad_norm=inf", "--out", "new"
    assert result_of(*words) == result_of(*words)


def test_running_out_of_memory_is_explained(monkeypatch):
    def allocate(*_, **__):
        torch.empty(2**58)

    monkeypatch.setattr("turncoat.api.evaluate.evaluate_attack", allocate)
    assert "Out of memory" in refusal("evaluate", TEAM)
