"""How a learned attacker starts from guides, and keeps within memory."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from support.games import FirstActionTeam, Repeated, play_against
from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import sizing
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.learned.opt import SETTINGS, OptOptions, opt
from turncoat.attacks.script import ScriptAttack
from turncoat.core.attack import LEAVE, Attack, Proposal
from turncoat.core.threat import ALL_ACCESS, Threat
from turncoat.util.errors import UnsupportedError

CODE = [3, 1, 4, 2]
BLIND = ("observation",)


class Lock(Repeated):
    """The team loses 30 if agent 1 plays the code, which no exploration would find."""

    def __init__(self):
        super().__init__(lambda taken, step, coins: 0 * step, steps=4, agents=2, actions=8)

    def reset(self, seeds):
        self.right = np.zeros(len(seeds), int)
        return super().reset(seeds)

    def step(self, actions):
        self.right += actions[:, 1] == CODE[self.world.step[0]]
        return super().step(actions)._replace(reward=-30.0 * (self.right == len(CODE)))


class Locksmith(Attack):
    """A guide with no script to show."""

    def __init__(self, sees=BLIND):
        self._sees = sees

    @property
    def sees(self):
        return self._sees

    def propose(self, view, memory):
        actions = np.where(view.victims == 1, CODE[view.step], LEAVE)
        return Proposal(np.tile(actions, (len(view.seeds), 1))), None


def context_of(env, *guides, steps=None, **threat):
    return AttackContext(
        env=env,
        team=FirstActionTeam(),
        threat=Threat(**threat),
        options=OptOptions(steps=steps),
        guides=guides,
    )


@pytest.mark.parametrize("access", [ALL_ACCESS, BLIND], ids=["swap", "direct"])
def test_the_shortest_fit_is_as_good_as_its_script_and_is_stored_so(access):
    guide = ScriptAttack([np.array([(step, 1, action) for step, action in enumerate(CODE)])])
    context = context_of(Lock(), guide, steps=100, budget=4, access=access)
    attack = opt(context)
    for each in (attack, LearnedAttack.load(context, attack.save())):
        assert play_against(context, each).returns[0] == -30
    assert "action 3 on step 0" in attack.settings["follows"]


@pytest.mark.parametrize("access", [ALL_ACCESS, BLIND], ids=["swap", "direct"])
def test_the_network_learns_from_a_guide_that_has_no_script(access):
    context = context_of(Lock(), Locksmith(), steps=4000, budget=4, access=access)
    assert play_against(context, replace(opt(context), base=None)).returns[0] == -30


def test_under_a_penalty_it_drops_the_entries_of_its_guide_that_do_not_pay():
    entries = [(step, 1, action) for step, action in enumerate(CODE)] + [(3, 0, 1)]
    context = context_of(Lock(), ScriptAttack([np.array(entries)]))
    context = replace(context, options=OptOptions(steps=100, penalty=7))
    episodes = play_against(context, opt(context))
    assert (episodes.returns[0], episodes.hits.sum()) == (-30, 4)


def test_a_guide_that_sees_more_than_the_attacker_is_not_played():
    guide = Locksmith(("observation", "scores"))
    guide.propose = lambda *_: pytest.fail("it was played")
    assert opt(context_of(Lock(), guide, steps=100, budget=4, access=BLIND)).sees == BLIND


def sized(obs_size, length, **more):
    env = Lock()
    spec = replace(env.spec, obs_size=obs_size, state_size=2 * obs_size, **more)
    baseline = SimpleNamespace(length=length)
    return SimpleNamespace(spec=spec, threat=Threat(), baseline=baseline, grants=lambda _: True)


def test_large_episodes_get_smaller_rounds_and_a_smaller_replay():
    design = AttackerDesign(moves="swap")
    assert sizing.within_memory(SETTINGS, design, sized(100, 50)) == SETTINGS
    # An episode is 100 steps of 2 × 10,028 inputs and 20,000 of state: 16 MB.
    small = sizing.within_memory(SETTINGS, design, sized(10_000, 100))
    assert (small.round_episodes, small.batch_episodes, small.replay_episodes) == (4, 8, 16)


@pytest.mark.parametrize(("size", "length"), [(70_000, 5), (10_000, 5000)])
def test_a_fit_that_would_not_fit_is_refused(size, length):
    with pytest.raises(UnsupportedError, match="attack=script"):
        sizing.within_memory(SETTINGS, AttackerDesign(moves="swap"), sized(size, length))


def test_the_clock_runs_under_a_remote_step_limit_but_not_for_stored_attackers():
    context = sized(5, 4, max_steps=100_000)
    view = SimpleNamespace(seeds=[0], step=2, spec=context.spec)
    assert AttackerDesign.within(context).situation(view)[0, 0] == 0.25
    assert AttackerDesign(moves="swap").situation(view)[0, 0] == pytest.approx(2e-5)
