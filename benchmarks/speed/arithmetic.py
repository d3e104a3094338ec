"""Evaluation and learning against the machine's matrix-product rate, and the fused GRU's gain."""

import time
from functools import partial
from itertools import product
from statistics import mean
from unittest import mock

import numpy as np
import torch
from cases import CASES
from probe import cpu_seconds

import turncoat
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.learn.algorithms import ALGORITHMS
from turncoat.learn.trainer import Trainer, new_model
from turncoat.monitor import load_monitor
from turncoat.nets import agent, gru
from turncoat.rollout import play_batches
from turncoat.store.subject import open_subject
from turncoat.util.runtime import computing_on

MATRIX_SIZE = 1024
SECONDS = 1.0
MONITORED_EPISODES = 1000


def matrix_rate():
    """The best float32 GFLOP/s of one product, by PyTorch's BLAS or by NumPy's."""
    square = np.random.default_rng(0).random((MATRIX_SIZE, MATRIX_SIZE), np.float32)
    with computing_on("cpu"):
        seconds = min(
            cpu_seconds(lambda matrix=matrix: matrix @ matrix)[1]
            for matrix in 8 * [square, torch.from_numpy(square)]
        )
    return 2 * MATRIX_SIZE**3 / seconds / 1e9


def forward_flops(net):
    """Of one row through every weight matrix. Biases, activations and gates count for nothing."""
    return 2 * sum(weight.numel() for weight in net.parameters() if weight.ndim == 2)


def backward_flops(net, inputs):
    """Two products for each matrix, but one for those that read the data: it needs no gradient."""
    first_layers = [weight for weight in net.parameters() if weight.shape[1:] == (inputs,)]
    return 2 * forward_flops(net) - 2 * sum(weight.numel() for weight in first_layers)


def evaluation(team, monitor, episodes):
    """The steps and GFLOP a second of `evaluate`, loading and summing up included."""
    turncoat.evaluate(team, monitor=monitor, episodes=2)
    result, seconds = cpu_seconds(
        partial(turncoat.evaluate, team, monitor=monitor, episodes=episodes)
    )
    with open_subject(Source(team)) as subject:
        flops = np.full(subject.spec.n_agents, forward_flops(subject.team.nets[0]))
        if monitor:
            for observer, net in load_monitor(monitor).predictors.nets.items():
                flops[observer] += forward_flops(net)
        seeds = episode_seeds(0, "evaluation", episodes)
        steps, total = 0, 0
        for batch in play_batches(subject.env, subject.team, seeds):
            steps += int(batch.lengths.sum())
            total += int(batch.alive.sum(axis=(0, 1)) @ flops)
    assert steps == result.steps, "The FLOPs were counted on other episodes than those timed."
    return steps / seconds, total / seconds / 1e9


def new_coach(env_name, algo, **changes):
    """As `train` sets it up."""
    env, algorithm = make_env(env_name), ALGORITHMS[algo]
    settings = algorithm.settings_for(env, algorithm.steps).model_copy(update=changes)
    layout = agent.InputLayout(last_action=settings.last_action)
    return Trainer(env, new_model(env.spec, settings, 0), layout, settings, 0)


def learning_flops(model, trajectory, plain_passes, gradient_passes):
    """The agents run where they are alive, and the mixer or critic on each step."""
    steps = len(trajectory.rewards) - 1
    head = model["mixer"] if "mixer" in model else model["critic"]
    parts = [
        (model["agents"], int(trajectory.alive.sum()), trajectory.inputs.shape[1]),
        (head, steps, trajectory.state.shape[1]),
    ]
    return sum(
        rows * (plain_passes + gradient_passes) * forward_flops(net)
        + rows * gradient_passes * backward_flops(net, inputs)
        for net, rows, inputs in parts
    )


def learning(env_name, algo):
    """The updates and GFLOP a second of a learner, sampling and the optimiser included."""
    with computing_on("cpu"):
        trainer = new_coach(env_name, algo)
        learner, settings, learn = trainer.learner, trainer.settings, trainer.learner.learn
        replay, rounds = [], []

        def timed_learn(fresh):
            loss, seconds = cpu_seconds(partial(learn, fresh))
            # The plain pass is the target network's, or the one that fixes PPO's old policy.
            if algo == "qmix":
                replay.extend(learning_flops(learner.model, one, 1, 1) for one in fresh)
                sampled = settings.round_updates * settings.batch_episodes
                flops = sampled * mean(replay[-settings.replay_episodes :])
            else:
                flops = sum(learning_flops(learner.model, one, 1, settings.epochs) for one in fresh)
            rounds.append((seconds, flops))
            return loss

        learner.learn = timed_learn
        trainer.play_round()
        updates, started = learner.updates, time.process_time()
        while time.process_time() - started < SECONDS:
            trainer.play_round()
    seconds, flops = np.sum(rounds[1:], axis=0)
    return (learner.updates - updates) / seconds, flops / seconds / 1e9


def shares(folders):
    """The machine's rate is taken again for each case, since it drifts with the clock speed."""
    rows = []
    for name, folder in folders.items():
        case, team, machine = CASES[name], f"{folder}/team", matrix_rate()
        episodes = case.episodes * (1 if case.is_slow else 4)
        measured = {
            ("Evaluation", "steps"): evaluation(team, None, episodes),
            ("With a monitor", "steps"): evaluation(team, f"{folder}/monitor", episodes // 4),
            ("QMIX's learner", "updates"): learning(case.env, "qmix"),
            ("MAPPO's learner", "updates"): learning(case.env, "mappo"),
        }
        rows += [(name, *work, *rates, machine) for work, rates in measured.items()]
    return rows


def monitoring(teams):
    """A monitor costs the same to run however little it was trained."""
    rows, machine = [], matrix_rate()
    for index, (team, watch) in enumerate(product(teams, ("0", "all"))):
        out = f"brief-monitor-{index}"
        turncoat.fit_monitor(
            team, watch=watch, episodes=10, calibration_episodes=20, updates=1, out=out
        )
        rows.append((team, watch, evaluation(team, out, MONITORED_EPISODES)[0], machine))
    return rows


def gru_gains(envs):
    """QMIX's updates a second with the fused GRU, and with PyTorch's cell."""
    fused = [learning(env, "qmix")[0] for env in envs]
    with mock.patch.object(agent, "gru_unroll", gru.pytorch_unroll):
        plain = [learning(env, "qmix")[0] for env in envs]
    return list(zip(envs, fused, plain, strict=True))
