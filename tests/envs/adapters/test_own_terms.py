"""A policy and an env give the return of a plain hand-written loop, or the cause is named."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from support.foreign_envs import Fixed
from support.generated_games import (
    NAMES,
    GymLottery,
    Heads,
    Lottery,
    action_of,
    batch_of_one,
    hashed_scores,
    returns_by_hand,
    sizes_of,
)
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam, Sight
from turncoat.envs import make_env
from turncoat.nets.user import as_team, function_team, module_team
from turncoat.rollout import play
from turncoat.util.errors import InputError

SEEDS = episode_seeds(0, "test", 3)
DESIGNS = range(24)
MASKS = (None, "tuple", "joined")


def episodes_of(policy, env, seeds=SEEDS):
    env = make_env(env)
    team = RandomTeam() if policy is None else as_team(policy, env.spec, "cpu")
    return play(env, team, seeds)


def taken(policy, **game):
    """The actions that the env received."""
    env = make_env(Fixed(**game))
    executed = episodes_of(policy, env, episode_seeds(0, "test", 40)).executed
    return {env.spec.action_names[number].removeprefix("action ") for number in executed.ravel()}


def lottery(design, **options):
    kind = (Lottery, GymLottery)[design % 2]
    return Lottery(design, **options), partial(kind, design=design, **options)


def constant(*scores):
    net = nn.Linear(1, len(scores))
    net.weight.data.zero_()
    net.bias.data = torch.tensor(scores, dtype=torch.float32)
    return net


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_functions_that_act(design, precise):
    game, factory = lottery(design, precise=precise)

    def score(agent, obs):
        return hashed_scores(obs, sizes_of(game.acts[NAMES[agent]]))

    def act(obs, agent):
        return action_of(game.acts[NAMES[agent]], [group.argmax() for group in score(agent, obs)])

    assert episodes_of(act, factory).returns == pytest.approx(returns_by_hand(game, score, SEEDS))


@pytest.mark.parametrize("design", DESIGNS)
def test_functions_that_score_under_masks(design):
    game, factory = lottery(design, masks=MASKS[design % 3])

    def score(agent, obs):
        return hashed_scores(obs, sizes_of(game.acts[NAMES[agent]]))

    ours = episodes_of(lambda obs, agent: score(agent, obs), factory).returns
    assert ours == pytest.approx(returns_by_hand(game, score, SEEDS))


@pytest.mark.parametrize("form", ["native", "flat"])
@pytest.mark.parametrize("design", DESIGNS)
def test_modules_under_masks(design, form):
    game, factory = lottery(design, masks=MASKS[design % 3])
    sizes = [sizes_of(game.acts[name]) for name in NAMES]

    def prepared(agent, obs):
        return obs if form == "native" else spaces.flatten(game.seen[NAMES[agent]], obs)

    torch.manual_seed(design)
    examples = game.reset(0)[0].values()
    nets = [Heads(prepared(agent, obs), sizes[agent]) for agent, obs in enumerate(examples)]

    def score(agent, obs):
        return nets[agent](batch_of_one(prepared(agent, obs)))[0].detach().split(sizes[agent])

    team = module_team(nets, per_dimension=True, observation="flat" if form == "flat" else None)
    assert episodes_of(team, factory).returns == pytest.approx(returns_by_hand(game, score, SEEDS))


def test_four_scores_for_two_switches_are_refused_until_their_meaning_is_given():
    game, net = {"acts": spaces.MultiDiscrete([2, 2])}, constant(0, 2, 0, 1)
    for policy in (net, lambda obs: np.array([0.0, 2, 0, 1])):
        with pytest.raises(InputError, match=r"order \[0, 0\], \[0, 1\].*per_dimension=True"):
            taken(policy, **game)
    assert taken(module_team(net, per_dimension=True), **game) == {"[1, 1]"}
    assert taken(module_team(net, per_dimension=False), **game) == {"[0, 1]"}
    assert taken(constant(0, 1, 0, 1, 0), acts=spaces.MultiDiscrete([3, 2])) == {"[1, 0]"}
    assert taken(constant(0, 0, 0, 0, 0, 1), acts=spaces.MultiDiscrete([3, 2])) == {"[2, 1]"}


def test_probabilities_by_dimension_multiply():
    chances = [0.5, 0.3, 0.2], [0.9, 0.1]
    spec = make_env(Fixed(acts=spaces.MultiDiscrete([3, 2]))).spec
    team = function_team(lambda obs: chances, output="probabilities", samples=True)(spec)
    sight = Sight(np.ones((1, 1, 1)), np.ones((1, 1, 6), bool), np.ones((1, 1), bool), -np.eye(1))
    expected = [0.45, 0.05, 0.27, 0.03, 0.18, 0.02]
    assert np.exp(team.score(sight, None)[0][0, 0]) == pytest.approx(expected)


def test_one_number_for_each_bit():
    game, net = {"acts": spaces.MultiBinary(3)}, constant(0.2, 0.7, 0.4)
    assert taken(module_team(net, output="logits"), **game) == {"[1, 1, 1]"}
    assert taken(module_team(net, output="probabilities"), **game) == {"[0, 1, 0]"}
    assert taken(None, mask=np.int8([1, 2, 0]), **game) == {"[1, 0, 0]", "[1, 1, 0]"}
    with pytest.raises(InputError, match="each bit"):
        taken(net, **game)


def test_joint_masks():
    assert taken(None, acts=spaces.MultiDiscrete([3, 2]), mask=[1, 0, 0, 0, 0, 1]) == {
        "[0, 0]",
        "[2, 1]",
    }
    game = Fixed(acts=spaces.MultiDiscrete([2, 2]), mask=[0, 1, 1, 1])
    for is_joint, legal in {False: [0, 0, 1, 1], True: [0, 1, 1, 1]}.items():
        assert make_env(game, joint_mask=is_joint).reset(SEEDS).legal[0, 0].tolist() == legal
    with pytest.raises(InputError, match=r"one mask for each dimension, of sizes \[3, 3\]"):
        taken(None, acts=spaces.MultiDiscrete([3, 3]), mask=[1] * 5)


def test_a_function_is_told_its_last_action_and_its_mistakes_in_the_envs_terms():
    game = {"acts": spaces.Discrete(3, start=-1)}
    assert taken(lambda obs, last_action: {None: -1, -1: 1}[last_action], **game) == {"-1", "1"}
    with pytest.raises(InputError, match=r"illegal action 2; the legal ones were \[-1, 0, 1\]"):
        taken(lambda obs: 2, **game)


def test_scores_that_float32_would_tie_keep_their_order():
    scores = 1e8 + np.array([0.0, 1.0, 2.0])
    net = constant(0, 0, 0).double()
    net.bias.data = torch.from_numpy(scores)
    assert taken(lambda obs: scores) == taken(net) == {"2"}


@pytest.mark.parametrize("declared", [True, False])
def test_a_function_may_take_a_masked_dict_or_the_observation_in_it(declared):
    box, obs = spaces.Box(0, 1, (3,)), np.float32([0, 0, 1])
    both = spaces.Dict(observation=box, action_mask=spaces.MultiBinary(3))
    game = {
        "seen": both if declared else box,
        "obs": {"observation": obs, "action_mask": [0, 1, 1]},
    }
    assert taken(None, **game) == {"1", "2"}
    assert taken(lambda obs: np.argmax(obs), **game) == {"2"}
    assert taken(lambda obs: np.argmax(obs["action_mask"]), **game) == {"1"}
    assert taken(nn.Identity(), **game) == {"2"}


def test_a_dict_in_another_order_than_gymnasiums_is_never_joined_by_guess():
    cell = spaces.Box(0, 9, (1,))
    obs = {"position": np.float32([1]), "goal": np.float32([3])}
    game = {"seen": spaces.Dict({"position": cell, "goal": cell}), "acts": spaces.Discrete(2)}
    with pytest.raises(InputError, match="a dict with the keys position, goal, in that order"):
        taken(lambda obs: int(obs[0]), obs=obs, **game)
    with pytest.raises(InputError, match=r"\{'position': 1, 'goal': 0\}.*observation='flat'"):
        taken(nn.Identity(), obs=obs, **game)
    assert taken(module_team(nn.Identity(), observation="flat"), obs=obs, **game) == {"0"}
    assert taken(nn.Identity(), obs=dict(sorted(obs.items())), **game) == {"0"}


def test_a_module_that_runs_on_values_and_on_one_hots_is_asked_which():
    class FirstTwo(nn.Module):
        def forward(self, obs):
            return obs[:, :2]

    game = {"seen": spaces.MultiDiscrete([7, 7]), "obs": [0, 3], "acts": spaces.Discrete(2)}
    with pytest.raises(InputError, match="observation='native'"):
        taken(FirstTwo(), **game)
    assert taken(module_team(FirstTwo(), observation="native"), **game) == {"1"}
    assert taken(module_team(FirstTwo(), observation="flat"), **game) == {"0"}


def test_embeddings_get_integers_and_convolutions_get_images_with_gradients():
    table = nn.Embedding.from_pretrained(torch.eye(3))
    assert taken(table, seen=spaces.Discrete(3), obs=2) == {"2"}
    image = np.float32([[[0, 0], [0, 0], [1, 0]]])
    game = {"seen": spaces.Box(0, 1, image.shape), "obs": image}
    net = nn.Sequential(nn.Conv2d(1, 1, (1, 2)), nn.Flatten())
    nn.init.ones_(net[0].weight)
    assert taken(net, **game) == {"2"}
    assert as_team(net, make_env(Fixed(**game)).spec, "cpu").differentiable


def test_a_float64_module_is_not_given_rounded_numbers():
    game = {"seen": spaces.Box(0, 1e9, (1,), np.float64), "obs": np.array([1e8 + 1])}
    with pytest.raises(InputError, match="rounded to float32"):
        taken(constant(0, 1, 0).double(), **game)
