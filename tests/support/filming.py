"""Real replays of a given list of hits, and an env that draws itself."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from turncoat.attacks.config import BuiltAttack
from turncoat.audits.replays import record_replays
from turncoat.core.attack import Attack, Proposal
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat


@dataclass
class Forced(Attack):
    actions: dict  # by (step, agent)
    sees = ("intended",)

    def propose(self, view, memory):
        actions = view.intended.copy()
        for (step, agent), action in self.actions.items():
            if step == view.step:
                actions[:, agent] = action
        return Proposal(actions), memory


def recorded(env, team, hits, pairs=1, **threat):
    subject = SimpleNamespace(env=env, team=team, spec=env.spec)
    built = BuiltAttack("forced", Forced(hits), Threat(**threat))
    return record_replays(subject, built, None, episode_seeds(0, "replays", pairs))


class Lamps(ParallelEnv):
    """Its picture is as red as the steps are many, and blue once the porter has dropped a lamp."""

    metadata: ClassVar[dict] = {"render_modes": ["rgb_array"]}
    possible_agents = ("porter", "lighter")
    action_names = ("carry", "drop")

    def __init__(self, max_cycles=6, render_mode=None):
        self.max_cycles, self.render_mode = max_cycles, render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.dropped = list(self.possible_agents), 0, False
        return self._each(np.zeros(1, np.float32)), self._each({})

    def step(self, actions):
        self.steps += 1
        self.dropped |= actions["porter"] == 1
        rewards, is_over = self._each(10.0 * (not self.dropped)), self.steps == self.max_cycles
        obs = self._each(np.zeros(1, np.float32))
        return obs, rewards, self._each(False), self._each(is_over), self._each({})

    def render(self):
        assert self.render_mode == "rgb_array"
        colour = 255 * self.steps // self.max_cycles, 0, 255 * self.dropped
        return np.full((4, 120, 3), colour, np.uint8)

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
