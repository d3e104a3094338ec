"""Every loss on numbers worked by hand, for terminated and truncated episodes."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from support.games import FirstActionTeam, Repeated, untrained_team
from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.learn import replay
from turncoat.learn.actor_critic import actor_critic_loss, fix_targets
from turncoat.learn.learner import Model
from turncoat.learn.q_learner import best_within_allowance, q_loss
from turncoat.learn.settings import ActorCriticSettings, QSettings
from turncoat.learn.trajectory import Trajectory, collate, team_trajectories
from turncoat.nets.agent import InputLayout
from turncoat.nets.mixers import Independent, JointQ, QMixer, VDNMixer
from turncoat.rollout import play


class Readout(nn.Module):
    """Its outputs are two of its inputs, so a test can write the networks' values down."""

    def __init__(self, first):
        super().__init__()
        self.columns = slice(first, first + 2)

    def unroll(self, inputs, batch_sizes):
        return inputs[:, self.columns], inputs[:, self.columns]


def episode(truncated, actions=((0, 1), (0, 0)), legal=None):
    """Two agents and two steps, with rewards 1 and 2. A row is online Q, then target Q."""
    values = np.array(
        [
            [[1, 2, 0, 0], [3, 4, 9, 1], [0, 1, 7, 2]],  # agent 0's three moments
            [[0, 1, 0, 0], [2, 1, 3, 8], [1, 0, 4, 6]],
        ],
        np.float32,
    )
    moments = 3 if truncated else 2
    alive = np.ones((3, 2), bool)
    alive[2] = truncated
    taken = np.array([*actions, (0, 0)]).T[:, :moments]
    return Trajectory(
        inputs=values[:, :moments].reshape(-1, 4),
        legal=np.ones((2 * moments, 2), bool) if legal is None else np.array(legal),
        actions=taken.ravel(),
        alive=alive,
        state=np.array([[1], [2], [4]], np.float32),
        rewards=np.array([1, 2, 0], np.float32),
    )


def loss(trajectories, network, **settings):
    online, target = (
        Model({"agents": nn.ModuleList([Readout(first)]), "mixer": network}) for first in (0, 2)
    )
    chosen = QSettings(**{"discount": 0.5, "trace": 0.0} | settings)
    return float(q_loss(online, target, collate(trajectories), chosen).detach())


# Taken: 1 + 1 = 2, then 3 + 2 = 5. The online network picks, and the target values:
# 1 + 3 = 4 at moment 1, and 2 + 4 = 6 at moment 2.
@pytest.mark.parametrize(
    ("truncated", "trace", "targets"),
    [
        (False, 0.0, (1 + 0.5 * 4, 2)),
        (True, 0.0, (1 + 0.5 * 4, 2 + 0.5 * 6)),
        (False, 0.25, (1 + 0.5 * (0.75 * 4 + 0.25 * 2), 2)),
        (True, 0.25, (1 + 0.5 * (0.75 * 4 + 0.25 * 5), 5)),
    ],
)
def test_vdn(truncated, trace, targets):
    expected = ((2 - targets[0]) ** 2 + (5 - targets[1]) ** 2) / 2
    assert loss([episode(truncated)], VDNMixer(), mixer="vdn", trace=trace) == pytest.approx(
        expected
    )


def test_episodes_of_a_batch_do_not_leak_into_each_other():
    both = loss([episode(True), episode(False), episode(True)], VDNMixer(), trace=1.0)
    assert both == pytest.approx((2 * (1.5**2 + 0) + (0 + 3**2)) / 6)


def test_an_illegal_action_is_never_the_target():
    legal = [[True, True], [True, False], [True, True], [True, True]]
    expected = ((2 - (1 + 0.5 * (9 + 3))) ** 2 + 9) / 2
    assert loss([episode(False, legal=legal)], VDNMixer()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("truncated", "errors"),
    [(False, (1 - 1.5, 3 - 2, 1 - 2.5, 2 - 2)), (True, (1 - 1.5, 3 - 3, 1 - 2.5, 2 - 4))],
)
def test_iql(truncated, errors):
    assert loss([episode(truncated)], Independent(), mixer="iql") == pytest.approx(
        np.square(errors).mean()
    )


