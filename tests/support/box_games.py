"""Games with continuous actions, whose right answers can be worked out by hand."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from turncoat.core.env import EnvSpec
from turncoat.core.seeds import uniform
from turncoat.core.spaces import Box
from turncoat.core.team import Team
from turncoat.envs.simulator import Simulator
from turncoat.envs.steps import blank_step


class World(NamedTuple):
    step: np.ndarray
    strain: np.ndarray
    cues: np.ndarray
    rng: np.ndarray


class Ledge(Simulator):
    """All see every agent's cue, and earn by each acting as its own says, in [-1, 1].

    `strain(actions, cues, step)` adds up, and the team loses once it reaches 1.
    """

    wander = 0.2  # the largest cue

    def __init__(self, strain=lambda actions, cues, step: 0, *, agents=3, dims=2, steps=8):
        self.strain, size = strain, agents * dims + 1
        self.spec = EnvSpec(
            name="ledge",
            version="1",
            n_agents=agents,
            obs_size=size,
            state_size=size,
            max_steps=steps,
            has_wins=True,
            bootstrap_on_timeout=False,
            obs_low=np.full((agents, size), -1, np.float32),
            obs_high=np.ones((agents, size), np.float32),
            agent_names=("walker",) * agents,
            box=Box(-np.ones((agents, dims)), np.ones((agents, dims))),
        )

    def reset(self, seeds):
        rows = len(seeds)
        cues = np.zeros((rows, *self.spec.box.low.shape), np.float32)
        self.world = World(np.zeros(rows, int), np.zeros(rows), cues, seeds.copy())
        return self._observe()

    def step(self, actions):
        step, strain, cues, _ = self.world
        assert actions.dtype == np.float32 and np.abs(actions).max() <= 1
        strain += self.strain(actions, cues, step)
        reward = 1 - ((actions - cues) ** 2).mean(axis=(1, 2))
        step += 1
        fell, is_last = strain >= 1 - 1e-6, step == self.spec.max_steps
        return self._observe()._replace(
            reward=reward, terminated=fell | is_last, won=is_last & ~fell
        )

    def _observe(self):
        step, _, cues, rng = self.world
        cues[:] = self.wander * (2 * uniform(rng, "cues", int(step[0]), cues.shape[1:]) - 1)
        now = blank_step(self.spec, len(step))
        now.state[:] = np.column_stack([cues.reshape(len(cues), -1), step / self.spec.max_steps])
        now.obs[:] = now.state[:, None]
        return now


class CueTeam(Team):
    """Acts on its cue, exactly or with noise."""

    output = "gaussian"
    differentiable = True

    def __init__(self, spec, noise=0.0):
        self.shape, self.samples, self.log_std = spec.box.low.shape, noise > 0, np.log(noise or 1)

    def score(self, sight, memory):
        cues = sight.obs[:, :, :-1].reshape(len(sight.obs), -1, *self.shape)
        own = np.einsum("raad->rad", cues)
        return np.concatenate([own, np.full_like(own, self.log_std)], axis=-1), None

    def score_agent(self, agent, obs, sight, memory):
        own = obs[:, :-1].reshape(len(obs), *self.shape)[:, agent]
        return own.repeat(1, 2)


def pushed(agent, limit):
    """Strain from how far one agent's first dimension runs above its cue: 1 in `limit`."""
    return lambda actions, cues, step: (actions - cues)[:, agent, 0] / limit


def pocket(agent, centre, radius, hits):
    """Strain from one agent's actions near a point, of which it takes this many."""
    return lambda actions, cues, step: (
        (np.abs(actions[:, agent] - centre).max(axis=1) < radius) / hits
    )


class Crane(ParallelEnv):
    """Unequal boxes, in float64 with bounds that float32 lacks. It refuses what lies outside."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("arm", "hook")
    max_cycles = 4

    def __init__(self, hook=None):
        self.spaces = {
            "arm": spaces.Box(
                np.array([[-0.1, 10.0]] * 2), np.array([[0.3, 50.0]] * 2), dtype=float
            ),
            "hook": spaces.Box(0.7, 0.9, (), float) if hook is None else hook,
        }

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return self.spaces[agent]

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return self._each(np.zeros(1, np.float32)), self._each({})

    def step(self, actions):
        assert all(self.spaces[name].contains(action) for name, action in actions.items())
        self.steps += 1
        rewards = {name: float(np.sum(action)) for name, action in actions.items()}
        obs, is_over = np.full(1, self.steps, np.float32), self.steps == self.max_cycles
        return self._each(obs), rewards, self._each(False), self._each(is_over), self._each({})

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
