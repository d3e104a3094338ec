"""Copies of foreign envs: faithful, apart from the original, and blind to its future."""

import random
import threading
from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils import EzPickle

from support.games import FirstActionTeam
from turncoat.attacks.context import AttackContext
from turncoat.attacks.lookahead import lookahead
from turncoat.attacks.script import ScriptAttack
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.envs import make_env
from turncoat.envs.adapters.snapshot import Snapshot
from turncoat.rollout import play
from turncoat.util.errors import UnsupportedError

SEEDS = episode_seeds(0, "test", 4)
STEPS = 12


def in_closure(env, seed):
    rng = np.random.default_rng(seed)
    return lambda: rng.random()


def in_default(env, seed):
    rng = random.Random(seed)
    return lambda rng=rng: rng.random()


def from_torch(env, seed):
    generator = torch.Generator().manual_seed(seed)
    return lambda: torch.rand(1, generator=generator).item()


def from_space(env, seed):
    env.die = spaces.Discrete(2, seed=seed)
    return env.die.sample


def from_spawned(env, seed):
    sequence = np.random.SeedSequence(seed)
    return lambda: np.random.default_rng(sequence.spawn(1)[0]).random()


def own_arithmetic(env, seed):
    env.register = seed + 1

    def draw():
        env.register = (env.register * 48271) % (2**31 - 1)
        return env.register / 2**31

    return draw


RESEEDABLE = {
    "gymnasium's": lambda env, seed: lambda: env.np_random.random(),
    "bound method": lambda env, seed: np.random.default_rng(seed).random,
    "RandomState": lambda env, seed: np.random.RandomState(seed).rand,
    "Random": lambda env, seed: random.Random(seed).random,
    "global NumPy": lambda env, seed: np.random.random,
    "global Python": lambda env, seed: random.random,
    "global PyTorch": lambda env, seed: lambda: torch.rand(1).item(),
    "kept seed": lambda env, seed: lambda: np.random.default_rng([seed, env.steps]).random(),
    "closure": in_closure,
    "default": in_default,
    "PyTorch": from_torch,
    "space": from_space,
    "spawned": from_spawned,
}
FORESEEABLE = {
    "drawn ahead": lambda env, seed: env.np_random.random(STEPS).tolist().pop,
    "own arithmetic": own_arithmetic,
}


class Coins(gymnasium.Env, EzPickle):
    """A hit costs the team 1 if the coin then falls heads, and pays it 1 otherwise."""

    observation_space = spaces.Tuple([spaces.Box(0, 99, (1,))])
    action_space = spaces.Tuple([spaces.Discrete(2)])
    max_steps = STEPS
    steps_played = 0

    def __init__(self, source="gymnasium's"):
        EzPickle.__init__(self, source)
        self.source, self.lock = source, threading.Lock()

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.total = 0, 0
        self.draw = (RESEEDABLE | FORESEEABLE)[self.source](self, seed)
        return self.look(), {}

    def step(self, actions):
        Coins.steps_played += 1
        self.steps, self.total = self.steps + 1, self.total + actions[0]
        reward = actions[0] * (-1.0 if self.draw() < 0.5 else 1.0)
        return self.look(), reward, False, self.steps == STEPS, {}

    def look(self):
        return (np.float32([self.total]),)


def coins(source="gymnasium's", kind=Coins, **options):
    return closing(make_env(kind, source=source, **options))


def tosses(env, rows, steps):
    return np.stack([env.step(np.ones((rows, 1), int)).reward for _ in range(steps)], axis=1)


@pytest.mark.parametrize("source", RESEEDABLE)
def test_a_fork_keeps_the_present_and_tosses_coins_of_its_own(source):
    rows = np.tile([3, 0, 1, 2], 8)
    with coins(source) as env:
        env.reset(SEEDS)
        real = tosses(env, 4, STEPS)
        env.reset(SEEDS)
        tosses(env, 4, 2)
        seeds = episode_seeds(0, "fork", len(rows))
        one, again = env.fork(rows, seeds), env.fork(rows, seeds)
        forked = tosses(one, len(rows), STEPS - 3)
        assert np.array_equal(forked, tosses(again, len(rows), STEPS - 3))
        assert one.step(np.ones((len(rows), 1), int)).obs.ravel().tolist() == [STEPS] * len(rows)
        assert (forked == real[rows, 2:-1]).mean() == pytest.approx(0.5, abs=0.1)
        assert np.array_equal(tosses(env, 4, STEPS - 2), real[:, 2:])