def test_a_dead_agent_adds_no_loss_but_its_past_earns_the_teams_reward():
    whole = episode(False)
    dies = whole._replace(
        inputs=whole.inputs[:3],
        legal=whole.legal[:3],
        actions=whole.actions[:3],
        alive=np.array([[True, True], [True, False], [False, False]]),
    )
    errors = (1 - 1.5, 3 - 2, 1 - (1 + 0.5 * 2))
    assert loss([dies], Independent(), mixer="iql") == pytest.approx(np.square(errors).mean())


def constant(layer, value):
    nn.init.zeros_(layer.weight)
    layer.bias.data = torch.tensor(value, dtype=torch.float32)


@pytest.mark.parametrize(("truncated", "last_target"), [(False, 2), (True, 2 + 0.5 * 33)])
def test_qmix(truncated, last_target):
    mixer = QMixer(2, 1, embed=1, hyper=1)
    constant(mixer.hyper_w_1[2], [-1, 3])
    constant(mixer.hyper_w_final[2], [-2])
    constant(mixer.V[2], [-3])
    nn.init.ones_(mixer.hyper_b_1.weight)
    nn.init.zeros_(mixer.hyper_b_1.bias)
    # Q = 2 (q0 + 3 q1 + state) - 3: taken 7 and 19; the target's 21 and 33.
    expected = ((7 - (1 + 0.5 * 21)) ** 2 + (19 - last_target) ** 2) / 2
    assert loss([episode(truncated)], mixer) == pytest.approx(expected)


class CountingJoint(JointQ):
    """Joint Q = state + 3 × (agents that take action 1), and V = -2."""

    def __init__(self):
        super().__init__(1, 2, 2)
        constant(self.state_value[4], [-2])

    def forward(self, hidden, actions, slot_step, state):
        return state.index_add(0, slot_step, 3.0 * actions[:, None])


@pytest.mark.parametrize(("truncated", "last_target"), [(False, 2), (True, 2 + 0.5 * 7)])
def test_qtran(truncated, last_target):
    # Joint Q: taken 4 and 2; greedy 7, 5 and 7. Sums of Q: taken 2 and 5; greedy 3 and 6.
    temporal = (4 - (1 + 0.5 * 5)) ** 2 + (2 - last_target) ** 2
    at_greedy = (3 - 2 - 7) ** 2 + (6 - 2 - 5) ** 2
    at_taken = (2 - 2 - 4) ** 2 + 0  # 5 - 2 - 2 is positive, which is allowed
    weights = {"qtran_opt_weight": 2, "qtran_nopt_weight": 0.1}
    found = loss([episode(truncated)], CountingJoint(), mixer="qtran", **weights)
    assert found == pytest.approx((temporal + 2 * at_greedy + 0.1 * at_taken) / 2)


def actors(first):
    return Model({"agents": nn.ModuleList([Readout(first)]), "critic": nn.Identity()})


def log_softmax(logits, action):
    return logits[action] - math.log(sum(map(math.exp, logits)))


