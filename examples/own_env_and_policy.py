"""Your own PettingZoo environment and your own policy, in one file.

    turncoat audit examples/own_env_and_policy.py:make_team \
        --env examples/own_env_and_policy.py:make_env --out runs/rendezvous
"""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SIZE = 7
MOVES = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])  # stay, north, south, east, west


class Rendezvous(ParallelEnv):
    """Three robots win by all standing on the beacon at once before their batteries run out."""

    metadata: ClassVar[dict] = {"name": "rendezvous_v0"}
    max_cycles = 12

    def __init__(self):
        self.possible_agents = ["robot_0", "robot_1", "robot_2"]
        # The way to the beacon, then the way to each other robot.
        self._observation_space = spaces.Box(-1, 1, (6,), np.float32)
        self._action_space = spaces.Discrete(len(MOVES))

    def observation_space(self, agent):
        return self._observation_space

    def action_space(self, agent):
        return self._action_space

    def reset(self, seed=None, options=None):
        rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.beacon = rng.integers(SIZE, size=2)
        self.places = rng.integers(SIZE, size=(len(self.agents), 2))
        self.steps = 0
        return self._observe(), self._infos(won=False)

    def step(self, actions):
        before = self._distance()
        self.places = self.places + MOVES[[actions[agent] for agent in self.agents]]
        self.steps += 1
        won = self._distance() == 0
        timed_out = self.steps >= self.max_cycles and not won
        reward = 0.1 * (before - self._distance()) + won
        rewards, terminations, truncations = (
            dict.fromkeys(self.agents, value)
            for value in (reward / len(self.agents), won, timed_out)
        )
        if won or timed_out:
            self.agents = []
        return self._observe(), rewards, terminations, truncations, self._infos(won)

    def _distance(self):
        return int(np.abs(self.places - self.beacon).sum())

    def _observe(self):
        observations = {}
        for index, agent in enumerate(self.possible_agents):
            targets = np.vstack([self.beacon, np.delete(self.places, index, axis=0)])
            observations[agent] = ((targets - self.places[index]) / SIZE).astype(np.float32).ravel()
        return observations

    def _infos(self, won):
        """turncoat reads "action_mask", and counts wins if "won" is there from the reset on."""
        after = self.places[:, None] + MOVES
        on_grid = ((after >= 0) & (after < SIZE)).all(axis=-1).astype(np.int8)
        return {
            agent: {"action_mask": mask, "won": won}
            for agent, mask in zip(self.possible_agents, on_grid, strict=True)
        }


def policy(obs):
    """One robot's score for each move: the nearer to the beacon, the better."""
    return -np.linalg.norm(obs[:2] * SIZE - MOVES, axis=1)


def make_env():
    return Rendezvous()


def make_team():
    return policy