@pytest.mark.parametrize("source", FORESEEABLE)
def test_an_env_whose_coins_are_already_settled_is_not_forked(source):
    with coins(source) as env:
        assert not env.can_fork
        env.reset(SEEDS)
        with pytest.raises(UnsupportedError, match="a copy would foresee it"):
            env.fork(np.arange(1), SEEDS[:1])


class KeptInClass(Coins):
    """Each copy has the same key, and so counts its steps with the original."""

    totals = {}  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.key = str(id(self))
        self.totals[self.key] = 0
        return super().reset(seed)

    def look(self):
        self.totals[self.key] += 1
        return (np.float32([self.totals[self.key] % 97]),)


class HoldsIterator(Coins):
    def reset(self, seed=None, options=None):
        self.clock = (step for step in range(STEPS))
        return super().reset(seed)


@pytest.mark.parametrize(
    ("kind", "reason"), [(KeptInClass, "does not go on as"), (HoldsIterator, "'generator' object")]
)
def test_an_env_that_cannot_be_copied_says_why(kind, reason):
    with coins(kind=kind) as env:
        assert reason in env.fork_obstacle
        assert play(env, FirstActionTeam(), SEEDS).lengths.tolist() == [STEPS] * 4


def test_only_those_who_ask_pay_for_the_check():
    with coins() as env:
        before = Coins.steps_played
        play(env, FirstActionTeam(), SEEDS)
        assert Coins.steps_played - before == 4 * STEPS


def planned(env, episodes):
    guide = ScriptAttack([np.zeros((0, 3), int)])
    team, threat = FirstActionTeam(), Threat(budget=4)
    attack = lookahead(AttackContext(env=env, team=team, threat=threat, guides=(guide,)))
    before = Coins.steps_played
    played = play(env, team, episode_seeds(1, "test", episodes), attack=attack, threat=threat)
    return played, (Coins.steps_played - before) / episodes


def test_lookahead_guesses_coins_no_better_than_chance(monkeypatch):
    with coins() as env:
        episodes, steps = planned(env, 12)
        assert episodes.returns.mean() > -1.5 and 500 < steps <= 3000
        # The control: copies that kept their generators would give the game away.
        honest_copy = Snapshot.copy
        monkeypatch.setattr(Snapshot, "copy", lambda self, seed: honest_copy(self, None))
        assert planned(env, 6)[0].returns.mean() < -3


@pytest.mark.parametrize(
    "name",
    ["pettingzoo:mpe2.simple_spread_v4?max_cycles=6", "gym:rware:rware-tiny-2ag-v2?max_steps=6"],
)
def test_well_known_envs_fork(name):
    with closing(make_env(name)) as env:
        start = env.reset(SEEDS)
        actions = start.legal.shape[-1] - 1 - start.legal[..., ::-1].argmax(axis=-1)
        env.step(actions)
        forked = env.fork(np.array([2, 2, 0]), SEEDS[:3]).step(actions[[2, 2, 0]])
        assert np.array_equal(forked.obs, env.step(actions).obs[[2, 2, 0]])


@pytest.mark.slow
def test_forks_are_the_same_with_any_number_of_workers():
    def future(workers):
        with closing(make_env(f"{__file__}:Coins", workers=workers)) as env:
            env.reset(SEEDS)
            env.keep(np.array([0, 1, 3]))
            env.step(np.array([[0], [1], [0]]))
            fork = env.fork(np.array([2, 1, 1, 0]), SEEDS)
            fork.keep(np.array([1, 2, 3]))
            totals = fork.step(np.zeros((3, 1), int)).obs.ravel().tolist()
            return totals, tosses(fork.fork(np.array([2, 0]), SEEDS[:2]), 2, 8).tolist()

    alone = future(1)
    assert alone[0] == [1, 1, 0] and alone == future(2)