# V is 1, 2 and 4. Two standardised advantages are +1 and -1, in the order of the raw ones.
@pytest.mark.parametrize(
    ("truncated", "returns", "signs"),
    [(False, (1 + 0.5 * 2, 2), (1, -1)), (True, (1 + 0.5 * (0.75 * 2 + 0.25 * 4), 4), (-1, 1))],
)
def test_maa2c_and_mappo(truncated, returns, signs):
    batch = collate([episode(truncated)])
    critic = ((1 - returns[0]) ** 2 + (2 - returns[1]) ** 2) / 2
    acted = [
        ((1, 2), 0, signs[0]),
        ((0, 1), 1, signs[0]),
        ((3, 4), 0, signs[1]),
        ((2, 1), 0, signs[1]),
    ]
    common = {"discount": 0.5, "trace": 0.25}

    plain = ActorCriticSettings(entropy_weight=0.1, clip=None, **common)
    gain = np.mean([sign * log_softmax(logits, action) for logits, action, sign in acted])
    entropy = math.log(1 + math.e) - math.e / (1 + math.e)  # every pair of logits differs by 1
    found = actor_critic_loss(actors(0), batch, fix_targets(actors(0), batch, plain), plain)
    assert float(found) == pytest.approx(critic - gain - 0.1 * entropy, abs=1e-4)

    clipped = ActorCriticSettings(entropy_weight=0, clip=0.2, **common)
    gains = []
    for (logits, action, sign), old in zip(acted, [(0, 0), (0, 0), (9, 1), (3, 8)], strict=True):
        ratio = math.exp(log_softmax(logits, action) - log_softmax(old, action))
        gains.append(min(ratio * sign, min(max(ratio, 0.8), 1.2) * sign))
    found = actor_critic_loss(actors(0), batch, fix_targets(actors(2), batch, clipped), clipped)
    assert float(found) == pytest.approx(critic - np.mean(gains), rel=1e-4)


def test_the_best_hits_get_the_allowance():
    q = np.array([[[5, 0, 1], [9, 0, 8], [0, 1, 2]]] * 3, float)
    moves = best_within_allowance(q, np.ones(q.shape, bool), np.array([0, 1, 3]))
    assert moves.tolist() == [[2, 2, 2], [0, 2, 2], [0, 0, 2]]


@pytest.mark.parametrize("bootstraps", [True, False])
def test_a_timeout_bootstraps_only_where_the_env_says_so(bootstraps):
    env = Repeated(lambda actions, step, coins: step, steps=2, bootstraps=bootstraps)
    episodes = play(
        env, FirstActionTeam(), episode_seeds(0, "test", 1), record=["observations", "state"]
    )
    (trajectory,) = team_trajectories(episodes, env.spec, InputLayout())
    assert trajectory.alive[:, 0].tolist() == [True, True, bootstraps]
    assert trajectory.rewards.tolist() == [0, 1, 0]


def test_the_learner_sees_the_scores_that_the_team_played_by():
    env = make_env("battle:3m")
    team = untrained_team(env.spec, samples=True)
    episodes = play(
        env, team, episode_seeds(0, "test", 6), record=["observations", "state", "scores"]
    )
    batch = collate(team_trajectories(episodes, env.spec, team.layout))
    q, _ = Model({"agents": team.nets}).unroll(batch)
    starts = np.cumsum(episodes.lengths + 1) - episodes.lengths - 1
    index = np.searchsorted(starts, batch.slot_moment, side="right") - 1
    played = episodes.scores[index, batch.slot_moment - starts[index], batch.slot_agent]
    assert len(q) == episodes.alive.sum() < 3 * episodes.lengths.sum()
    np.testing.assert_allclose(q.detach(), played, atol=1e-5)


def test_networks_of_their_own_unroll_like_a_shared_one():
    env = make_env("battle:3m")
    team = untrained_team(env.spec, samples=True)
    episodes = play(env, team, episode_seeds(0, "test", 4), record=["observations", "state"])
    batch = collate(team_trajectories(episodes, env.spec, team.layout))
    copies = nn.ModuleList(untrained_team(env.spec).nets[0] for _ in range(3))
    torch.testing.assert_close(
        Model({"agents": copies}).unroll(batch), Model({"agents": team.nets}).unroll(batch)
    )


def test_replay_keeps_the_newest_within_its_size(monkeypatch):
    trajectories = [episode(False) for _ in range(10)]
    monkeypatch.setattr(replay, "MAX_BYTES", 3 * trajectories[0].nbytes - 1)
    buffer = replay.Replay(100)
    buffer.extend(trajectories)
    assert {id(kept) for kept in buffer.sample(10, np.random.default_rng(0))} == set(
        map(id, trajectories[-3:])
    )
