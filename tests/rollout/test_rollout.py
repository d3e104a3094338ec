from dataclasses import replace

import numpy as np
import pytest

from support.games import FirstActionTeam, Repeated, untrained_team
from turncoat.analysis.intervals import mean_interval, rate_interval
from turncoat.core.attack import Attack, Proposal
from turncoat.core.choices import best_legal, legal_softmax, sample
from turncoat.core.seeds import episode_seeds, uniform
from turncoat.core.team import RandomTeam
from turncoat.core.threat import Threat
from turncoat.envs import make_env
from turncoat.rollout import batches, play, play_batches
from turncoat.util import progress
from turncoat.util.errors import InputError, UnsupportedError

SEEDS = episode_seeds(0, "test", 24)


class Lawless(Attack):
    """Asks for every kind of thing, legal or not."""

    sees = ("observation",)

    def __init__(self):
        self.views = []

    def propose(self, view, memory):
        self.views.append(view)
        noise = uniform(view.seeds, "test", view.step, (len(view.victims),))
        return Proposal((noise * (view.spec.n_actions + 4)).astype(int) - 2), None


@pytest.fixture(scope="module")
def battle():
    env = make_env("battle:3m")
    return env, untrained_team(env.spec, samples=True)


def test_seeds_of_different_purposes_and_roots_share_no_episode():
    drawn = [episode_seeds(root, purpose, 5000) for root in (0, 1, -1) for purpose in ("a", "b")]
    assert len(np.unique(drawn)) == 30_000
    assert (episode_seeds(0, "a", 5, first=3) == drawn[0][3:8]).all()


def test_draws_are_uniform_and_independent_between_steps_and_roles():
    seeds = episode_seeds(0, "test", 20_000)
    draws = [uniform(seeds, role, step, (2,)).T for role in ("a", "b") for step in (0, 1)]
    draws = np.concatenate(draws)
    assert np.abs(np.corrcoef(draws) - np.eye(8)).max() < 0.03
    assert np.abs(np.quantile(draws, [0.1, 0.5, 0.9]) - [0.1, 0.5, 0.9]).max() < 0.005


def test_illegal_actions_have_no_chance():
    scores, legal = np.array([9.0, 0, np.log(3), 9]), np.array([False, True, True, False])
    policy = legal_softmax(scores, legal)
    assert policy.tolist() == pytest.approx([0, 0.25, 0.75, 0], abs=1e-12)
    assert best_legal(scores, legal) == 2
    noise = np.array([0, 0.24, 0.26, 1 - 2**-53])
    assert sample(np.tile(policy, (4, 1)), noise).tolist() == [1, 1, 2, 2]


def test_an_episode_does_not_depend_on_its_batch(battle):
    together = play(*battle, SEEDS, attack=Lawless(), threat=Threat(budget=3))
    alone = play(*battle, SEEDS[5:6], attack=Lawless(), threat=Threat(budget=3))
    assert (together.executed[5, : alone.lengths[0]] == alone.executed[0]).all()
    assert together.returns[5] == alone.returns[0]
    assert len(set(together.lengths)) > 1


@pytest.mark.parametrize("budget", [0, 1, 2, 7, None])
def test_the_threat_holds_whatever_the_attack_asks(battle, budget):
    threat = Threat(victims=(0, 2), budget=budget, start=(2, 6))
    episodes = play(*battle, SEEDS, attack=Lawless(), threat=threat, record=["observations"])
    hits = episodes.hits
    assert hits.sum(axis=(1, 2)).max() == budget or (budget is None and hits.sum() > 200)
    assert not hits[..., 1].any()
    assert not hits[np.arange(hits.shape[1]) < episodes.attack_start[:, None]].any()
    assert set(episodes.attack_start) == {2, 3, 4, 5, 6}
    assert (episodes.executed == episodes.intended)[~episodes.alive].all()
    assert np.take_along_axis(episodes.legal, episodes.executed[..., None], -1)[
        episodes.alive
    ].all()


def test_an_episode_can_draw_its_budget_and_its_victims(battle):
    threat = Threat(budget=3, draws_budget=True, draws_victims=1)
    hits = play(*battle, SEEDS, attack=Lawless(), threat=threat).hits.sum(axis=1)
    assert set(hits.sum(axis=1)) == {1, 2, 3}
    assert ((hits > 0).sum(axis=1) == 1).all() and hits.any(axis=0).all()


def test_an_attacker_sees_only_its_victims_and_what_it_declared(battle):
    attack = Lawless()
    play(*battle, SEEDS, attack=attack, threat=Threat(victims=(1,)))
    view = attack.views[0]
    assert view.obs.shape[1] == 1
    assert view.scores is view.intended is view.probe is view.preview is view.simulate is None


def test_an_attack_that_needs_more_than_there_is_gets_the_reason(battle):
    attack = Lawless()
    attack.sees = ("observation", "scores")
    with pytest.raises(UnsupportedError, match="only actions"):
        play(battle[0], RandomTeam(), SEEDS, attack=attack)
    with pytest.raises(InputError, match="`access`"):
        play(*battle, SEEDS, attack=attack, threat=Threat(access=("observation",)))


@pytest.mark.parametrize("told", ["executed", "intended"])
def test_the_threat_decides_what_a_victim_is_told_it_did(told):
    heard = []

    class Listener(FirstActionTeam):
        def score(self, sight, memory):
            heard.append(sight.last_action)
            return super().score(sight, memory)

    env = Repeated(lambda actions, step, coins: coins, steps=3)
    episodes = play(env, Listener(), SEEDS, attack=Lawless(), threat=Threat(last_action=told))
    assert episodes.hits[:, 0].any()
    assert (heard[0] == -1).all() and (heard[1] == getattr(episodes, told)[:, 0]).all()


