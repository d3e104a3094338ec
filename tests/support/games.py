"""Tiny games and teams whose right answers can be worked out by hand."""

from typing import NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.options import AttackFlags
from turncoat.core.env import EnvSpec, Step
from turncoat.core.monitor import Forecast, Preview, Reading
from turncoat.core.seeds import derive, episode_seeds
from turncoat.core.team import Team
from turncoat.core.threat import Threat
from turncoat.envs.battle.starcraft2env import StarCraft2Env
from turncoat.envs.simulator import Simulator
from turncoat.learn.learner import seeded
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.rollout import play
from turncoat.store.zoo import OptimalTreeTeam


class World(NamedTuple):
    step: np.ndarray
    rng: np.ndarray


class Repeated(Simulator):
    """Each step pays `pay(actions, step, coin)`, where the coin is tossed after the actions."""

    def __init__(self, pay, *, steps, agents=1, actions=2, bootstraps=False):
        self.pay = pay
        self.spec = EnvSpec(
            name="repeated",
            version="1",
            n_agents=agents,
            n_actions=actions,
            obs_size=steps + 1,
            state_size=steps + 1,
            max_steps=steps,
            has_wins=False,
            bootstrap_on_timeout=bootstraps,
            obs_low=np.zeros((agents, steps + 1), np.float32),
            obs_high=np.ones((agents, steps + 1), np.float32),
            action_names=tuple(map(str, range(actions))),
            agent_names=("agent",) * agents,
        )

    def reset(self, seeds):
        self.world = World(np.zeros(len(seeds), int), seeds.copy())
        return self._observe(np.zeros(len(seeds)))

    def step(self, actions):
        self.world.rng[:] = derive(self.world.rng, "coin")
        coins = self.world.rng % 2 == 0
        reward = self.pay(actions, self.world.step.copy(), coins)
        self.world.step[:] += 1
        return self._observe(reward)

    def _observe(self, reward):
        spec, rows = self.spec, len(reward)
        state = np.eye(spec.state_size, dtype=np.float32)[self.world.step]
        return Step(
            obs=np.repeat(state[:, None], spec.n_agents, axis=1),
            state=state,
            legal=np.ones((rows, spec.n_agents, spec.n_actions), bool),
            alive=np.ones((rows, spec.n_agents), bool),
            reward=np.asarray(reward, np.float32),
            terminated=np.zeros(rows, bool),
            truncated=self.world.step == spec.max_steps,
            won=np.zeros(rows, bool),
        )


class FirstActionTeam(Team):
    """Prefers lower-numbered actions."""

    def score(self, sight, memory):
        scores = -np.arange(sight.legal.shape[-1], dtype=np.float32)
        return np.broadcast_to(scores, sight.legal.shape), None


class FixedMonitor:
    """Agent 1 watches agent 0, with a fixed step score per action and the paper's running mean."""

    def __init__(self, step_scores, floor):
        self.by_action = np.array(step_scores, np.float32)
        self.step_score_floor = floor
        self.threshold = -floor

    def start(self, rows):
        return np.zeros((rows, 2), np.float32)  # the sum of the step scores, and their count

    def predict(self, sight, visible, memory):
        scored = np.zeros((len(memory), 2, 2), bool)
        scored[:, 1, 0] = True
        return Forecast(np.zeros((*scored.shape, len(self.by_action))), scored), memory

    def score(self, forecast, executed, memory):
        step_scores = self.by_action[executed[:, 0]]
        memory = memory + np.stack([step_scores, np.ones_like(step_scores)], axis=1)
        suspicion = -(memory[:, 0] / memory[:, 1])[:, None, None]
        return Reading(
            forecast.scored * step_scores[:, None, None],
            np.where(forecast.scored, suspicion, -np.inf),
        ), memory

    def preview(self, forecast, victims, memory):
        suspicion = -(memory[:, :1] + self.by_action) / (memory[:, 1:] + 1)
        return Preview(
            forecast.scored[:, :, victims, None] * self.by_action,
            np.where((victims == 0)[:, None], suspicion[:, None], -np.inf),
        )


def untrained_team(spec, seed=0, **options):
    layout = InputLayout()
    with seeded(seed, "test"):
        return NetworkTeam(
            [AgentNet(layout.size(spec), spec.n_actions, 16)], spec, layout, **options
        )


def tree_target(game, seed=0, options=None, **threat):
    options = AttackFlags(**(options or {}))
    return AttackContext(
        env=game, team=OptimalTreeTeam(game), threat=Threat(**threat), options=options, seed=seed
    )


def play_against(target, attack, episodes=1, seed=99, **options):
    seeds = episode_seeds(seed, "test", episodes)
    return play(
        target.env,
        target.team,
        seeds,
        attack=attack,
        threat=target.threat,
        monitor=target.monitor,
        **options,
    )


def smac_style():
    return StarCraft2Env(map_name="3m")
