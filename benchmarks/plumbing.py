"""What each hand-written part saves, in CPU seconds: python benchmarks/plumbing.py

Each case runs in turns with and without one part, and the medians are printed.
"""

import statistics
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from unittest import mock

import torch

from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.learn.algorithms import ALGORITHMS
from turncoat.learn.optimiser import Adam, RMSprop
from turncoat.learn.trainer import Trainer, new_model
from turncoat.nets import agent, gru, stepping
from turncoat.rollout import play
from turncoat.util.runtime import computing_on

TURNS = 5
IMPORT = """
import contextlib, time
from turncoat.util.importing import lasting_imports
with {}():
    import turncoat.api.evaluate
print(time.process_time())
"""
FIRST_OPTIMISER = """
import time, torch
from turncoat.learn.optimiser import Adam
start = time.process_time()
{}([torch.nn.Parameter(torch.zeros(1))], 0.1)
print(time.process_time() - start)
"""


def trainer_on(name, algo):
    env, settings = make_env(name), ALGORITHMS[algo].settings
    return Trainer(env, new_model(env.spec, settings, 0), agent.InputLayout(), settings, 0)


def seconds(work, repeats=1, context=nullcontext):
    with context():
        start = time.process_time()
        for _ in range(repeats):
            work()
        return (time.process_time() - start) / repeats


def in_a_process(code):
    return float(subprocess.check_output([sys.executable, "-c", code]))


def compare(name, ours, plain, turns=TURNS):
    with_it, without = map(
        statistics.median, zip(*((ours(), plain()) for _ in range(turns)), strict=True)
    )
    print(f"{name}: {with_it:.3g} s with it, {without:.3g} s without", flush=True)


def packed_gru(cell, inputs, batch_sizes):
    weights = [cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh]
    start, sizes = inputs.new_zeros(1, batch_sizes[0], cell.hidden_size), torch.tensor(batch_sizes)
    return torch.gru(inputs, sizes, start, weights, True, 1, 0.0, True, False)[0]


def networks():
    for name in ("3m", "2s3z"):
        trainer = trainer_on(f"battle:{name}", "qmix")
        seconds(trainer.play_round, 2)
        for label, unroll in {"GRUCell": gru.pytorch_unroll, "packed GRU": packed_gru}.items():
            plain = partial(mock.patch.object, agent, "gru_unroll", unroll)
            timed = partial(seconds, trainer.play_round, 1)
            compare(f"Fused GRU against {label}, a round on {name}", timed, partial(timed, plain))
        seeds = episode_seeds(0, "test", 256)
        timed = partial(seconds, partial(play, trainer.env, trainer.team, seeds), 2)
        plain = partial(mock.patch.object, stepping, "AgentNet", None)
        compare(f"Compiled step, 256 episodes of {name}", timed, partial(timed, plain))


def optimisers():
    fused = partial(torch.optim.Adam, fused=True)
    for kind, theirs in (Adam, fused), (RMSprop, torch.optim.RMSprop):
        weights = list(trainer_on("battle:3m", "qmix").learner.model.parameters())
        ours = kind(weights, 1e-3)
        ours.state["steps"] += 1
        vector = torch.nn.Parameter(ours.vector)
        vector.grad = torch.randn(len(vector))
        compare(
            f"{kind.__name__}, one move of {len(vector):,} weights",
            partial(seconds, partial(ours._move, vector.grad), 200),
            partial(seconds, theirs([vector], 1e-3).step, 200),
        )
    first = (partial(in_a_process, FIRST_OPTIMISER.format(k)) for k in ("Adam", "torch.optim.Adam"))
    compare("Our optimisers, the first one made", *first, turns=3)


def imports():
    ways = "lasting_imports", "contextlib.nullcontext"
    compare("Paused collector", *(partial(in_a_process, IMPORT.format(way)) for way in ways), 3)


if __name__ == "__main__":
    with computing_on("cpu"):
        networks()
        optimisers()
    imports()
