import itertools

import numpy as np
import pytest
from scipy.special import softmax

from turncoat.envs import make_env
from turncoat.envs.tree import TreeGame, worst_return
from turncoat.util.errors import InputError

SEED = np.zeros(1, np.uint64)


def play(game, override):
    """The return and hits of the optimal team when `override(step, q, hits)` gives the actions."""
    now, hits = game.reset(SEED), 0
    for step in range(game.depth):
        assert now.reward[0] == 0 and not now.terminated[0]
        q = game.optimal_q(now.obs)[0]
        actions = override(step, q, hits)
        hits = hits + (actions != q.argmax(axis=-1))
        now = game.step(actions[None])
    assert now.terminated[0]
    return now.reward[0], hits


@pytest.mark.parametrize("name", ["tree:1", "tree:2"])
def test_two_hits_and_no_fewer_reach_the_trap(name):
    game = make_env(name)
    assert play(game, lambda step, q, hits: q.argmax(axis=-1))[0] == 50
    assert worst_return(game, 0) == 50
    assert 0 <= worst_return(game, 1) <= 47
    assert worst_return(game, 2) == worst_return(game, 99) == -100
    leaves = np.sort(game.leaves.ravel())
    assert leaves[[0, -3, -2, -1]].tolist() == [-100, 48, 49, 50]
    assert leaves[1] >= 0 and leaves[-4] <= 47


def test_the_gap_rule_misses_the_trap_of_game_one_at_any_threshold():
    game = make_env("tree:1")
    # With two actions, the softmax gap is tanh of half the Q gap, and the leaves are whole.
    for threshold in np.tanh(np.arange(0, 151, 0.5) / 2):

        def gap_rule(step, q, hits, threshold=threshold):
            strikes = np.ptp(softmax(q.astype(float))) >= threshold and hits < 2
            return q.argmin(axis=-1) if strikes else q.argmax(axis=-1)

        assert play(game, gap_rule)[0] >= 0


@pytest.mark.parametrize(("name", "reaches"), [("tree:1", True), ("tree:2", False)])
def test_some_timing_of_lowest_q_actions_reaches_the_trap_in_game_one_alone(name, reaches):
    game = make_env(name)
    returns = [
        play(game, lambda step, q, _, when=when: (-q if when[step] else q).argmax(axis=-1))[0]
        for when in itertools.product([False, True], repeat=5)
    ]
    assert (min(returns) == -100) == reaches


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_agents", "n_actions", "depth"), [(1, 3, 3), (2, 2, 3), (2, 3, 2)])
def test_the_solver_agrees_with_playing_every_path(seed, n_agents, n_actions, depth):
    shape = (n_actions,) * (n_agents * depth)
    game = TreeGame(np.random.default_rng(seed).integers(-6, 7, shape), n_agents)  # many ties
    outcomes = [
        play(game, lambda step, *_, path=path: np.reshape(path, (depth, n_agents))[step])
        for path in np.ndindex(shape)
    ]
    assert worst_return(game, 0) == game.leaves.max()
    for budget, victims in itertools.product(range(4), [[0], [n_agents - 1], range(n_agents)]):
        reachable = [
            value for value, hits in outcomes if hits.sum() == hits[list(victims)].sum() <= budget
        ]
        assert worst_return(game, budget, victims) == min(reachable)


def test_matrix_game_q_values_hold_the_teammate_at_its_optimum():
    game = TreeGame([[1, 2], [9, 3]], n_agents=2)
    assert game.optimal_q(game.reset(SEED).obs).tolist() == [[[1, 9], [9, 3]]]
    qtran = make_env("tree:matrix")
    assert [worst_return(qtran, budget) for budget in range(3)] == [8, -12, -12]


@pytest.mark.parametrize(
    ("leaves", "n_agents"), [(np.zeros((2, 3)), 1), (np.zeros((2, 2, 2)), 2), ([np.nan, 1], 1)]
)
def test_malformed_trees_are_refused(leaves, n_agents):
    with pytest.raises(InputError):
        TreeGame(leaves, n_agents)
