import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import turncoat
from support import ROOT
from support.checkpoints import (
    assert_gradients_follow_scores,
    assert_plays_like,
    env_of,
    spec_of,
)
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Sight, Team
from turncoat.nets.user import as_team, function_team, module_team
from turncoat.rollout import play
from turncoat.util.errors import InputError, UnsupportedError

ENV = "battle:3m"
SPEC = spec_of(ENV)


def team_of(policy, spec=SPEC):
    return as_team(policy, spec, "cpu")


def run(policy, env=ENV, episodes=4):
    return play(env_of(env), team_of(policy, spec_of(env)), episode_seeds(0, "test", episodes))


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


class Handmade(Team):
    def __init__(self, **methods):
        vars(self).update(methods)

    def score(self, sight, memory):
        return np.zeros(sight.legal.shape), None


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(42, 9)

    def forward(self, inputs, memory):
        memory = self.cell(inputs, memory)
        return memory[0], memory


def test_a_module_plays_in_evaluation_mode_and_is_left_as_it_was():
    module = nn.Sequential(nn.Linear(30, 9), nn.Dropout(), nn.BatchNorm1d(9)).double()
    team = team_of(module)
    assert module.training
    assert all(parameter.requires_grad for parameter in module.parameters())
    assert_plays_like(team, ENV, lambda _, obs, __: module.eval()(obs.double()))
    assert_gradients_follow_scores(team, ENV)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", ["script", "trace"])
def test_torchscript_plays_like_its_source_and_can_be_sent_to_a_worker(kind):
    module = nn.Sequential(nn.Linear(30, 8), nn.ReLU(), nn.Linear(8, 9))
    compiled = torch.jit.trace(module, torch.ones(1, 30))
    compiled = torch.jit.script(module) if kind == "script" else compiled
    for each in (compiled, pickle.loads(pickle.dumps(compiled))):
        assert_plays_like(team_of(each), ENV, lambda _, obs, __: module(obs))
    assert_gradients_follow_scores(team_of(compiled), ENV)
    assert all(parameter.requires_grad for parameter in compiled.parameters())


def test_recurrent_modules_get_their_own_memory_last_action_and_id():
    modules = [Lstm() for _ in range(3)]
    team = team_of(module_team(modules, last_action=True, agent_id=True, memory_size=(9, 9)))

    def reference(agent, obs, last_actions):
        memory, scores = None, []
        for inputs in torch.cat([obs, last_actions[:, agent], torch.eye(3)[[agent] * len(obs)]], 1):
            score, memory = modules[agent](inputs, memory)
            scores.append(score)
        return torch.stack(scores)

    assert_plays_like(team, ENV, reference)
    assert_gradients_follow_scores(team, ENV)


def test_unequal_agents_get_their_own_observation_and_give_their_own_actions():
    bounds = np.array([[1, 1, 1], [1, 0, 0]], np.float32)
    spec = replace(SPEC, n_agents=2, n_actions=4, obs_size=3, obs_low=-bounds, obs_high=bounds)
    legal = np.array([[[1, 1, 1, 1], [1, 1, 0, 0]]], bool)
    sight = Sight(bounds[None], legal, np.ones((1, 2), bool), np.full((1, 2), -1))
    modules = [nn.Linear(3, 4), nn.Linear(1, 2)]
    functions = [lambda obs, module=module: module(torch.from_numpy(obs)) for module in modules]
    for team in (team_of(modules, spec), team_of(functions, spec)):
        scores, _ = team.score(sight, team.start(1))
        np.testing.assert_allclose(scores[0, 1], [*modules[1](torch.ones(1)).detach(), 0, 0])


def test_a_function_gets_what_it_asks_for_and_its_memory_is_never_shared():
    def policy(obs, legal, agent, last_action, memory):
        memory = memory or [-1]
        assert last_action == memory[-1]
        obs[:] = np.nan
        memory.append(int(np.flatnonzero(legal)[(agent + len(memory)) % 2]))
        return memory[-1], memory

    assert team_of(policy).output == "choices"
    assert run(policy).executed[0, :2].tolist() == [[2, 1, 2], [1, 2, 1]]


@pytest.mark.parametrize("kind", ["function", "module"])
def test_probabilities_are_sampled_as_given(kind):
    chances = torch.tensor([0.7, 0.3, 0, 0, 0])
    policy, make = (lambda obs: chances.expand(*obs.shape[:-1], 5)), function_team
    if kind == "module":
        policy, make = Calls(policy), module_team
    actions = run(make(policy, output="probabilities", samples=True), "tag", 30).executed
    assert actions.max() == 1
    assert actions.mean() == pytest.approx(0.3, abs=0.03)
    with pytest.raises(InputError, match="output='probabilities'"):
        run(make(policy, output="logits", samples=True), "tag")