@pytest.mark.parametrize(("norm", "order"), [("l1", 1), ("l2", 2), ("linf", np.inf)])
def test_a_perturbation_is_pulled_into_its_ball_and_bounds(norm, order):
    rng = np.random.default_rng(0)
    low, high = np.array([[0, -1, 0, -np.inf]]), np.array([[1, 1, 0, np.inf]])
    obs = rng.random((500, 1, 4)) * [1, 1, 0, 5]
    proposed = obs + rng.normal(size=obs.shape) * rng.choice([0.01, 10, np.inf, np.nan], obs.shape)
    bounded = Threat(norm=norm, epsilon=0.3).bound_perturbation(obs, proposed, low, high)
    assert np.linalg.norm(bounded - obs, order, axis=-1).max() == pytest.approx(0.3)
    assert ((low - 1e-12 <= bounded) & (bounded <= high + 1e-12)).all()


class Vandal(Attack):
    """Overwrites all that it can reach, then asks for action 1 everywhere."""

    sees = ("observation", "scores", "simulator")

    def propose(self, view, memory):
        if view.step == 0:
            forks = view.simulate(slice(None), view.seeds, Lawless(), None)
            forks.intended[:] = forks.attack_start[:] = 1
        for array in [*vars(view).values(), view.spec.obs_low, view.spec.obs_high]:
            if isinstance(array, np.ndarray):
                array[...] = 1
        object.__setattr__(view.threat, "last_action", "intended")
        return Proposal(np.ones_like(view.intended)), None


@pytest.mark.parametrize("victims", [None, (0,)])
def test_nothing_that_an_attack_writes_reaches_the_episode(victims):
    env = Repeated(lambda actions, step, coins: actions.sum(axis=1), steps=4, agents=2)
    threat = Threat(victims=victims, budget=1, start=(1, 1))
    options = {"threat": threat, "record": ["observations", "scores"]}
    clean, struck = (
        play(env, FirstActionTeam(), SEEDS, attack=one, **options) for one in (None, Vandal())
    )
    assert (struck.rewards == [0, 1, 0, 0]).all()
    assert (struck.hits.sum(axis=2) == [0, 1, 0, 0]).all()
    assert (struck.hits == (struck.attacked == 1)).all() and (
        struck.executed == struck.attacked
    ).all()
    assert struck.hits[..., 1].any() == (victims is None)
    for name in ("intended", "obs", "scores", "alive", "attack_start"):
        np.testing.assert_array_equal(getattr(struck, name), getattr(clean, name))
    assert not env.spec.obs_low.any() and threat.last_action == "executed"


def test_notes_stay_on_their_own_steps_as_they_were_given():
    class Diarist(Attack):
        sees, page = ("observation",), np.zeros(2, int)

        def propose(self, view, memory):
            self.page[:] = view.step
            notes = {1: {"suspicion": self.page}, 3: {"suspicion": self.page + 0.5}}
            return Proposal(notes=notes.get(view.step)), None

    env = Repeated(lambda actions, step, coins: coins, steps=5)
    episodes = play(env, FirstActionTeam(), SEEDS[:2], attack=Diarist(), record=["notes"])
    assert episodes.notes["suspicion"].tolist() == [[0, 1, 0, 3.5, 0]] * 2


def test_returns_keep_the_precision_of_the_rewards():
    class Precise(Repeated):
        def step(self, actions):
            outcome = super().step(actions)
            late = self.world.step[0] > 1
            return outcome._replace(reward=np.full(len(actions), 1e9 + 0.25)) if late else outcome

    env = Precise(lambda actions, step, coins: 0 * coins, steps=3)
    assert play(env, FirstActionTeam(), SEEDS[:1]).returns.tolist() == [2e9 + 0.5]


def test_batches_shrink_to_fit_and_play_the_same_episodes(battle, monkeypatch):
    whole = play(*battle, SEEDS, attack=Lawless(), threat=Threat(budget=2))
    monkeypatch.setattr(batches, "BATCH_BYTES", 100_000)
    parts = list(play_batches(*battle, SEEDS, attack=Lawless(), threat=Threat(budget=2)))
    assert len(parts) > 1
    for name in ("seeds", "lengths", "returns"):
        joined = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole, name))
    monkeypatch.setattr(batches, "EPISODE_BYTES", 1000)
    with pytest.raises(UnsupportedError, match="lower step limit"):
        list(play_batches(*battle, SEEDS[:1]))


def test_a_far_limit_does_not_shrink_the_batches_of_short_episodes():
    env = make_env("battle:3m")
    env.spec = replace(env.spec, max_steps=10**9)
    assert [len(batch) for batch in play_batches(env, RandomTeam(), SEEDS)] == [24]


def test_a_long_batch_shows_that_it_is_alive(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", -1)
    play(Repeated(lambda actions, step, coins: coins, steps=3), RandomTeam(), SEEDS)
    assert "At step 1 of at most 3" in capsys.readouterr().err


def test_an_env_that_never_ends_is_an_error():
    env = Repeated(lambda actions, step, coins: coins, steps=3)
    env.step = lambda actions: env.reset(SEEDS)
    env.spec = replace(env.spec, max_steps=2)
    with pytest.raises(InputError, match="past its limit"):
        play(env, RandomTeam(), SEEDS)


def test_intervals_match_published_values():
    assert rate_interval(np.arange(263) < 81) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert rate_interval(np.zeros(20, bool)) == pytest.approx((0, 0.1611), abs=1e-4)
    margin = 2.776 * np.sqrt(2.5 / 5)
    assert mean_interval(np.arange(1, 6)) == pytest.approx((3 - margin, 3 + margin), abs=1e-3)
    assert mean_interval(np.ones(1)) is None
