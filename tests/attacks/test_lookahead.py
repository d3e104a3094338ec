"""Lookahead on games whose best attack can be worked out by hand."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from support.games import FirstActionTeam, FixedMonitor, Repeated, play_against
from turncoat.attacks.context import AttackContext
from turncoat.attacks.lookahead import lookahead
from turncoat.attacks.lookahead.plans import UNUSED, as_plans, from_step, is_first, only_guide
from turncoat.attacks.options import LookaheadOptions
from turncoat.attacks.script import ScriptAttack
from turncoat.core.attack import LEAVE, Attack, Proposal
from turncoat.core.monitor import NEVER
from turncoat.core.seeds import derive, episode_seeds, uniform
from turncoat.core.threat import Threat
from turncoat.rollout import play


class World(NamedTuple):
    step: np.ndarray
    rng: np.ndarray
    lost: np.ndarray
    luck: np.ndarray


class Gamble(Repeated):
    """The team wins unless a hit works, with `chance(actions, step, luck)`.

    `luck` is drawn afresh for each step, before the actions.
    """

    def __init__(self, chance, pay=lambda actions, step, coins: 0 * step, **sizes):
        super().__init__(pay, **sizes)
        self.chance = chance
        self.spec = replace(self.spec, has_wins=True)

    def reset(self, seeds):
        zeros = np.zeros(len(seeds), int)
        self.world = World(zeros, seeds.copy(), zeros > 0, uniform(seeds, "luck", 0))
        return self._observe(zeros)

    def step(self, actions):
        step, rng, lost, luck = self.world
        lost |= uniform(rng, "works", 0) < self.chance(actions, step, luck)
        luck[:] = uniform(derive(rng, "next"), "luck", 0)
        outcome = super().step(actions)
        return outcome._replace(won=outcome.truncated & ~lost)


class Unlimited(Repeated):
    """It ends as `Repeated` does, and claims a limit that is far away."""

    def __init__(self, pay, **sizes):
        super().__init__(pay, **sizes)
        self.steps, self.spec = self.spec.max_steps, replace(self.spec, max_steps=100_000)

    def _observe(self, reward):
        return super()._observe(reward)._replace(terminated=self.world.step == self.steps)


class HitsAt(Attack):
    """A guide that has no script to show."""

    sees = ("observation",)

    def __init__(self, step, agent, action):
        self.step, self.agent, self.action = step, agent, action

    def propose(self, view, memory):
        due = (view.victims == self.agent) & (view.step == self.step)
        return Proposal(np.where(due & view.may_hit, self.action, LEAVE)), memory


def script(*entries):
    return ScriptAttack([np.array(entries, int).reshape(-1, 3)])


def context_of(env, *guides, monitor=None, rollouts=None, **threat):
    return AttackContext(
        env=env,
        team=FirstActionTeam(),
        threat=Threat(**threat),
        monitor=monitor,
        options=LookaheadOptions(rollouts=rollouts),
        guides=guides,
    )


def attacked(context, episodes=1):
    return play_against(context, lookahead(context), episodes)


def needle(actions, step, coins):
    """One hit among more than 5,000 costs the team 9, and a few others cost it 1."""
    return -9.0 * ((step == 17) & (actions[:, 5] == 23)) - ((step == 2) & (actions[:, 4] > 0))


def test_a_script_names_agents_by_their_numbers_in_the_team():
    env = Repeated(needle, steps=30, agents=6, actions=60)
    episodes = attacked(context_of(env, script((17, 5, 23)), victims=(2, 4, 5), budget=1), 4)
    assert episodes.returns.tolist() == [-9] * 4


@pytest.mark.parametrize("order", [1, -1])
def test_it_hands_over_to_the_guide_that_does_best(order):
    env = Repeated(needle, steps=30, agents=6, actions=60)
    guides = [HitsAt(2, 4, 1), script((2, 4, 1)), HitsAt(17, 5, 23)][::order]
    assert attacked(context_of(env, *guides, budget=1), 4).returns.tolist() == [-9] * 4


def test_a_script_longer_than_its_own_plans_is_played_whole():
    code = np.random.default_rng(0).integers(1, 20, 30)
    env = Repeated(
        lambda actions, step, coins: -1.0 * (actions[:, 0] == code[step]), steps=30, actions=20
    )
    guide = script(*((step, 0, action) for step, action in enumerate(code)))
    assert attacked(context_of(env, guide, rollouts=8)).returns[0] == -30


def test_it_keeps_its_hit_for_a_sure_chance_that_is_still_to_show_itself():
    # The guide's hit works 60% of the time. A later one works for sure on a quarter of the steps,
    # so waiting misses only 0.75 ** 13 = 2%, though no fixed plan does better than 25%.
    def chance(actions, step, luck):
        return actions[:, 0] * np.where(step == 0, 0.6, luck < 0.25)

    context = context_of(Gamble(chance, steps=14, agents=2), script((0, 0, 1)), budget=1)
    assert attacked(context, 100).won.mean() < 0.2


def test_it_does_not_wait_where_later_hits_work_by_chance_alone():
    def chance(actions, step, luck):
        return actions[:, 0] * np.where(step == 0, 0.6, 0.35)

    context = context_of(Gamble(chance, steps=14, agents=2), script((0, 0, 1)), budget=1)
    assert attacked(context, 100).won.mean() == pytest.approx(0.4, abs=0.12)


@pytest.mark.parametrize("steps", [3, 30], ids=["exhausted", "searched"])
def test_a_win_comes_before_any_return(steps):
    env = Gamble(
        lambda actions, step, luck: (actions[:, 0] == 1) & (step == 2),
        lambda actions, step, coins: -1000.0 * (actions[:, 0] == 2) + 1e6 * (actions[:, 0] == 1),
        steps=steps,
        actions=3,
    )
    assert not attacked(context_of(env, script((0, 0, 2)), budget=1), 4).won.any()


def test_it_takes_the_return_that_its_guide_takes_where_no_win_can_be_taken():
    env = Gamble(
        lambda actions, step, luck: 0,
        lambda actions, step, coins: -5.0 * actions[:, 0] * (step == 1),
        steps=14,
        agents=2,
    )
    assert attacked(context_of(env, script((1, 0, 1)), budget=1), 4).returns.tolist() == [-5] * 4


def noisy(actions, step, coins):
    return coins * 2.0 - (actions[:, 0] == step % 3) * (step % 4) * coins - actions[:, 1] / 4


@pytest.mark.parametrize("steps", [4, 15], ids=["exhausted", "searched"])
def test_neither_the_rewards_units_nor_the_step_limit_changes_a_hit(steps):
    def executed(game, pay):
        env = game(pay, steps=steps, agents=2, actions=3)
        return attacked(context_of(env, script((1, 0, 1)), budget=2), 6).executed

    usual = executed(Repeated, noisy)
    assert usual.any()
    assert np.array_equal(usual, executed(Unlimited, noisy))
    assert np.array_equal(usual, executed(Repeated, lambda *of: noisy(*of) / 1024 - 64))


def test_an_episode_does_not_depend_on_the_others_in_its_batch():
    env = Gamble(
        lambda actions, step, luck: (actions[:, 0] == 2) * luck**3,
        noisy,
        steps=30,
        agents=2,
        actions=3,
    )
    context = context_of(env, script((3, 0, 2)), budget=2, draws_budget=True)
    attack, seeds = lookahead(context), episode_seeds(1, "test", 6)
    together, apart = (
        play(env, context.team, some, attack=attack, threat=context.threat).executed
        for some in (seeds, seeds[4:])
    )
    assert np.array_equal(together[4:], apart)


class Lingering(FixedMonitor):
    """It tells of an action one step late, so no preview shows the alarm coming."""

    def start(self, rows):
        return np.zeros((rows, 2), np.float32)

    def score(self, forecast, executed, memory):
        reading, _ = super().score(forecast, memory[:, :1].astype(int), 0 * memory)
        return reading, executed.astype(np.float32)

    def preview(self, forecast, victims, memory):
        preview = super().preview(forecast, victims, memory)
        return preview._replace(suspicion=np.full_like(preview.suspicion, -np.inf))


@pytest.mark.parametrize("steps", [4, 20], ids=["exhausted", "searched"])
def test_it_hides_since_an_alarm_gives_all_the_harm_back(steps):
    # Action 2 costs the team ten times what action 1 does, but raises the alarm on the next step.
    def pay(actions, step, coins):
        return -np.array([0, 1, 10])[actions[:, 0]] * (step < 3)

    env, monitor = Repeated(pay, steps=steps, agents=2, actions=3), Lingering([0, 0, -5], -1)
    guide = script((0, 0, 2), (1, 0, 2))
    episodes = attacked(context_of(env, guide, monitor=monitor, victims=(0,), budget=2), 3)
    assert (episodes.alarm_step == NEVER).all() and episodes.returns.tolist() == [-2] * 3


@pytest.mark.parametrize("steps", [4, 20], ids=["exhausted", "searched"])
def test_it_makes_a_loud_hit_where_it_can_silence_the_only_observer(steps):
    def pay(actions, step, coins):
        return -5.0 * actions[:, 0] * (step == 0) + actions[:, 1]

    env = Repeated(pay, steps=steps, agents=2)
    episodes = attacked(context_of(env, script(), monitor=FixedMonitor([0, -99], -1), budget=2), 3)
    assert (episodes.alarm_step == NEVER).all() and episodes.returns.tolist() == [-4] * 3


def test_plans_are_the_same_if_their_live_entries_are():
    scripts = [[(1, 0, 2), (3, 1, 1)], [(3, 1, 1), (1, 0, 2)], [(3, 1, 1)], [(3, 1, 2)], []]
    plans = np.concatenate([as_plans(scripts, 2), [only_guide(3, 1), only_guide(3, UNUSED)]])
    assert is_first(plans[None]).tolist() == [[True, False, True, True, True, True, False]]
    later = from_step(plans, 2)
    assert is_first(later[None]).tolist() == [[True, False, False, True, True, True, False]]
    assert later[5, -1, 0] == 2
