"""Training and hardening where actions are continuous."""

import math

import numpy as np
import pytest
import torch

import turncoat
from support.box_games import Crane, Ledge, pushed
from support.commands import TINY
from turncoat.analysis.audit_results import read_audit
from turncoat.audits.suite import PRESETS, SUITE
from turncoat.core.seeds import episode_seeds
from turncoat.learn.actor_critic import clipped_log_probs
from turncoat.rollout import play
from turncoat.store.teams import read_card, read_team
from turncoat.util.errors import InputError

SMALL_ROUNDS = {"round_episodes": 32, "batch_episodes": 16}


def test_a_clipped_normal_by_hand():
    """Half a deviation below its mean; then each edge, one and three deviations away."""
    taken = torch.tensor([0.25, 1, -1])
    log_probs = clipped_log_probs(torch.full((3,), 0.5), torch.full((3,), math.log(0.5)), taken)
    assert log_probs.exp().tolist() == pytest.approx([2 * 0.352065, 0.158655, 0.0013499], rel=1e-4)


@pytest.mark.parametrize("algo", [None, pytest.param("maa2c", marks=pytest.mark.slow)])
def test_unequal_boxes_are_learned_in_their_own_units(algo, tmp_path):
    """Each step pays the sum of the actions, 101.5 at their highest, and 61 at the centre."""
    trained = turncoat.train(Crane, algo=algo, steps=4000, out=tmp_path)
    assert trained.algo == (algo or "mappo")
    assert trained.return_mean > 4 * 99


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    env, folder = Ledge(pushed(agent=0, limit=1.4), agents=2, steps=5), tmp_path_factory.mktemp("t")
    turncoat.train(env, steps=15_000, out=folder, settings=SMALL_ROUNDS)
    return env, folder


def test_a_stored_team_plays_its_mean_and_the_same_in_any_batch(trained):
    env, folder = trained
    team, _ = read_team(folder, env.spec)
    seeds = episode_seeds(0, "test", 200)
    together, alone = play(env, team, seeds), play(env, team, seeds[7:8])
    assert not team.samples and together.returns.mean() > 4.9
    assert np.array_equal(together.executed[7], alone.executed[0])


def test_it_hardens_against_attackers_that_name_candidates(
    trained, tmp_path, monkeypatch, brief, no_charts
):
    env, folder = trained
    monkeypatch.setitem(PRESETS, "tiny", TINY)
    monkeypatch.setattr(
        "turncoat.audits.suite.SUITE", [one for one in SUITE if one.name == "random"]
    )
    monkeypatch.setattr("turncoat.audits.schedule.Schedule._start_monitor", lambda _: None)
    amounts = {"steps": 2000, "budget": 2, "preset": "tiny", "settings": SMALL_ROUNDS}
    hardened = turncoat.harden(folder, env=env, out=tmp_path, workers=1, **amounts)
    card = read_card(tmp_path)
    assert (
        card.output == "gaussian" and card.steps > 0 and card.checksum != read_card(folder).checksum
    )
    assert hardened.verdict.startswith("Hardening") and read_audit(tmp_path / "after").strength == 1


def test_what_needs_discrete_actions_says_so(trained, tmp_path):
    env, folder = trained
    with pytest.raises(InputError, match=r"needs discrete actions.*algo=mappo"):
        turncoat.train(env, algo="qmix", out=tmp_path)
    with pytest.raises(InputError, match="needs discrete actions"):
        turncoat.harden(folder, env=env, algo="vdn", out=tmp_path)
    with pytest.raises(InputError, match="PyMARL cannot"):
        turncoat.export(folder, env=env, out=tmp_path)
