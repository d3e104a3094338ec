import csv
import json
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

import turncoat
from support import FIXTURES
from support.commands import command_of, run
from support.games import Repeated
from support.shields import Shields
from turncoat.learn.algorithms import ALGORITHMS
from turncoat.learn.trainer import Trainer
from turncoat.rollout import play
from turncoat.store.teams import read_card
from turncoat.util.errors import InputError

SMALL = {"hidden": 8, "round_episodes": 2, "batch_episodes": 2}
FAMILIES = [
    "battle:3m",
    "tag",
    "foraging:3s-8x8-5p-4f-coop",
    "tree:1",
    "pettingzoo:mpe2.simple_speaker_listener_v4?max_cycles=4",
    "gym:rware:rware-tiny-2ag-v2?max_steps=4",
    "support.games:smac_style",
]


@pytest.mark.parametrize("env", FAMILIES)
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_learns_on_every_family(algo, env, tmp_path, monkeypatch):
    monkeypatch.setattr("turncoat.core.env.Env.affordable", lambda *_, **__: 2)
    result = turncoat.train(env, algo=algo, steps=70, settings=SMALL, out=tmp_path)
    with (tmp_path / "curve.csv").open() as file:
        last = list(csv.DictReader(file))[-1]
    assert result.steps >= 70 and float(last["updates"]) > 0 and float(last["loss"]) != 0
    assert np.isfinite(turncoat.evaluate(tmp_path, env=env, episodes=2).return_mean)


@pytest.mark.parametrize(("algo", "payoff"), [("qtran", 8), ("vdn", 0), ("qmix", 0)])
def test_only_qtran_solves_its_papers_matrix_game(algo, payoff, tmp_path, monkeypatch):
    """As in the paper, the joint actions are explored uniformly throughout."""
    trainers = []
    monkeypatch.setattr(
        "turncoat.training.from_scratch.Trainer",
        lambda *args: trainers.append(Trainer(*args)) or trainers[0],
    )
    settings = {"final_exploration": 1, "hidden": 16, "batch_episodes": 64, "round_episodes": 64}
    turncoat.train("tree:matrix", algo=algo, steps=5000, settings=settings, out=tmp_path)
    # The team at the end of training, since the stored one is the best seen on the way.
    assert turncoat.evaluate(trainers[0].team, env="tree:matrix", episodes=1).return_mean == payoff


@pytest.mark.parametrize("algo", ["qmix", "vdn", "iql", "qtran", "maa2c", "mappo"])
def test_default_settings_solve_a_small_game_and_stop_there(algo, tmp_path):
    env = Repeated(
        lambda actions, step, coins: (actions == step[:, None]).sum(axis=1),
        steps=3,
        agents=2,
        actions=3,
    )
    result = turncoat.train(env, algo=algo, until_return=5.7, steps=200_000, out=tmp_path)
    assert result.reached and result.return_mean >= 5.6 and result.steps < 100_000


def test_the_same_seed_trains_the_same_team(tmp_path):
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        turncoat.train("battle:3m", steps=200, settings=SMALL, seed=seed, out=tmp_path / name)
    first, again, other = (
        read_card(tmp_path / name).checksum for name in ("first", "again", "other")
    )
    assert first == again != other


def test_the_best_checkpoint_is_kept(tmp_path):
    for seed in range(12):  # until a run ends below its best
        out = tmp_path / str(seed)
        turncoat.train("tree:2", steps=300, settings=SMALL | {"lr": 0.1}, seed=seed, out=out)
        with (out / "curve.csv").open() as file:
            returns = [float(row["return_mean"]) for row in csv.DictReader(file)]
        if returns[-1] < max(returns):
            break
    assert returns[-1] < turncoat.evaluate(out, episodes=1).return_mean == max(returns)


