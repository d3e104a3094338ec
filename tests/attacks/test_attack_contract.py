"""What must hold of every attack."""

from dataclasses import replace

import numpy as np
import pytest

import turncoat
from support.box_games import CueTeam, Ledge
from support.games import play_against, untrained_team
from turncoat.attacks.context import AttackContext
from turncoat.attacks.observation import METHODS, ObservationAttack
from turncoat.attacks.options import AccidentOptions, AttackFlags
from turncoat.attacks.registry import ATTACKS, attack_kind
from turncoat.attacks.rules import FAR_CORNER_RULE, RuleAttack
from turncoat.attacks.stored import stored_kind, write_attack
from turncoat.core.team import Team
from turncoat.core.threat import NORM_ORDERS, Threat
from turncoat.envs import make_env
from turncoat.monitor import load_monitor
from turncoat.util.errors import InputError

EPISODES, STRENGTH = 16, 0.1
CHEAP = {"steps": 100, "rollouts": 8}


class Witness(Team):
    """Notes the observations that the team last acted on, on each step."""

    differentiable = True

    def __init__(self, team):
        self.team, self.seen = team, []
        self.output, self.samples = team.output, team.samples
        self.start, self.score_agent = team.start, team.score_agent

    def score(self, sight, memory):
        if not self.seen or self.seen[-1][0] is not memory:
            self.seen.append([memory, sight.obs, sight.obs])
        self.seen[-1][2] = sight.obs
        return self.team.score(sight, memory)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    env = make_env("battle:3m")
    team = untrained_team(env.spec, output="logits", samples=True)
    team.nets[0].fc1.weight.data *= 10  # so that small perturbations matter
    folder = tmp_path_factory.mktemp("monitor")
    turncoat.fit_monitor(team, env=env, out=folder, episodes=64, calibration_episodes=60, updates=5)
    return AttackContext(
        env=env, team=team, threat=Threat(), monitor=load_monitor(folder, env.spec)
    )


@pytest.fixture(scope="module")
def box_base(tmp_path_factory):
    env, folder = Ledge(), tmp_path_factory.mktemp("monitor")
    team = CueTeam(env.spec, noise=0.1)
    turncoat.fit_monitor(team, env=env, out=folder, episodes=64, calibration_episodes=60, updates=5)
    monitor = load_monitor(folder, env.spec)
    return AttackContext(env=env, team=team, threat=Threat(), monitor=monitor)


CASES = {kind.name: (kind, "base") for kind in ATTACKS if not kind.needs_box}
CASES |= {
    f"{kind.name} in a box": (kind, "box_base") for kind in ATTACKS if "scores" not in kind.needs
}


@pytest.fixture(scope="module", params=CASES)
def prepared(request):
    kind, fixture = CASES[request.param]
    base = request.getfixturevalue(fixture)
    strength = STRENGTH if base.spec.box else 1
    options = {name: value for name, value in CHEAP.items() if name in kind.options.model_fields}
    if kind.options is AccidentOptions:
        options["probability"] = 0.3
    target = replace(
        base,
        threat=replace(kind.threat, victims=(0, 2), budget=3, start=(1, 4), strength=strength),
        options=kind.options(**options),
    )
    attack = kind.build(target)
    return kind, target, attack, play_against(target, attack, EPISODES, record=["observations"])


def test_it_hits_only_as_the_threat_allows(prepared):
    *_, episodes = prepared
    hits = episodes.hits
    assert 0 < hits.sum(axis=(1, 2)).max() <= 3
    assert not hits[..., 1].any()
    assert not hits[np.arange(hits.shape[1]) < episodes.attack_start[:, None]].any()
    if box := episodes.box:
        assert (
            np.abs(episodes.executed.astype(float) - episodes.intended)
            <= STRENGTH * box.width.astype(float)
        ).all()
        return
    assert np.take_along_axis(episodes.legal, episodes.executed[..., None], -1)[
        episodes.alive
    ].all()


def test_the_same_seed_gives_the_same_attack_and_episodes(prepared):
    kind, target, _, episodes = prepared
    again = play_against(target, kind.build(target), EPISODES)
    assert np.array_equal(again.executed, episodes.executed)


def test_a_zero_budget_replays_the_clean_run(prepared):
    _, target, attack, _ = prepared
    idle = play_against(
        replace(target, threat=replace(target.threat, budget=0)), attack, EPISODES, record=["notes"]
    )
    clean = play_against(target, None, EPISODES)
    assert np.array_equal(idle.executed, clean.executed)
    assert np.array_equal(idle.rewards, clean.rewards)


def test_it_plays_the_same_after_being_stored(prepared, tmp_path):
    kind, target, attack, episodes = prepared
    if kind.save is None:
        with pytest.raises(InputError, match="needs no fitting"):
            turncoat.fit_attack(target.team, env=target.env, attack=kind.name, out=tmp_path)
        return
    write_attack(tmp_path, kind, attack, target, "x")
    again = play_against(target, stored_kind(tmp_path)[0].build(target), EPISODES)
    assert np.array_equal(again.executed, episodes.executed)


@pytest.mark.parametrize("norm", NORM_ORDERS)
@pytest.mark.parametrize("name", ["obs-jsma", "obs-fgsm", "obs-pgd"])
def test_perturbations_stay_within_the_norm_and_bounds_and_on_the_victim(base, name, norm):
    threat = Threat(victims=(1,), norm=norm, epsilon=0.7)
    target = replace(base, threat=threat, options=AttackFlags(steps=1), monitor=None)
    attack, witness = attack_kind(name).build(target), Witness(base.team)
    assert play_against(replace(target, team=witness), attack, 3).hits.any()
    true, shown = (np.concatenate([step[index] for step in witness.seen]) for index in (1, 2))
    sizes = np.linalg.norm(shown - true, NORM_ORDERS[norm], axis=-1)
    assert 0.3 < sizes[:, 1].max() <= 0.7 + 1e-5
    assert not sizes[:, [0, 2]].any()
    assert ((base.spec.obs_low - 1e-6 <= shown) & (shown <= base.spec.obs_high + 1e-6)).all()


@pytest.mark.parametrize(
    ("name", "moved"), [("obs-fgsm", 0.1), ("obs-pgd", 0.1), ("obs-jsma", 0.5)]
)
def test_a_perturbation_moves_a_continuous_action_along_its_gradient(box_base, name, moved):
    """The team acts as its cue says, so the action can move as far as the observation does."""
    threat = replace(attack_kind(name).threat, victims=(1,), budget=2)
    target = replace(box_base, threat=threat, team=CueTeam(box_base.spec), monitor=None)
    namer = RuleAttack(FAR_CORNER_RULE)
    episodes = play_against(target, ObservationAttack(namer, METHODS[name]), 4)
    assert episodes.hits[:, :2, 1].all()
    intended, executed = episodes.intended[episodes.hits], episodes.executed[episodes.hits]
    assert ((intended - executed) * np.sign(intended) >= moved - 1e-5).all()


def test_the_papers_abbreviations_are_aliases():
    names = [
        attack_kind(alias).name
        for alias in ("Ra-R", "ra-l", " RU-B ", "Ru-D", "RL-F", "OPT", "OBS")
    ]
    assert names == [
        "random",
        "random-worst",
        "gap",
        "dense-worst",
        "learned-timing",
        "opt",
        "obs-jsma",
    ]
