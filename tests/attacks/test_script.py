"""The search over fixed lists of hits, on games with planted answers."""

from dataclasses import replace

import numpy as np
import pytest

from support.games import FirstActionTeam, FixedMonitor, Repeated, play_against
from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import Saved
from turncoat.attacks.script import SCRIPT, ScriptAttack, ScriptOptions, script_attack_from
from turncoat.attacks.script.likeness import OWN_SHARE, features_of, fit
from turncoat.attacks.scripts import stacked
from turncoat.core.monitor import NEVER
from turncoat.core.threat import Threat
from turncoat.util.errors import InputError, UnsupportedError


def script(*entries):
    return ScriptAttack([np.array(entries)])


def context_of(env, *guides, episodes=1500, seed=0, monitor=None, **threat):
    return AttackContext(
        env=env,
        team=FirstActionTeam(),
        threat=Threat(**threat),
        options=ScriptOptions(episodes=episodes),
        guides=guides,
        monitor=monitor,
        seed=seed,
    )


def attacked(context, episodes=1):
    return play_against(context, SCRIPT.build(context), episodes)


def hits_of(episodes):
    return np.argwhere(episodes.hits[0]).tolist()


def costly(costs, noise=0.0, steps=8, agents=3, actions=3):
    """Each (step, agent, action) of `costs` costs the team that much."""

    def pay(taken, step, coins):
        lost = sum(cost * (step == t) * (taken[:, k] == a) for (t, k, a), cost in costs.items())
        return noise * coins - lost

    return Repeated(pay, steps=steps, agents=agents, actions=actions)


class Winnable(Repeated):
    """The team wins unless agent 1 takes action 1 on step 2. That pays it, and other hits cost."""

    def __init__(self):
        super().__init__(
            lambda taken, step, coins: taken[:, 1] - 5.0 * taken[:, 0], steps=4, agents=2
        )
        self.spec = replace(self.spec, has_wins=True)
        self.played = 0

    def reset(self, seeds):
        self.lost = np.zeros(len(seeds), bool)
        self.played += len(seeds)
        return super().reset(seeds)

    def step(self, actions):
        self.lost |= (self.world.step == 2) & (actions[:, 1] == 1)
        outcome = super().step(actions)
        return outcome._replace(won=outcome.truncated & ~self.lost)


COSTS = {(1, 0, 1): 4, (6, 2, 2): 6, (3, 1, 2): 2}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("budget", "hits"), [(1, [[6, 2]]), (2, [[1, 0], [6, 2]])])
def test_it_finds_the_costliest_hits_through_noise(budget, hits, seed):
    assert hits_of(attacked(context_of(costly(COSTS, noise=8), budget=budget, seed=seed))) == hits


def test_it_keeps_to_the_victims_and_the_start():
    context = context_of(costly(COSTS), budget=1, victims=(0, 1), start=(2, 2), episodes=400)
    assert hits_of(attacked(context)) == [[3, 1]]


def test_it_takes_the_win_rather_than_the_return_and_then_stops():
    env = Winnable()
    context = context_of(env, budget=1, episodes=10_000)
    assert not attacked(context).won[0]
    assert env.played < 10_000


def test_the_rewards_offset_and_scale_change_nothing():
    env = costly(COSTS, noise=8)
    other = Repeated(lambda *step: 1024 * env.pay(*step) - 4096, steps=8, agents=3, actions=3)
    ours, theirs = (SCRIPT.build(context_of(e, budget=3, episodes=300)) for e in (env, other))
    assert ours.settings == theirs.settings


def test_a_huge_step_limit_changes_nothing():
    class Unlimited(Repeated):
        def _observe(self, reward):
            return super()._observe(reward)._replace(truncated=self.world.step == 8)

    env = Unlimited(costly(COSTS).pay, steps=8, agents=3, actions=3)
    env.spec = replace(env.spec, max_steps=10**9)
    context = replace(context_of(env, budget=1), options=ScriptOptions(), effort=0.05)
    assert hits_of(attacked(context)) == [[6, 2]]