def test_training_resumes_after_a_kill(tmp_path):
    options = ["--steps", "600", *(f"--set={name}={value}" for name, value in SMALL.items())]
    command = [
        sys.executable,
        "-m",
        "turncoat",
        "train",
        "tree:2",
        *options,
        "--out",
        tmp_path,
        "--json",
    ]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "curve.csv").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    before = (tmp_path / "curve.csv").read_text()
    assert not (tmp_path / "result.json").exists()

    resumed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Resuming from step" in resumed.stderr
    assert json.loads(resumed.stdout)["steps"] == 600
    assert (tmp_path / "curve.csv").read_text().startswith(before)


def test_a_resumed_actor_critic_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    options = {"algo": "mappo", "steps": 400, "settings": SMALL}
    turncoat.train("tree:2", out=tmp_path / "whole", **options)
    play_round = Trainer.play_round

    def interrupted(trainer):
        if trainer.steps > 210:
            raise KeyboardInterrupt
        return play_round(trainer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "play_round", interrupted)
        turncoat.train("tree:2", out=tmp_path / "broken", **options)
    turncoat.train("tree:2", out=tmp_path / "broken", **options)
    assert read_card(tmp_path / "broken").checksum == read_card(tmp_path / "whole").checksum


def test_rewards_in_double_precision_train_the_same_team(tmp_path, monkeypatch):
    def train(dtype):
        def cast(*arguments, **options):
            episodes = play(*arguments, **options)
            return replace(episodes, rewards=episodes.rewards.astype(dtype))

        monkeypatch.setattr("turncoat.learn.trainer.play", cast)
        turncoat.train("battle:3m", steps=200, settings=SMALL, out=tmp_path / dtype)
        return read_card(tmp_path / dtype).checksum

    assert train("float32") == train("float64")


def test_a_team_trained_against_our_own_prey_opens(tmp_path):
    turncoat.train("tag", opponent="own", steps=50, settings=SMALL, out=tmp_path)
    assert turncoat.evaluate(tmp_path, episodes=2).episodes == 2


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("folder", ["stopped/vdn", "stopped/mappo"])
def test_a_learner_that_a_release_stored_resumes(release, folder, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / release / folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(
        "turncoat.training.from_scratch.output_folder", lambda *_: nullcontext(tmp_path)
    )
    before = (tmp_path / "curve.csv").read_text()
    result = run(*command_of(folder), "--out", tmp_path)
    assert result.exit_code == 0 and "Resuming from step 48" in result.stderr
    after = (tmp_path / "curve.csv").read_text()
    assert after.startswith(before) and len(after) > len(before)


def test_a_finished_run_is_reused_only_for_the_same_environment(tmp_path):
    first, again = (
        turncoat.train(Shields(), steps=20, settings=SMALL, out=tmp_path) for _ in range(2)
    )
    assert first == again
    with pytest.raises(InputError, match="another run"):
        turncoat.train(Shields(scale=-1), steps=20, settings=SMALL, out=tmp_path)


def test_a_diverging_loss_stops_training_with_a_message(tmp_path):
    env = Repeated(lambda actions, step, coins: 1e38 * coins, steps=2)
    with pytest.raises(InputError, match="NaN or infinite"):
        turncoat.train(env, steps=500, settings=SMALL | {"largest_return": None}, out=tmp_path)


def test_the_curve_goes_to_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    turncoat.train("tree:1", steps=100, settings=SMALL, tensorboard=True, out=tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("return_mean")
    assert sorted(event.step for event in events) == list(range(10, 101, 10))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_training_on_cuda(algo, tmp_path):
    turncoat.train("battle:3m", algo=algo, steps=500, settings=SMALL, device="cuda", out=tmp_path)
    on_gpu, on_cpu = (
        turncoat.evaluate(tmp_path, episodes=50, device=name) for name in ("cuda", "cpu")
    )
    assert on_gpu.return_mean == pytest.approx(on_cpu.return_mean, abs=0.5)


def test_qmix_learns_3m(tmp_path):
    assert (
        turncoat.train("battle:3m", until_win_rate=0.9, steps=500_000, out=tmp_path).win_rate > 0.87
    )
