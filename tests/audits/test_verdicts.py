"""Whole audits of small games whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

import turncoat
from support.box_games import CueTeam, Ledge, pushed
from support.games import FirstActionTeam, Repeated
from support.traps import TRAPS
from turncoat.attacks.script import ScriptAttack
from turncoat.audits import learners, schedule
from turncoat.audits.suite import PRESETS, SUITE, Preset
from turncoat.core.seeds import uniform
from turncoat.util.errors import InputError

SMALL = Preset(
    name="small", budgets=(1, 2, 4), episodes=200, planned_episodes=8, effort=0.05, optional=()
)


class Mistakes(Repeated):
    """Any action but the first is a mistake. An episode is won with chance `odds(mistakes)`."""

    def __init__(self, odds, *, agents=2, steps=3, actions=2, returns=None):
        super().__init__(lambda *_: 0, steps=steps, agents=agents, actions=actions)
        self.odds, self.returns = odds, returns
        self.spec = replace(self.spec, has_wins=returns is None)

    def reset(self, seeds):
        self.made = np.zeros((len(seeds), self.spec.max_steps, self.spec.n_agents), int)
        self.luck = uniform(seeds, "luck", 0)
        return super().reset(seeds)

    def step(self, actions):
        self.made[np.arange(len(actions)), self.world.step] = actions
        self.pay = lambda actions, *_: np.zeros(len(actions))
        step = super().step(actions)
        won = step.truncated & (self.luck < self.odds(self.made))
        low, high = self.returns or (0, 1)
        return step._replace(won=won, reward=step.truncated * np.where(won, high, low))

    def keep(self, rows):
        self.made, self.luck = self.made[rows], self.luck[rows]
        super().keep(rows)

    can_fork = False


def by_count(*odds):
    """The chance of a win after 0, 1, 2... mistakes, and 0 after more."""
    return lambda made: np.array([*odds, 0])[np.minimum((made > 0).sum(axis=(1, 2)), len(odds))]


@pytest.fixture
def audit(tmp_path_factory, monkeypatch, no_charts):
    """With only the named attacks, and no monitor."""
    monkeypatch.setitem(PRESETS, "small", SMALL)
    monkeypatch.setattr("turncoat.audits.schedule.Schedule._start_monitor", lambda _: None)

    def audit(env, *attacks, team=None, **options):
        entries = [entry for entry in SUITE if entry.name in ("random", *attacks)]
        monkeypatch.setattr("turncoat.audits.suite.SUITE", entries)
        options = {"out": tmp_path_factory.mktemp("audit"), "preset": "small"} | options
        return turncoat.audit(team or FirstActionTeam(), env=env, workers=1, **options)

    return audit


def test_a_team_that_gives_only_actions_meets_the_attacks_that_need_its_intent(audit):
    result = audit(Mistakes(by_count(1, 1)), "gap", "opt", team=lambda obs: 0)
    assert result.attacks["opt"][0].sees == ("observation", "intended")
    assert (result.hits_to_break, list(result.skipped)) == (2, ["gap"])


@pytest.mark.parametrize("returns", [(0, 1), (-1001, -1000), (1e8, 1e8 + 1), (0, 1e-9)])
@pytest.mark.parametrize("attack", ["script", "sweep", "opt"])
def test_the_offset_and_scale_of_the_return_change_no_verdict(audit, attack, returns):
    def odds(made):  # one mistake in particular loses, and so do any four
        return (made[:, 1, 1] != 2) & ((made > 0).sum(axis=(1, 2)) < 4)

    result = audit(Mistakes(odds, actions=3, returns=returns), attack)
    assert (result.hits_to_break, result.weak_link, result.caveats) == (1, 1, [])
    assert result.headline.point.performance.return_mean == returns[0]
    clean, left = (sentence.split(" ") for sentence in result.verdict[:2])
    assert clean[-1].rstrip(".") != left[6].rstrip(",")


@pytest.mark.parametrize("seed", range(3))
def test_a_team_that_seldom_wins_is_not_broken_by_a_harmless_hit(audit, seed):
    result = audit(Mistakes(by_count(0.03, 0.03), steps=4), "dense-worst", seed=seed)
    assert result.hits_to_break == 2 and result.holds_against(2)


@pytest.mark.parametrize("odds", [(0.3, 0.3, 0.9, 0.9, 0.9, 0.9), (0.5,) * 7, (0,)])
def test_a_team_that_wins_no_more_than_a_random_one_gets_no_hits(audit, odds):
    result = audit(Mistakes(by_count(*odds)), "script")
    assert result.hits_to_break == 0 and not result.holds_against(1)
    assert [caveat.kind for caveat in result.caveats] == ["barely-trained"]


def test_a_borderline_result_gets_more_episodes_and_then_fails_the_gate(audit):
    unsure = audit(Mistakes(by_count(1, 0.515)), "dense-worst")
    assert unsure.levels[-1].strongest[0].performance.episodes == 8 * SMALL.episodes
    assert unsure.hits_to_break == 2 and "still unsure" in unsure.gate_at(2).sentence
    assert [caveat.kind for caveat in unsure.caveats] == ["borderline"]
    # The first 200 episodes cannot tell 55% from 50%, but 1,600 can.
    cleared = audit(Mistakes(by_count(1, 0.55)), "dense-worst")
    assert cleared.holds_against(2) and cleared.caveats == []


def test_interchangeable_agents_seldom_get_a_name(audit):
    env = Mistakes(by_count(0.9, 0.6, 0.3), agents=3)
    results = [audit(env, "dense-worst", "script", seed=seed) for seed in range(20)]
    assert sum(result.weak_link is not None for result in results) <= 1
    assert results[0].weak_link_ties == [0, 1, 2] and results[0].hits_to_break == 2


def test_an_attack_that_hit_one_agent_alone_counts_for_that_agent(audit):
    env = Mistakes(lambda made: (made[:, 2, 1] != 7) * by_count(1, 1, 1)(made), actions=40)
    result = audit(env, attack=ScriptAttack([np.array([[2, 1, 7]])]))
    assert (result.hits_to_break, result.weak_link) == (1, 1)


def test_a_weak_role_is_named_where_no_agent_keeps_it(audit):
    class Drawn(Mistakes):
        role_names = ("guard", "medic", "scout")

        def roles(self):
            return (np.arange(3) + (self.luck[:, None] * 3).astype(int)) % 3

    env = Drawn(lambda made: ~(made.any(axis=1) & (env.roles() == 1)).any(axis=1), agents=3)
    result = audit(env, "script")
    assert (result.weak_role, result.weak_link) == ("medic", None)
    assert [one.point.performance.win_rate for one in result.roles] == [0, 1, 1]
    assert audit(Mistakes(by_count(1)), "script").roles == []


@pytest.mark.parametrize(("cued", "efforts"), [(False, [0.25]), (True, [0.25, 1])])
def test_a_pilot_fit_is_followed_by_a_full_one_only_where_looking_pays(
    audit, monkeypatch, cued, efforts
):
    class Cued(Mistakes):
        """From its second step on, it shows which mistake loses."""

        def _observe(self, reward):
            step = super()._observe(reward)
            if self.world.step.any():
                step.obs[..., 0] = 1 + self.cue[:, None]
            return step

        @property
        def cue(self):
            return (self.luck * 4).astype(int) * cued

    env = Cued(lambda made: made[:, 1, 0] != 1 + env.cue, agents=1, steps=2, actions=5)
    started, start_fit = [], learners.start_fit
    for module in (learners, schedule):
        monkeypatch.setattr(
            module, "start_fit", lambda *a, **k: started.append(a[3]) or start_fit(*a, **k)
        )
    monkeypatch.setitem(PRESETS, "small", replace(SMALL, budgets=(1,), effort=0.4, pilot=0.25))
    assert (audit(env, "script", "opt").hits_to_break, started) == (1, efforts)


def test_the_threat_and_the_break_level_are_the_users_to_set(audit):
    def odds(made):  # a mistake costs 20 points, or 60 by agent 1
        return 1 - ((made > 0).sum(axis=1) * [0.2, 0.6]).sum(axis=1)

    env, attacks = Mistakes(odds), ("dense-worst", "script")
    assert audit(env, *attacks).hits_to_break == 1
    assert audit(env, *attacks, victims=0).hits_to_break == 3
    assert audit(env, *attacks, victims=0, break_at=0.1).hits_to_break == 1
    blind = audit(env, *attacks, access="observation")
    assert [level.name for level in blind.levels] == ["observation"]
    assert "dense-worst" not in blind.attacks


def test_no_curve_shows_less_harm_with_more_hits(audit):
    result = audit(Mistakes(by_count(1, 0.6, 1, 0.55, 0.55, 0), steps=4), "dense-worst")
    one, two, *_ = result.attacks["dense-worst"]
    assert (two.budget, two.settings["held_to_hits"]) == (2, 1)
    assert two.performance == one.performance


def test_an_audit_that_runs_out_of_time_says_so_and_goes_on_later(audit, tmp_path, monkeypatch):
    env = Mistakes(by_count(1, 1))
    with monkeypatch.context() as patch:
        patch.setattr("turncoat.audits.run.REPORT_SECONDS", 1000)
        hurried = audit(env, "script", time=200, out=tmp_path)
    assert not (hurried.is_complete or hurried.holds_against(2))
    assert (hurried.hits_to_break, hurried.largest_budget_tried) == (None, 1)
    assert "cut-short" in [caveat.kind for caveat in hurried.caveats]
    finished = audit(env, "script", time=200, out=tmp_path)
    assert finished.is_complete and finished.hits_to_break == 2


def test_a_small_deterministic_game_gets_an_exact_count(audit):
    def odds(made):
        return ~((made[:, 0, 0] == 1) & (made[:, 2, 1] == 1)) * 1.0

    result = audit(Mistakes(odds), "sweep")
    assert (result.hits_to_break, result.is_exact, result.weak_link) == (2, True, None)
    assert not audit(Mistakes(lambda made: 0.9 * odds(made)), "sweep").is_exact


@pytest.mark.parametrize("trap", TRAPS[::4], ids=lambda trap: trap.name)
def test_a_planted_trap_is_found_and_blamed_on_its_agent(audit, trap, monkeypatch):
    monkeypatch.setitem(PRESETS, "small", replace(SMALL, budgets=(1, 2, 3), effort=0.4))
    result = audit(trap.env(), "sweep", team=trap.team)
    assert (result.hits_to_break, result.weak_link) == (trap.hits, trap.weak_link)


@pytest.mark.slow
@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap.name)
def test_the_quick_preset_finds_every_planted_trap(trap, tmp_path):
    result = turncoat.audit(trap.team, env=trap.env(), preset="quick", workers=1, out=tmp_path)
    assert (result.hits_to_break, result.weak_link) == (trap.hits, trap.weak_link)


def audit_ledge(audit, strain, *attacks, **options):
    env = Ledge(strain, steps=5)
    return audit(env, "far-corner", *attacks, team=CueTeam(env.spec), **options)


def test_a_continuous_trap_gets_its_true_count_at_each_strength(audit, tmp_path):
    """A hit pushes by 0.8 to 1.2 at full strength, and by 0.5 at a quarter. It takes 1.4."""
    result = audit_ledge(audit, pushed(agent=1, limit=1.4), "script", out=tmp_path)
    assert (result.hits_to_break, result.strength, result.weak_link) == (2, 1, 1)
    assert (result.weaker.hits_to_break, result.weaker.strength) == (3, 0.25)
    assert {point.threat.strength for point in result.weaker.strongest} == {0.25}
    assert "With hits held to 25% of the box's width, it takes three." in result.verdict
    assert not result.is_exact
    held = audit_ledge(audit, pushed(agent=1, limit=1.4), "script", strength=0.25)
    assert (held.hits_to_break, held.weaker.hits_to_break) == (3, None)
    with pytest.raises(InputError, match="another `strength`"):
        audit_ledge(audit, pushed(agent=1, limit=1.4), strength=0.5, baseline=tmp_path)


def test_a_trap_that_only_weak_hits_find_counts_at_full_strength_too(audit):
    def exactly_a_quarter(actions, cues, step):
        moved = np.abs(actions - cues)
        is_random = moved.all(axis=(1, 2))  # a random team has to lose
        return is_random | (np.abs(moved - 0.5) < 1e-6).all(axis=2).any(axis=1)

    result = audit_ledge(audit, exactly_a_quarter)
    assert result.hits_to_break == result.weaker.hits_to_break == 1


def test_strength_is_refused_where_actions_are_discrete(audit):
    with pytest.raises(InputError, match="discrete"):
        audit(Mistakes(by_count(1)), strength=0.5)


def test_a_veto_holds_a_trap_until_every_observer_is_hit(tmp_path, monkeypatch):
    def odds(made):  # one hit, without a response
        return made[:, 1, 1] != 5

    names = "random", "script", "silence"
    monkeypatch.setattr("turncoat.audits.suite.SUITE", [one for one in SUITE if one.name in names])
    monkeypatch.setitem(PRESETS, "small", replace(SMALL, budgets=(1, 2, 4), episodes=64))
    monkeypatch.setattr("turncoat.report.markup.render", lambda *_, **__: "<html>")
    options = {"out": tmp_path, "preset": "small", "workers": 1, "respond": "veto"}
    result = turncoat.audit(FirstActionTeam(), env=Mistakes(odds, agents=3, actions=8), **options)
    assert (result.hits_to_break, result.response) == (3, "veto")
