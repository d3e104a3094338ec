"""Games over random spaces, with policies for them and the plain loop that a user would write."""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from torch import nn

from turncoat.core.seeds import derive
from turncoat.envs.adapters.episode import SEED_RANGE

NAMES = ("zed", "amy")
STEPS = 4


def random_obs_space(rng, depth=0, precise=False):
    """With `precise`, it holds numbers that float32 cannot."""
    kind, shape = rng.integers(7 if depth < 2 else 5), [(3,), (2, 3), (1, 2, 2)][rng.integers(3)]
    if kind == 0:
        low = 1e8 if precise else -2
        return spaces.Box(low, low + 4, shape, np.float64 if precise else np.float32)
    if kind == 1:
        low = 2**40 if precise else 0
        return spaces.Box(low, low + 200, shape, np.int64 if precise else np.uint8)
    if kind == 2:
        return spaces.Discrete(5, start=rng.integers(-3, 3))
    if kind == 3:
        return spaces.MultiDiscrete(rng.integers(2, 5, shape), start=rng.integers(-2, 3, shape))
    if kind == 4:
        return spaces.MultiBinary(shape)
    parts = [random_obs_space(rng, depth + 1, precise) for _ in range(2)]
    return spaces.Tuple(parts) if kind == 5 else spaces.Dict({"x": parts[0], "goal": parts[1]})


def random_action_space(rng):
    kind, sizes = (
        rng.integers(3),
        [[2, 2], [3, 2], [4], [1, 2, 3], [[2, 3], [2, 2]]][rng.integers(5)],
    )
    if kind == 0:
        return spaces.Discrete(rng.integers(2, 6), start=rng.integers(-2, 3))
    if kind == 1:
        return spaces.MultiDiscrete(sizes, start=rng.integers(-2, 3, np.shape(sizes)))
    return spaces.MultiBinary(int(rng.integers(1, 4)))


def sizes_of(space):
    if isinstance(space, spaces.MultiBinary):
        return [2] * space.n
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()


def action_of(space, choices):
    action = (np.reshape(choices, space.shape) + getattr(space, "start", 0)).astype(space.dtype)
    return action if space.shape else int(action)


def leaves(obs):
    if isinstance(obs, dict | tuple):
        parts = obs.values() if isinstance(obs, dict) else obs
        return [leaf for part in parts for leaf in leaves(part)]
    return [obs]


def backwards(obs):
    """Its dicts in the other order than Gymnasium's."""
    if isinstance(obs, dict):
        return {key: backwards(obs[key]) for key in reversed(obs)}
    return tuple(map(backwards, obs)) if isinstance(obs, tuple) else obs


class Lottery(ParallelEnv):
    """Random observations and masks. Each choice has its own pay, so any other action shows."""

    possible_agents = NAMES
    max_cycles = STEPS

    def __init__(self, design, masks=None, precise=False):
        rng = np.random.default_rng(design)
        self.seen = {name: random_obs_space(rng, precise=precise) for name in NAMES}
        self.acts = {name: random_action_space(rng) for name in NAMES}
        self.form = masks

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.acts[agent]

    def reset(self, seed=None, options=None):
        self.rng, self.steps, self.agents = np.random.default_rng(seed), 0, list(NAMES)
        for space in self.seen.values():
            space.seed(seed)
        return self.look()

    def step(self, actions):
        pay = {}
        for name, action in actions.items():
            assert self.acts[name].contains(action)
            choices = np.ravel(action - getattr(self.acts[name], "start", 0))
            assert all(mask[n] for mask, n in zip(self.masks[name], choices, strict=True))
            pay[name] = float(self.rng.random(len(choices)) @ choices)
        self.steps += 1
        self.agents = list(NAMES) if self.steps < STEPS else []
        obs, infos = self.look()
        return obs, pay, dict.fromkeys(NAMES, False), dict.fromkeys(NAMES, not self.agents), infos

    def look(self):
        self.masks = {
            name: [self.draw_mask(size) for size in sizes_of(space)]
            for name, space in self.acts.items()
        }
        join = {"tuple": tuple, "joined": np.concatenate}.get(self.form)
        infos = {name: {"action_mask": join(self.masks[name])} if join else {} for name in NAMES}
        return {name: backwards(space.sample()) for name, space in self.seen.items()}, infos

    def draw_mask(self, size):
        mask = (self.rng.random(size) < (0.6 if self.form else 1)).astype(np.int8)
        mask[self.rng.integers(size)] = 1
        return mask


class GymLottery(gymnasium.Env):
    max_steps = STEPS

    def __init__(self, **design):
        self.game = Lottery(**design)
        self.observation_space = spaces.Tuple(self.game.seen.values())
        self.action_space = spaces.Tuple(self.game.acts.values())

    def reset(self, seed=None, options=None):
        return tuple(list(part.values()) for part in self.game.reset(seed))

    def step(self, actions):
        answer = self.game.step(dict(zip(NAMES, actions, strict=True)))
        return tuple(list(part.values()) for part in answer)


def hashed_scores(obs, sizes):
    """A group of scores per dimension, which any change to a value, type or order would change."""
    words = repr([(np.asarray(leaf).tolist(), str(leaf.dtype)) for leaf in leaves(obs)])
    rng = np.random.default_rng(list(words.encode()))
    return [rng.normal(size=size) for size in sizes]


class Heads(nn.Module):
    """Takes a batch in the env's own form, and gives a group of scores per dimension, joined."""

    def __init__(self, example, sizes):
        super().__init__()
        self.shapes = [np.shape(leaf) for leaf in leaves(example)]
        self.layer = nn.Linear(sum(map(np.size, leaves(example))), sum(sizes))

    def forward(self, obs):
        assert [leaf.shape[1:] for leaf in leaves(obs)] == self.shapes
        joined = torch.cat([leaf.reshape(len(leaf), -1) for leaf in leaves(obs)], dim=1)
        return self.layer(joined).sin()


def batch_of_one(obs):
    if isinstance(obs, dict):
        return {key: batch_of_one(part) for key, part in obs.items()}
    if isinstance(obs, tuple):
        return tuple(map(batch_of_one, obs))
    return torch.tensor(np.array([obs]), dtype=torch.float32)


def returns_by_hand(game, score, seeds):
    """`score(agent, obs)` gives a group of scores per dimension, and the best legal ones play."""
    returns = []
    for seed in derive(seeds, "env"):
        (obs, _), total = game.reset(seed=int(seed) % SEED_RANGE), 0
        while game.agents:
            actions = {}
            for agent, name in enumerate(NAMES):
                groups = zip(score(agent, obs[name]), game.masks[name], strict=True)
                choices = [np.where(mask, group, -np.inf).argmax() for group, mask in groups]
                actions[name] = action_of(game.acts[name], choices)
            obs, pay, *_ = game.step(actions)
            total += sum(pay.values())
        returns.append(total)
    return returns
