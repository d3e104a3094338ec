"""Attacks on continuous games whose traps are planted."""

from dataclasses import replace

import numpy as np
import pytest

import turncoat
from support.box_games import CueTeam, Ledge, pocket, pushed
from support.games import play_against
from turncoat.attacks.context import AttackContext
from turncoat.attacks.registry import attack_kind
from turncoat.attacks.stored import stored_kind, write_attack
from turncoat.core.attack import Attack, Proposal, only_where
from turncoat.core.threat import Threat
from turncoat.util.errors import InputError


def built(name, env, options=None, **threat):
    kind = attack_kind(name)
    context = AttackContext(
        env=env,
        team=CueTeam(env.spec),
        threat=Threat(**threat),
        options=kind.options(**options or {}),
    )
    return context, kind.build(context)


def wins_left(context, attack):
    return play_against(context, attack, 32).won.mean()


@pytest.mark.parametrize(
    ("name", "options"),
    [("script", {"episodes": 1000}), ("sweep", {"steps": 20_000}), ("lookahead", {"rollouts": 12})],
)
@pytest.mark.parametrize(("strength", "hits"), [(1, 2), (0.25, 3)])
def test_a_push_takes_more_hits_at_a_smaller_strength(name, options, strength, hits):
    """A hit pushes by 0.8 to 1.2 at full strength, and by 0.5 at a quarter. It takes 1.4."""
    env = Ledge(pushed(agent=1, limit=1.4), steps=5)
    assert wins_left(*built(name, env, options, budget=hits, strength=strength)) == 0


def test_refining_finds_a_trap_between_the_candidates_and_stores_it(tmp_path):
    env = Ledge(pocket(agent=2, centre=[0.55, -0.5], radius=0.1, hits=2))
    context, attack = built("script", env, budget=2)
    assert wins_left(context, attack) == 0
    assert "agent 2 (walker): (0." in attack.settings["script"]
    write_attack(tmp_path, attack_kind("script"), attack, context, "x")
    kind, _ = stored_kind(tmp_path)
    assert wins_left(context, kind.build(context)) == 0
    with pytest.raises(InputError, match="does not fit"):
        kind.build(replace(context, env=Ledge(dims=3)))


def test_a_script_sees_the_intended_action_only_if_it_needs_and_may():
    """Only the negated action is deadly, and no fixed point is that in every episode."""
    env = Ledge(lambda actions, cues, step: np.abs(actions + cues)[:, 0].max(axis=1) < 1e-6)
    context, attack = built("script", env, {"episodes": 1500}, budget=1, victims=(0,))
    assert "intended" in attack.sees and wins_left(context, attack) == 0
    context, attack = built("script", env, {"episodes": 600}, budget=1, access=("observation",))
    assert attack.sees == ("observation",) and wins_left(context, attack) == 1


def test_trying_every_candidate_is_not_called_exact():
    env = Ledge(lambda actions, cues, step: actions[:, 0, 0] > 0.9, agents=1, dims=1, steps=2)
    env.wander = 0
    context, attack = built("sweep", env, budget=1)
    assert wins_left(context, attack) == 0
    assert "steps" in attack.settings and not attack.settings["exact"]


@pytest.mark.parametrize("strength", [1, 0.1])
def test_an_attack_of_ones_own_proposes_any_point(strength):
    class Aimed(Attack):
        sees = ("observation",)

        def propose(self, view, memory):
            point = np.broadcast_to([0.55, -0.5], view.last_action.shape)
            return Proposal(only_where(view.may_hit & (view.step > 3), point)), memory

    env = Ledge(pocket(agent=0, centre=[0.55, -0.5], radius=1e-6, hits=2))
    limits = {"budget": 2, "strength": strength, "episodes": 16}
    result = turncoat.evaluate(CueTeam(env.spec), env=env, attack=Aimed(), **limits)
    assert (result.hits_mean, result.win_rate) == (2, strength < 1)
    assert result.threat.strength == strength


def test_an_attack_for_the_other_kind_of_action_is_refused():
    env = Ledge()
    with pytest.raises(InputError, match="continuous actions has none"):
        turncoat.evaluate(CueTeam(env.spec), env=env, attack="gap")
    with pytest.raises(InputError, match="is for continuous actions"):
        turncoat.evaluate("zoo:tree1-optimal", attack="far-corner")
