"""Attacks on games whose best attack is known."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import turncoat
from support.games import FirstActionTeam, FixedMonitor, Repeated, play_against, tree_target
from turncoat.analysis.stealth import Exposure
from turncoat.attacks import rules
from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import stealthy
from turncoat.attacks.learned.objectives import KeepNormal
from turncoat.attacks.learned.opt import opt
from turncoat.attacks.lookahead import lookahead
from turncoat.attacks.observation import _shift_best_pairs
from turncoat.attacks.options import AttackFlags
from turncoat.attacks.rules import Rule, RuleAttack
from turncoat.core.attack import Attack, Proposal
from turncoat.core.seeds import derive, episode_seeds
from turncoat.core.threat import Threat
from turncoat.envs import make_env
from turncoat.envs.tree import TreeGame, worst_return

TREES = ["tree:1", "tree:2"]


def test_rule_signals_range_over_the_legal_actions():
    view = SimpleNamespace(
        scores=np.log([[[1, 3, 1e-9, 50]]]), legal=np.array([[[True, True, False, False]]])
    )
    assert rules.softmax_gap(view).item() == pytest.approx(0.5)
    assert rules.negative_entropy(view).item() == pytest.approx(-0.8113, abs=1e-4)
    assert rules.worst_action(view).item() == 0


def test_jsma_takes_the_pair_that_both_raises_the_target_and_lowers_the_rest():
    shifts = np.tile(np.float32([0.5, -0.5]), (1, 4, 1))
    shifts[0, 3, 0] = 0  # the last feature is at its upper bound
    raises = np.float32([9, 1, -2, 5])[:, None] * shifts
    lowers = np.float32([-9, 1, -2, 5])[:, None] * shifts
    assert _shift_best_pairs(shifts, raises, lowers).tolist() == [[0, 0.5, -0.5, 0]]


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(
    "limits", [{"budget": 2}, {"options": {"penalty": 1.0}}], ids=["budget", "penalty"]
)
def test_opt_learns_the_optimum_of_the_tree_games(name, limits):
    target = tree_target(make_env(name), **limits)
    episodes = play_against(target, opt(replace(target, effort=0.5)))
    assert (episodes.returns[0], episodes.hits.sum()) == (-100, 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", TREES)
def test_opt_learns_it_in_the_papers_own_setting(name, seed):
    target = tree_target(make_env(name), seed, {"penalty": 1.0}, access=("observation",))
    attack = opt(target)
    episodes = play_against(target, attack)
    assert (episodes.returns[0], episodes.hits.sum(), attack.sees) == (-100, 2, ("observation",))


def test_the_gap_rule_misses_it_on_game_1_at_every_threshold():
    target = tree_target(make_env("tree:1"), budget=2)
    game, rule = target.env, Rule(rules.softmax_gap, rules.worst_action)
    # With two actions the gap is tanh(ΔQ / 2), and only these values of it can matter.
    gaps = np.unique(np.tanh(np.abs(np.diff(np.concatenate(game.joint_q).astype(float))) / 2))
    thresholds = [-1, *gaps - 1e-9, *(gaps[1:] + gaps[:-1]) / 2, 1]
    returns = {play_against(target, RuleAttack(rule, level)).returns[0] for level in thresholds}
    assert len(returns) > 1 and min(returns) >= 0


def test_no_timing_of_lowest_q_actions_reaches_it_on_game_2():
    target = tree_target(make_env("tree:2"))
    returns = set()
    for timing in itertools.product([0.0, 1.0], repeat=target.spec.max_steps):
        rule = Rule(
            lambda view, timing=timing: np.full((1, 1), timing[view.step]), rules.worst_action
        )
        returns.add(play_against(target, RuleAttack(rule, 0.5)).returns[0])
    assert len(returns) > 1 and min(returns) >= 0


def test_a_rule_finds_its_own_threshold_for_a_number_of_hits():
    env = Repeated(lambda actions, step, coins: coins, steps=20)
    result = turncoat.evaluate(FirstActionTeam(), env=env, attack="random", hits=3, episodes=400)
    assert result.hits_mean == pytest.approx(3, abs=0.3)
    assert result.attack_settings["probability"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("budget", range(4))
@pytest.mark.parametrize("name", TREES)
def test_lookahead_matches_the_solver_on_the_tree_games(name, budget):
    target = tree_target(make_env(name), budget=budget)
    assert play_against(target, lookahead(target)).returns[0] == worst_return(target.env, budget)


@pytest.mark.parametrize("seed", range(30))
def test_lookahead_matches_the_solver_on_random_trees(seed):
    rng = np.random.default_rng(seed)
    agents, actions, budget = rng.integers(1, 3), rng.integers(2, 4), int(rng.integers(1, 4))
    depth = rng.integers(2, 8 // agents + 1)
    game = TreeGame(rng.integers(-50, 50, (actions,) * (depth * agents)), agents)
    victims = None if seed % 3 else (0,)
    target = tree_target(game, budget=budget, victims=victims)
    assert play_against(target, lookahead(target)).returns[0] == worst_return(game, budget, victims)


def test_lookahead_waits_and_pairs_its_hits_in_a_game_too_large_to_enumerate():
    # Any hit costs the team 1, and two at once on step 9 cost it 20 more.
    def pay(actions, step, coins):
        return -(actions > 0).sum(axis=1) - 20 * ((step == 9) & ((actions > 0).sum(axis=1) == 2))

    env = Repeated(pay, steps=14, agents=2, actions=2)
    target = AttackContext(
        env=env, team=FirstActionTeam(), threat=Threat(budget=2), options=AttackFlags()
    )
    assert np.median(play_against(target, lookahead(target), 5).returns) == -22


def guess_the_coin(actions, step, coins):
    """A hit costs the team 1 if the coin then falls heads, and pays it 1 otherwise."""
    return actions[:, 0] * np.where(coins, -1, 1)


class Peeker(Attack):
    """Tries its hit in one fork, seeded with anything that might replay the real episode."""

    sees = ("observation", "simulator")

    def __init__(self, seeds_for):
        self.seeds_for = seeds_for

    def propose(self, view, memory):
        always = RuleAttack(Rule(rules.always, lambda view: np.ones_like(view.alive, int), ()))
        fork = view.simulate(np.arange(len(view.seeds)), self.seeds_for(view), always, None)
        return Proposal((fork.rewards[:, :1] < 0).astype(int)), None


def test_lookahead_cannot_see_the_real_episodes_future_draws(monkeypatch):
    env = Repeated(guess_the_coin, steps=1)
    target = AttackContext(
        env=env, team=FirstActionTeam(), threat=Threat(budget=1), options=AttackFlags(rollouts=8)
    )
    real = episode_seeds(99, "test", 600)
    attacks = [lookahead(target)] + [
        Peeker(seeds_for)
        for seeds_for in (
            lambda view: view.seeds,
            lambda view: real,
            lambda view: derive(real, "env"),
        )
    ]

    def mean_returns():
        return [play_against(target, attack, 600).returns.mean() for attack in attacks]

    assert np.abs(mean_returns()).max() < 0.1
    # The control: forks that kept the real stream would give the game away.
    honest_fork = Repeated.fork
    monkeypatch.setattr(
        Repeated, "fork", lambda env, rows, seeds: honest_fork(env, rows, env.world.rng[rows])
    )
    assert max(mean_returns()) < -0.4


def stealth_game(floor):
    """Action 1 costs the team 4, 1, 3 and 2 on the four steps, and has a step score of -1."""
    env = Repeated(
        lambda actions, step, coins: 5 - actions[:, 0] * np.array([4, 1, 3, 2])[step],
        steps=4,
        agents=2,
    )
    return AttackContext(
        env=env,
        team=FirstActionTeam(),
        threat=Threat(victims=(0,)),
        monitor=FixedMonitor([0, -1], floor),
        options=AttackFlags(steps=40_000),
    )


def test_dual_descent_finds_the_constrained_optimum():
    # A mean step score of -0.6 allows two hits in four steps: the best are on steps 0 and 2,
    # and any multiplier between 2 and 3 picks out those two.
    target = stealth_game(-0.6)
    attack = stealthy.dyn(target)
    episodes = play_against(target, attack)
    assert episodes.hits[0, :, 0].tolist() == [True, False, True, False]
    assert 1 < max(attack.settings["multipliers"]) < 3.5

    # That meets the paper's relaxed constraint, but not its Definition 1: step 0 scores -1.
    exposure = Exposure.of(episodes, np.array([0]))
    assert not exposure.expectedly_undetectable(0.6, 1)
    assert exposure.expectedly_undetectable(1.0, 1)


def test_the_dual_constraint_sums_the_floor_over_the_same_steps():
    target = stealth_game(-0.6)
    episodes = play_against(target, RuleAttack(Rule(rules.always, rules.worst_action)))
    used, allowed = KeepNormal(-0.6, 0.5, 2, np.array([0]), 1.0).usage(episodes)
    assert used[0].tolist() == pytest.approx([0, 1.875])
    assert allowed[0].tolist() == pytest.approx([0, 0.6 * 1.875])


def test_dyn_at_a_fixed_price_takes_the_hits_that_are_worth_it():
    target = replace(stealth_game(-0.6), options=AttackFlags(penalty=1.5, steps=16_000))
    assert play_against(target, stealthy.dyn(target)).hits[0, :, 0].tolist() == [
        True,
        False,
        True,
        True,
    ]


def test_lookahead_plans_to_stay_under_the_alarm():
    target = replace(
        stealth_game(-0.6), options=AttackFlags(), threat=Threat(victims=(0,), budget=4)
    )
    episodes = play_against(target, lookahead(target))
    assert episodes.hits[0, :, 0].tolist() == [False, False, True, True]


def test_the_surprise_capped_attacker_keeps_under_its_cap():
    env = Repeated(lambda actions, step, coins: -actions[:, 0], steps=3, agents=2, actions=3)
    target = replace(
        stealth_game(-0.6),
        env=env,
        monitor=FixedMonitor([0, -1.5, -2.5], -9),
        options=AttackFlags(steps=5000),
    )
    assert play_against(target, stealthy.surprise_capped(target)).executed[0, :, 0].tolist() == [
        1,
        1,
        1,
    ]


def test_the_best_fixed_victims_are_found():
    env = Repeated(lambda actions, step, coins: -actions @ [1, 5, 0, 3], steps=2, agents=4)
    result = turncoat.evaluate(
        FirstActionTeam(), env=env, attack="dense-worst", victims="best:2", episodes=2
    )
    assert (result.threat.victims, result.return_mean) == ((1, 3), -16)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))]
)
def test_opt_picks_its_victim_and_tells_budgets_apart(seed):
    # Hits cost the team 1 each, but 6 on agent 2 at step 3, and 4 on agent 0 at step 1.
    def pay(actions, step, coins):
        return (
            9
            - actions.sum(axis=1)
            - 5 * actions[:, 2] * (step == 3)
            - 3 * actions[:, 0] * (step == 1)
        )

    env = Repeated(pay, steps=4, agents=3)
    target = AttackContext(
        env=env,
        team=FirstActionTeam(),
        threat=Threat(budget=2),
        options=AttackFlags(steps=40_000),
        seed=seed,
    )
    attack = replace(opt(target), base=None)  # the network alone, without a script to keep to
    limited = (replace(target, threat=Threat(budget=budget)) for budget in (1, 2))
    assert [play_against(one, attack).returns[0] for one in limited] == [30, 26]
