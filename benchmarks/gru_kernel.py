"""Whether the fused GRU earns its place: training speed with it and with PyTorch's, in one run."""

import time
from unittest import mock

from recording import record

from turncoat.core.runtime import computing_on
from turncoat.envs import make_env
from turncoat.learn.algorithms import ALGORITHMS
from turncoat.learn.coach import Coach, new_model
from turncoat.nets import agent, gru

ROUNDS = 8


def pytorch_step(cell, inputs, previous):
    return cell(inputs, previous)


def steps_per_second(env):
    settings = ALGORITHMS["qmix"].settings
    coach = Coach(env, new_model(env.spec, settings, 0), agent.InputLayout(), settings, 0)
    coach.play_round()
    steps, started = coach.steps, time.process_time()
    for _ in range(ROUNDS):
        coach.play_round()
    return round((coach.steps - steps) / (time.process_time() - started))


with computing_on("cpu"):
    for name in ("3m", "2s3z", "8m"):
        env = make_env(f"battle:{name}")
        fused = steps_per_second(env)
        with mock.patch.multiple(agent, gru_step=pytorch_step, gru_unroll=gru.pytorch_unroll):
            plain = steps_per_second(env)
        record(
            "gru_kernel", name, {"fused": fused, "pytorch": plain, "ratio": round(fused / plain, 2)}
        )
