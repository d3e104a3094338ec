"""Continuous actions in the rollout: what a hit is, and what an attacker may name."""

from dataclasses import dataclass

import numpy as np
import pytest

from support.box_games import Crane, CueTeam, Ledge
from support.games import FirstActionTeam, Repeated
from turncoat.core.attack import Attack, Proposal
from turncoat.core.seeds import episode_seeds, uniform
from turncoat.core.spaces import Box
from turncoat.core.team import RandomTeam
from turncoat.core.threat import Threat
from turncoat.envs import make_env
from turncoat.rollout import play
from turncoat.util.errors import InputError

SEEDS = episode_seeds(0, "test", 32)


@dataclass
class Proposing(Attack):
    actions: object
    access: tuple = ("observation",)

    @property
    def sees(self):
        return self.access

    def propose(self, view, memory):
        return Proposal(self.actions(view)), memory


def numbered(number, *access):
    return Proposing(lambda view: np.full(view.alive.shape, number), ("observation", *access))


def wild(view):
    """Points far outside the box, with some dimensions and victims left alone."""
    draws = uniform(view.seeds, "wild", view.step, (*view.alive.shape[1:], view.spec.box.dims))
    return np.select([draws < 0.3, draws > 0.95], [np.nan, np.inf], (draws - 0.6) * 400)


def any_number(view):
    draws = uniform(view.seeds, "any", view.step, view.alive.shape[1:])
    return (draws * (view.spec.n_actions + 6)).astype(int) - 3


@pytest.mark.parametrize("strength", [1, 0.3, 1e-3])
@pytest.mark.parametrize("proposer", [wild, any_number])
def test_no_action_leaves_its_box_or_its_strength(strength, proposer):
    env = make_env(Crane)
    attack, threat = Proposing(proposer, ("intended",)), Threat(budget=5, strength=strength)
    episodes = play(env, RandomTeam(), SEEDS, attack=attack, threat=threat)
    low, high = (
        np.array([[-0.1, 10] * 2, [0.7, 0, 0, 0]]),
        np.array([[0.3, 50] * 2, [0.9, 0, 0, 0]]),
    )
    executed = episodes.executed.astype(float)
    assert ((low <= executed) & (executed <= high)).all()
    moved = np.abs(executed - episodes.intended)
    assert (moved <= strength * (high - low)).all()
    assert (moved > 0.9 * strength * (high - low)).any()
    assert np.array_equal(episodes.hits, moved.any(axis=-1))
    assert episodes.hits.sum(axis=(1, 2)).max() == 5


def test_candidates_by_hand():
    box = Box([[0, -1]], [[4, 3]], names=("x", "y"))
    intended, agent = np.array([[1, 2.5]], np.float32), np.array([0])
    aims = {
        name: box.points(np.array([number]), intended, agent)[0].tolist()
        for number, name in enumerate(box.candidate_names)
    }
    assert aims["as intended"] == [1, 2.5]
    assert aims["the negated action"] == [3, -0.5]
    assert aims["the far corner"] == [4, -1]
    assert aims["y at its lowest"] == [1, -1]
    assert (aims["zero"], aims["(2, 1)"], aims["(4, 3)"]) == ([0, 0], [2, 1], [4, 3])
    assert box.project(np.array([[4, -1.0]]), intended, agent, 0.25).tolist() == [[2, 1.5]]


@pytest.mark.parametrize("dims", [1, 2, 3, 5, 6, 17, 128])
def test_candidates_stay_few_and_reach_both_ends_of_each_dimension(dims):
    box = Box(-np.ones((1, dims)), np.ones((1, dims)))
    numbers = np.flatnonzero(box.distinct[0])
    points = box.points(numbers, np.full((1, dims), 0.1, np.float32), np.array([0]))
    assert len(numbers) <= 68
    assert (points.min(axis=0) == -1).all() and (points.max(axis=0) == 1).all()


@pytest.mark.parametrize("name", ["the negated action", "the far corner"])
def test_a_candidate_made_from_the_intended_action_needs_sight_of_it(name):
    env = Ledge()
    number = env.spec.action_names.index(name)
    blind, seeing = (
        play(env, CueTeam(env.spec), SEEDS, attack=numbered(number, *access))
        for access in ((), ("intended",))
    )
    assert not blind.hits.any()
    assert seeing.hits.all() and (seeing.attacked_numbers == number).all()
    expected = -seeing.intended if "negated" in name else -np.sign(seeing.intended)
    assert np.array_equal(seeing.executed, expected)


def test_a_free_point_is_played_as_it_is_and_counted_by_its_nearest_candidate():
    env = Ledge()
    attack = Proposing(lambda view: np.full((1, 1, 2), 0.875, np.float32))
    episodes = play(env, CueTeam(env.spec), SEEDS, attack=attack, threat=Threat(victims=(1,)))
    assert (episodes.executed[episodes.hits] == 0.875).all()
    assert {env.spec.action_names[n] for n in episodes.attacked_numbers[episodes.hits]} == {
        "(1, 1)"
    }


def test_a_sampling_team_draws_by_episode_and_no_budget_replays_it():
    env = Ledge()
    team = CueTeam(env.spec, noise=0.1)
    clean = play(env, team, SEEDS, record=["scores"])
    errors = clean.intended - clean.scores[..., :2]
    assert errors.std() == pytest.approx(0.1, rel=0.1) and abs(errors.mean()) < 0.01
    alone = play(env, team, SEEDS[5:6], attack=Proposing(wild), threat=Threat(budget=0))
    assert np.array_equal(alone.executed[0], clean.executed[5])


def test_what_does_not_fit_a_box_is_refused():
    with pytest.raises(InputError, match="continuous"):
        play(Ledge(), FirstActionTeam(), SEEDS)
    game = Repeated(lambda actions, step, coin: step, steps=2)
    with pytest.raises(InputError, match="discrete"):
        play(game, FirstActionTeam(), SEEDS, threat=Threat(strength=0.5))
    for strength in (0, 1.5, float("nan")):
        with pytest.raises(InputError, match="strength"):
            Threat(strength=strength)
    with pytest.raises(InputError, match="finite bounds"):
        Box([[0]], [[np.inf]])