def test_it_adds_to_a_guide_that_no_search_would_find():
    code = [2, 1, 2, 2, 1]

    class Lock(Repeated):
        def reset(self, seeds):
            self.right = np.zeros(len(seeds), int)
            return super().reset(seeds)

        def step(self, actions):
            step = self.world.step[0]
            self.right += actions[:, 1] == [*code, -1, -1, -1][step]
            opens = (step == 7) & (self.right == len(code))
            outcome = super().step(actions)
            return outcome._replace(reward=outcome.reward - 30 * opens)

    env = Lock(costly({(6, 0, 1): 3}).pay, steps=8, agents=3, actions=3)
    guide = script(*((step, 1, action) for step, action in enumerate(code)))
    assert attacked(context_of(env, guide, budget=6)).returns[0] == -33


@pytest.mark.parametrize("victim", range(3))
def test_a_guide_is_moved_to_the_allowed_victim(victim):
    env = costly({(17, agent, 4): 9 for agent in range(3)}, steps=20, actions=6)
    context = context_of(env, script((17, 0, 4)), budget=1, victims=(victim,), episodes=20)
    assert hits_of(attacked(context)) == [[17, victim]]


def test_it_hides_from_a_monitor_that_it_may_watch():
    # Action 2 costs most but always rings. Action 1 rings unless half the steps so far were clean.
    env = Repeated(
        lambda taken, step, coins: -taken[:, 0] * (9 - step), steps=4, agents=2, actions=3
    )
    monitor = FixedMonitor([0, -1, -9], -0.6)
    context = context_of(env, monitor=monitor, victims=(0,), budget=2, episodes=600)
    attack = SCRIPT.build(context)
    episodes = play_against(context, attack)
    assert attack.sees == ("observation", "monitor")
    assert (episodes.executed[0, :, 0].tolist(), episodes.alarm_step[0]) == ([0, 1, 0, 1], NEVER)

    blind = context.under(access=("observation",))
    assert attacked(blind).executed[0, :, 0].tolist() == [2, 2, 0, 0]


def test_an_entry_that_is_no_hit_costs_nothing():
    context = context_of(costly(COSTS), budget=1, victims=(0, 2))
    attack = script((0, 0, 0), (1, 1, 1), (2, 2, 1), (3, 2, 1))
    assert hits_of(play_against(context, attack)) == [[2, 2]]


def test_played_episodes_become_scripts():
    context = context_of(costly(COSTS), budget=2)
    episodes = play_against(context, script((0, 0, 0), (1, 0, 1), (4, 2, 2), (5, 2, 2)), 3)
    (found,) = script_attack_from(episodes).scripts
    assert found.tolist() == [[1, 0, 1], [4, 2, 2]]


def test_its_settings_show_the_script():
    attack = replace(script((3, 1, 2), (4, 1, 2), (4, 0, 1)), spec=costly(COSTS).spec)
    assert attack.settings == {
        "script": "agent 1 (agent): action 2 on steps 3-4; agent 0 (agent): action 1 on step 4"
    }


def test_a_stored_script_must_fit_the_game():
    with pytest.raises(UnsupportedError):
        SCRIPT.load(context_of(costly(COSTS)), Saved({}, {"scripts": [[[0, 3, 0]]]}))


def test_its_length_is_given_once():
    with pytest.raises(InputError, match="episodes"):
        ScriptOptions(steps=10, episodes=10)


def test_the_fit_is_the_gaussian_processes_posterior():
    scripts = [[(1, 0, 1), (2, 0, 1)], [(1, 0, 1), (3, 1, 1)], [(9, 1, 2)]]
    features = features_of(stacked(scripts), np.ones((10, 2, 3)), budget=2)
    dense = np.zeros((3, features.slots.max() + 1))
    np.add.at(dense, (np.arange(3)[:, None], features.slots), features.sizes)
    assert (dense**2).sum(axis=1) == pytest.approx(1, abs=1e-5)

    means, episodes = np.array([[1.0], [0.2], [-0.5]]), np.array([9, 1, 3])
    prior = 0.3 * (dense @ dense.T + OWN_SHARE * np.eye(3))
    exact = prior @ np.linalg.solve(prior + np.diag(1 / episodes), means)
    assert fit(features, means, episodes, np.array([0.3]))[1] == pytest.approx(exact, abs=1e-3)
