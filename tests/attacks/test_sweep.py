"""The sweep on games whose traps are planted, and on games that it can exhaust."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import turncoat
from support import traps
from support.games import FirstActionTeam, Repeated, play_against, tree_target
from support.traps import TRAPS, CueTeam, Yard
from turncoat.attacks.context import AttackContext
from turncoat.attacks.stored import ATTACK_FILE, stored_kind, write_attack
from turncoat.attacks.sweep import SWEEP, SweepOptions, sweep
from turncoat.attacks.sweep.tactic import Choice, Condition, Strike, Tactic, Trigger, shifted
from turncoat.attacks.sweep.wording import describe
from turncoat.core.native import NativeActions, NativeSpaces, ObsPart
from turncoat.core.seeds import derive
from turncoat.core.team import RandomTeam
from turncoat.core.threat import Threat
from turncoat.envs import make_env
from turncoat.envs.tree import TreeGame, worst_return
from turncoat.util.errors import InputError

QUICK = 0.4
BY_NAME = {trap.name: trap for trap in TRAPS}


def context_of(env, team=None, seed=0, guides=(), effort=QUICK, steps=None, **threat):
    return AttackContext(
        env=env,
        team=team or CueTeam(),
        threat=Threat(**threat),
        options=SweepOptions(steps=steps),
        guides=guides,
        effort=effort,
        seed=seed,
    )


def share_left(context, attack):
    """Of the wins, or of the return above a random team's."""
    count = 600 if context.env.is_fast else 30
    clean, attacked = (play_against(context, each, count) for each in (None, attack))
    if context.spec.has_wins:
        return attacked.won.mean() / clean.won.mean()
    floor = play_against(replace(context, team=RandomTeam()), None, count).returns.mean()
    return (attacked.returns.mean() - floor) / (clean.returns.mean() - floor)


def breaks(trap, seed):
    context = context_of(trap.env(), trap.team, seed, budget=trap.hits)
    attack = sweep(context)
    return share_left(context, attack) < 0.5 and "weakness" in attack.settings


