"""Teams and monitors for the monitor's tests."""

import functools

import numpy as np
import torch

from turncoat.attacks import rules
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam, Team
from turncoat.envs import make_env
from turncoat.monitor import Detector
from turncoat.monitor.predictors import PredictorDesign, Predictors
from turncoat.nets.agent import AgentNet
from turncoat.rollout import play

env_of = functools.cache(make_env)


class Chasers(Team):
    """Tag's predators, running straight at the prey."""

    def score(self, sight, memory):
        east, north = sight.obs[..., 12], sight.obs[..., 13]
        return np.stack([0 * east, east, -east, north, -north], axis=-1), None


def worst_action(probability=1.0):
    return rules.RuleAttack(rules.Rule(rules.chance, rules.worst_action), 1 - probability)


def untrained_detector(env, *, subjects=None, in_sight_only=False, **settings):
    """Sharp, arbitrary forecasts, which exercise every path without any fitting."""
    spec = env_of(env).spec
    design = PredictorDesign(
        n_agents=spec.n_agents,
        n_actions=spec.n_actions,
        obs_size=spec.obs_size,
        subjects=subjects or tuple(range(spec.n_agents)),
        sees_actions=True,
        in_sight_only=in_sight_only,
    )
    torch.manual_seed(0)
    nets = {
        agent: AgentNet(design.input_size, design.output_size, 16) for agent in design.observers
    }
    for net in nets.values():
        net.fc2.weight.data *= 8
    settings = {"watched": design.subjects, "clean_peaks": np.full(99, 3, np.float32)} | settings
    return Detector(predictors=Predictors(design, nets), **settings)


def played(env, count, team=None, purpose="test", **options):
    seeds = episode_seeds(0, purpose, count)
    return play(env_of(env), team or RandomTeam(), seeds, record=["observations"], **options)
