"""QMIX at matched settings: `pymarlzooplus`'s own training loop, and ours.

Both have PyMARL's networks, Adam, one-step targets and one update on 32 episodes after each round
of play. The clock starts after the first update, and neither side stops to test or save.
"""

import contextlib
import logging
import multiprocessing
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

ROUND_EPISODES = (1, 8)
BATCH_EPISODES, REPLAY_EPISODES, TIME_LIMIT = 32, 500, 50
SECONDS = 2.0


class FinishedError(Exception):
    """Ends a training loop once it has been timed."""


class Stopwatch:
    def __init__(self, clock):
        self.clock, self.marks = clock, []

    def mark_update(self, steps):
        self.marks.append((self.clock(), steps))
        if self.marks[-1][0] - self.marks[0][0] > SECONDS:
            raise FinishedError

    @property
    def rates(self):
        (started, first_steps), (ended, steps) = self.marks[0], self.marks[-1]
        return (steps - first_steps) / (ended - started), (len(self.marks) - 1) / (ended - started)


def measure(side, env):
    """For each size of round, the steps and the updates a CPU second."""
    train = {"turncoat": train_ours, "pymarlzooplus": train_theirs}[side]
    return {episodes: train(env, episodes) for episodes in ROUND_EPISODES}


def train_ours(env, round_episodes):
    from arithmetic import new_coach

    from turncoat.util.runtime import computing_on

    watch = Stopwatch(time.process_time)
    with computing_on("cpu"), contextlib.suppress(FinishedError):
        trainer = new_coach(
            env,
            "qmix-pymarl",
            optimiser="adam",
            round_episodes=round_episodes,
            batch_episodes=BATCH_EPISODES,
            replay_episodes=REPLAY_EPISODES,
        )
        while True:
            trainer.play_round()
            if trainer.learner.updates:
                watch.mark_update(trainer.steps)
    return watch.rates


def train_theirs(task, round_episodes):
    import psutil
    import torch
    from pymarlzooplus.learners.q_learner import QLearner
    from pymarlzooplus.run import run_sequential
    from pymarlzooplus.utils.logging_setup import Logger

    torch.set_num_threads(1)
    multiprocessing.set_start_method("fork", force=True)  # spares each worker PyTorch's import

    def clock():
        """Its parallel runner steps each env in a process, and those share the one core."""
        workers = [psutil.Process(child.pid) for child in multiprocessing.active_children()]
        return sum(sum(process.cpu_times()[:2]) for process in [psutil.Process(), *workers])

    watch, update = Stopwatch(clock), QLearner.train

    def timed_update(learner, batch, steps, episode):
        update(learner, batch, steps, episode)
        watch.mark_update(steps)

    with mock.patch.object(QLearner, "train", timed_update), contextlib.suppress(FinishedError):
        run_sequential(their_settings(task, round_episodes), Logger(logging.Logger("", "ERROR")))
    for worker in multiprocessing.active_children():
        worker.kill()
    return watch.rates


def their_settings(task, round_episodes):
    import pymarlzooplus
    import yaml

    settings = {"seed": 0, "device": "cpu", "device_cnn_modules": "cpu"}
    for name in ("default", "envs/gymma", "algs/qmix"):
        path = Path(pymarlzooplus.__path__[0], "config", f"{name}.yaml")
        settings |= yaml.safe_load(path.read_text(encoding="utf-8"))
    settings |= {
        "env_args": {"key": f"lbforaging:{task}", "time_limit": TIME_LIMIT, "seed": 0},
        "runner": "episode" if round_episodes == 1 else "parallel",
        "batch_size_run": round_episodes,
        "batch_size": BATCH_EPISODES,
        "buffer_size": REPLAY_EPISODES,
        "standardise_rewards": False,
        "test_nepisode": round_episodes,  # played once, before the clock starts
    }
    return SimpleNamespace(**settings)