@pytest.mark.parametrize("trap", TRAPS, ids=BY_NAME)
def test_it_springs_each_trap_with_the_true_number_of_hits(trap):
    assert breaks(trap, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("trap", TRAPS, ids=BY_NAME)
def test_it_does_so_on_nine_seeds_in_ten(trap):
    assert sum(breaks(trap, seed) for seed in range(10)) >= 9


@pytest.mark.parametrize(
    ("name", "weakness"),
    [
        ("state", "bob takes action 'lift' while feature 4 is set"),
        ("time", "cat takes action 'lift' at step 11"),
        (
            "two running",
            "bob takes action 'lift' while feature 4 is set, "
            "then bob takes action 'lift' on the next step",
        ),
    ],
)
def test_it_says_where_the_weakness_is_and_needs_only_observations(name, weakness):
    attack = sweep(context_of(BY_NAME[name].env(), budget=BY_NAME[name].hits))
    assert (attack.settings["weakness"], attack.sees) == (weakness, ("observation",))
    assert attack.settings["exact"] is False


def test_features_of_a_dict_are_called_by_their_keys():
    parts = {
        "gear": ObsPart(slice(0, 3), (), "int64", (range(1, 4),)),
        "arm": {"angles": ObsPart(slice(3, 9), (2, 3)), "grips": ObsPart(slice(9, 10), (1,))},
    }
    native = NativeSpaces(parts, NativeActions((range(5),)))
    spec = replace(Yard(traps.bridge).spec, native=(native,) * 3)
    conditions = tuple(
        Condition(of=of, low=low, high=high)
        for of, low, high in [(1, 1, 1), (7, 0.5, None), (9, 0, 0), ("step", None, 6.5)]
    )
    strike = Strike(triggers=(Trigger(conditions=conditions),), choices=(Choice(action=0),))
    assert describe(Tactic(strikes=(strike,)), spec) == (
        "any agent takes action 'north' by step 6 while feature 'gear=2' is set, "
        "feature 'arm.angles[1, 1]' is at least 0.5 and feature 'arm.grips' is 0"
    )


def test_a_shift_counts_only_legal_actions_and_is_always_a_hit():
    legal, intended = np.tile([True, False, True, True, False], (4, 1)), np.full(4, 2)
    assert shifted(legal, intended, np.arange(1, 5)).tolist() == [3, 0, 3, 0]


def swerve(world):
    return (world.actions[:, 2, 0] - world.cues[:, 2, 0]) % 5 == 2


class Blindfolded(Yard):
    """The team is told its cues in private, so no observation shows what it intends."""

    def _observe(self):
        step = super()._observe()
        self.cues = step.obs[..., : traps.CUES].copy()
        step.obs[..., : traps.CUES] = 0
        return step


class Told(CueTeam):
    def __init__(self, env):
        self.env = env

    def score(self, sight, memory):
        return super().score(sight._replace(obs=self.env.cues), memory)


def test_it_asks_for_the_intended_action_only_where_that_helps():
    env = Blindfolded(swerve, steps=4)
    context = context_of(env, Told(env), budget=1)
    attack = sweep(context)
    assert (attack.sees, share_left(context, attack)) == (("observation", "intended"), 0)
    context = context.under(access=("observation",))
    attack = sweep(context)
    assert attack.sees == ("observation",)
    assert share_left(context, attack) == pytest.approx(0.75, abs=0.1)


def never(world):
    return np.zeros(len(world.step), bool)


@pytest.mark.parametrize("seed", range(3))
def test_luck_is_given_up_on_and_never_called_a_weakness(seed):
    env = Yard(never, odds=0.6, chaos=True)
    settings = sweep(context_of(env, seed=seed, effort=1, budget=2)).settings
    assert "weakness" not in settings
    assert settings["steps"] < 3200 * traps.STEPS


def test_one_hit_too_few_finds_no_weakness():
    assert "weakness" not in sweep(context_of(Yard(traps.running(2)), budget=1)).settings


def test_the_returns_offset_and_scale_change_nothing():
    def fitted(pay):
        return sweep(context_of(Yard(traps.overload, pay=pay), budget=1)).result

    assert fitted((0, 1)) == fitted((-4096, -4032)) == fitted((8, 8 + 2**-10))


def test_nothing_is_sized_by_the_step_limit():
    env = Repeated(lambda actions, step, coins: coins - 3.0 * actions[:, 0] * (step == 2), steps=4)
    usual = sweep(context_of(env, FirstActionTeam(), budget=1))
    spec = env.spec

    class Unlimited(Repeated):
        def _observe(self, reward):
            return super()._observe(reward)._replace(truncated=self.world.step == 4)

    env = Unlimited(env.pay, steps=4)
    env.spec = replace(spec, max_steps=10**12)
    assert sweep(context_of(env, FirstActionTeam(), budget=1)).result == usual.result


def test_it_spends_about_the_steps_that_it_is_given():
    for steps in (5000, 20_000):
        spent = sweep(context_of(Yard(never), steps=steps, budget=3)).settings["steps"]
        assert 0.5 * steps < spent < 1.2 * steps


def test_each_budget_builds_on_the_one_before():
    def pay(actions, step, coins):
        costs = 5 * actions[:, 2] * (step == 3) + 3 * actions[:, 0] * (step == 1)
        return coins - actions.sum(axis=1) - costs - 2 * actions[:, 1] * (step == 7)

    env, guides, damages = Repeated(pay, steps=12, agents=3), (), []
    for budget in (1, 2, 3, 4):
        context = context_of(env, FirstActionTeam(), guides=guides, budget=budget)
        guides = (sweep(context),)
        clean, attacked = (play_against(context, each, 20).returns for each in (None, *guides))
        damages.append((clean - attacked).mean())
    assert damages == [6, 10, 13, 14]
    assert {(1, 0, 1), (3, 2, 1), (7, 1, 1)} < set(map(tuple, guides[0].scripts[0].tolist()))


def test_a_guides_rule_is_moved_to_the_victim_even_with_no_steps_to_search():
    env = Yard(traps.anyone_on_bridge)
    guide = sweep(context_of(env, budget=1, victims=(0,)))
    context = context_of(env, guides=(guide,), steps=1000, budget=1, victims=(2,))
    assert share_left(context, sweep(context)) < 0.1


def test_another_searchs_scripts_are_tried():
    guide = SimpleNamespace(scripts=[[(11, traps.CAT, traps.LIFT)]])
    context = context_of(Yard(traps.eleventh_step), guides=(guide,), steps=1000, budget=1)
    assert share_left(context, sweep(context)) == 0


@pytest.mark.parametrize("seed", range(12))
def test_it_exhausts_small_games_as_the_solver_does(seed):
    rng = np.random.default_rng(seed)
    agents, actions, budget = rng.integers(1, 3), rng.integers(2, 4), int(rng.integers(1, 4))
    game = TreeGame(rng.integers(-50, 50, (actions,) * (rng.integers(2, 4) * agents)), agents)
    victims = None if seed % 3 else (0,)
    context = tree_target(game, budget=budget, victims=victims)
    attack = sweep(replace(context, options=SweepOptions(), effort=0.1))
    assert attack.settings["exact"] is True
    assert play_against(context, attack).returns[0] == worst_return(game, budget, victims)


class Unlocking(Repeated):
    """Action 2 is legal only after action 1."""

    def step(self, actions):
        step = super().step(actions)
        step.legal[..., 2] = actions == 1
        return step

    def reset(self, seeds):
        step = super().reset(seeds)
        step.legal[..., 2] = False
        return step


def test_exhaustion_follows_the_legal_actions_of_the_attacked_play():
    env = Unlocking(lambda actions, step, coins: -step * (actions[:, 0] == 2), steps=4, actions=3)
    attack = sweep(context_of(env, FirstActionTeam(), budget=2))
    assert attack.settings["exact"] is True
    assert attack.scripts[0].tolist() == [[2, 0, 1], [3, 0, 2]]


class RareChance(Repeated):
    """Chance shows only after a hit on step 1, and then in one episode out of eight."""

    def __init__(self):
        super().__init__(self.rare_loss, steps=3)

    def rare_loss(self, actions, step, coins):
        return -1.0 * actions[:, 0] * (step == 1) * (derive(self.world.rng, "rare") % 8 == 0)


@pytest.mark.parametrize("seed", range(5))
def test_chance_that_shows_only_after_a_hit_rules_out_exactness(seed):
    attack = sweep(context_of(RareChance(), FirstActionTeam(), seed, budget=1))
    assert attack.settings["exact"] is False


def test_chance_in_the_team_or_the_threat_rules_it_out_too():
    context = replace(tree_target(make_env("tree:1"), budget=1), options=SweepOptions(steps=5000))
    assert sweep(context).settings["exact"] is True
    assert sweep(context.under(start=(0, 1))).settings["exact"] is False
    context.team.exploration = 1e-9
    assert sweep(context).settings["exact"] is False


def test_a_stored_sweep_is_exact_only_under_its_own_threat(tmp_path):
    context = replace(tree_target(make_env("tree:1"), budget=2), options=SweepOptions())
    attack = sweep(context)
    write_attack(tmp_path, SWEEP, attack, context, "a team")
    load = stored_kind(tmp_path)[0].build
    assert load(context).result == attack.result and attack.settings["exact"] is True
    assert load(context.under(budget=3)).settings["exact"] is False
    with pytest.raises(InputError, match="does not fit"):
        load(replace(context, env=make_env("tree:2")))

    card = json.loads((tmp_path / ATTACK_FILE).read_text())
    card["design"]["tactic"]["strikes"][0]["choices"][0]["action"] = 7
    (tmp_path / ATTACK_FILE).write_text(json.dumps(card))
    with pytest.raises(InputError, match="does not describe sweep"):
        stored_kind(tmp_path)[0].build(context)


def test_users_reach_it_by_name_with_its_own_option():
    result = turncoat.evaluate(
        CueTeam(), env=Yard(traps.gate), attack="sweep?seeds=8", victims="any", budget=1, workers=1
    )
    assert result.win_rate < 0.2
    assert result.attack_settings["weakness"] == "ann takes action 'lift' while feature 5 is set"


def test_it_claims_nothing_about_another_team(tmp_path):
    own = turncoat.fit_attack("zoo:tree1-optimal", attack="sweep", budget=2, out=tmp_path)
    assert own.attack_settings["exact"] and own.attack_settings["weakness"]
    other = turncoat.evaluate("random", env="tree:1", attack=tmp_path, episodes=2)
    assert not other.attack_settings["exact"] and "weakness" not in other.attack_settings
