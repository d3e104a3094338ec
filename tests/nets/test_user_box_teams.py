"""Users' modules and functions, in environments with continuous actions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from mpe2 import simple_spread_v4
from torch import nn

import turncoat
from support.box_games import Crane, Ledge
from turncoat.core.seeds import derive, episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.envs import make_env
from turncoat.envs.adapters.game import SEED_RANGE
from turncoat.learn.learner import seeded
from turncoat.nets.user import as_team, function_team, module_team
from turncoat.rollout import play
from turncoat.util.errors import InputError

SEEDS = episode_seeds(0, "test", 3)


def played(env, policy):
    env = make_env(env)
    return play(env, as_team(policy, env.spec, "cpu"), SEEDS)


def test_a_module_and_a_function_earn_what_a_plain_loop_does():
    def build():
        return simple_spread_v4.parallel_env(continuous_actions=True)

    with seeded(0, "test"):
        module = nn.Sequential(nn.Linear(18, 5), nn.Sigmoid())

    def function(obs):
        return module(torch.from_numpy(obs)).detach().numpy()

    env, total = build(), 0.0
    obs, _ = env.reset(seed=int(derive(SEEDS, "env")[0]) % SEED_RANGE)
    while env.agents:
        obs, rewards, *_ = env.step({name: function(seen) for name, seen in obs.items()})
        total += sum(rewards.values())
    for policy in (module, function):
        assert played(build, policy).returns[0] == pytest.approx(total, rel=1e-4)


def test_functions_speak_in_each_agents_own_shape_and_are_clipped():
    def arm(obs, last_action):
        assert last_action.shape == (2, 2)
        return np.add(last_action, [[0.125, 20], [-1, 0]])

    episodes = played(Crane, [arm, lambda obs: 0.75])
    assert episodes.executed[0, :, 0, :2] == pytest.approx(
        np.array([[0.125, 20], [0.25, 40], [0.3, 50], [0.3, 50]])
    )
    assert episodes.executed[0, 0, 1].tolist() == [0.75, 0, 0, 0]


def test_a_module_may_take_its_last_action_and_give_a_gaussian():
    class Drifting(nn.Module):
        def forward(self, inputs):
            return inputs[:, -2:] + 0.1, torch.full((len(inputs), 2), -7.0)

    policy = module_team(Drifting(), output="gaussian", samples=True, last_action=True)
    executed = played(Ledge(), policy).executed
    errors = executed - 0.1 * np.arange(1, 9)[:, None, None]
    assert 0 < np.abs(errors).max() < 0.01


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (nn.Linear(7, 4), "an action of 2 numbers.*gaussian"),
        (lambda obs: 1, "an action of 2 numbers"),
        (lambda obs: [0, np.nan], "NaN"),
        (module_team(nn.Linear(7, 2), output="logits"), "continuous"),
        (function_team(lambda obs: [0, 0], samples=True), "gaussian"),
        (lambda obs: np.random.default_rng().random(2), "two answers"),
    ],
)
def test_a_policy_that_does_not_fit_is_told_why(policy, cause):
    with pytest.raises(InputError, match=cause):
        played(Ledge(), policy)


@pytest.mark.parametrize(
    ("hook", "cause"),
    [(spaces.Discrete(2), "one kind"), (spaces.Box(0, np.inf, (1,)), "without bounds")],
)
def test_boxes_that_we_do_not_take_are_named(hook, cause):
    with pytest.raises(InputError, match=cause):
        make_env(Crane(hook))


def test_others_may_act_in_a_box_too():
    env, attack = "support.box_games:Crane?team=hook", {"attack": "random?probability=1"}
    result = turncoat.evaluate(lambda obs: 0.75, env=env, episodes=4, strength=0.1, **attack)
    assert result.hits_mean == 4
    assert 0 < abs(result.return_mean - 3) <= 4 * 0.1 * 0.2


def test_a_state_that_breaks_once_agents_have_left_is_zeros_from_then():
    class Dismantled(Crane):
        state_space = spaces.Box(0, 9, (1,))

        def state(self):
            return [[1, 2, 3, 4][self.steps]]

    env = make_env(Dismantled)
    episodes = play(env, RandomTeam(), SEEDS[:1], record=["state", "observations"])
    assert [*episodes.state.ravel(), *episodes.final.state.ravel()] == [1, 2, 3, 4, 0]