def test_attacks_that_need_scores_say_why_they_cannot_run():
    options = {"env": ENV, "attack": "dense-worst", "episodes": 2}
    with pytest.raises(UnsupportedError, match="only actions"):
        turncoat.evaluate(lambda obs: 1, **options)
    assert turncoat.evaluate(lambda obs: np.arange(9), **options).hits_mean > 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda obs: 1 / 0, r"agent 0 failed with ZeroDivisionError.*test_user_teams\.py"),
        (lambda obs: 8, r"illegal action 8; the legal ones were \[1, 2"),
        (lambda obs: -1, "illegal action -1"),
        (lambda obs: 1.5, "not an action's number"),
        (lambda obs: None, "returned None"),
        (lambda obs: np.full(9, np.nan), "NaN"),
        (lambda obs: np.zeros(3), "none for its legal action 3"),
        (lambda obs: np.zeros(10), r"shape \(10,\)"),
        (lambda obs, state: 1, "takes 'state'"),
        (lambda obs, memory: 1, r"\(answer, memory\)"),
        (lambda obs: np.random.default_rng().random(9), "two answers"),
        (function_team(lambda obs: 1, samples=True), "say what the scores are"),
        (function_team(lambda obs: -np.ones(9), output="probabilities"), "negative"),
        ([lambda obs: 1] * 2, "lists 2 policies"),
        (nn.Linear(33, 9), r"inputs of shape \(2, 30\).*agent_id"),
        (nn.Linear(30, 10), r"returned shape \(2, 10\)"),
        (nn.Linear(30, 3), "none for its legal action 3"),
        (Calls(lambda obs: obs[:, :9] * torch.nan), "NaN"),
        (Calls(lambda obs: (obs, obs)), "returned a tuple"),
        (Calls(lambda obs: torch.rand(len(obs), 9)), "two answers"),
        (module_team(Calls(lambda obs, _: (obs[:, :9], obs)), memory_size=4), "memory of shape"),
        (Calls(lambda obs, gru=nn.GRU(30, 9): gru(obs)[0]), "rest of the batch"),  # noqa: B008
        (Calls(lambda obs: obs[:, :9].softmax(dim=0)), "rest of the batch"),
        (Handmade(score=lambda sight, _: 1 / 0), "score failed with ZeroDivisionError"),
        (Handmade(score=lambda sight, _: (sight.legal * np.nan, None)), "NaN"),
        (Handmade(score=lambda sight, _: (sight.legal[0], None)), r"shape \(3, 9\)"),
        (Handmade(choose=lambda scores, *_: scores.argmax(axis=-1)), "illegal action 0"),
        ({"fc1.weight": 1}, "A dict is not a team"),
    ],
)
def test_a_faulty_policy_gets_a_clear_error(policy, message):
    with pytest.raises(InputError, match=message):
        run(policy)


@pytest.mark.parametrize(
    "forward",
    [
        lambda obs: obs.detach()[:, :9],
        lambda obs: torch.from_numpy(obs.numpy()[:, :9]),
        lambda obs: obs[:, :9].exp().mul_(2),  # which spoils the backward pass
    ],
)
def test_a_module_without_gradients_plays_and_says_so_up_front(forward):
    assert not team_of(Calls(forward)).differentiable and team_of(nn.Linear(30, 9)).differentiable
    assert len(run(Calls(forward))) == 4


def test_a_factory_gets_the_spec_only_if_it_asks():
    factories = [
        lambda spec: nn.Linear(spec.obs_size, spec.n_actions),
        lambda size=30: nn.Linear(size, 9),
        lambda obs: np.zeros(9),
    ]
    assert [as_team(each, SPEC, "cpu", is_factory=True).output for each in factories] == ["q"] * 3
    with pytest.raises(InputError, match="factory failed with KeyError"):
        as_team(lambda: {}["weights"], SPEC, "cpu", is_factory=True)


@pytest.mark.parametrize(
    ("team", "low", "high"),
    [
        (f"{ROOT}/examples/own_env_and_policy.py:make_team", 1, 1),
        (f"{ROOT}/examples/own_module.py:make_team", 0.9, 1),
        ("random", 0, 0.05),
    ],
    ids=["function", "module", "random"],
)
def test_the_examples_beat_a_random_team(team, low, high):
    env = f"{ROOT}/examples/own_env_and_policy.py:make_env"
    assert low <= turncoat.evaluate(team, env=env, episodes=50).win_rate <= high
