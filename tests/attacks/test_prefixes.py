"""Episodes that share their clean steps must be the ones that would be played apart."""

from contextlib import closing

import numpy as np
import pytest

from support.games import FirstActionTeam
from support.traps import TRAPS
from turncoat.attacks.sweep.prefixes import sharing_prefixes
from turncoat.attacks.sweep.replays import Planned
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.envs import make_env
from turncoat.envs.adapters.episode import Episode
from turncoat.rollout import play

ENVS = {
    "battle": lambda: make_env("battle:3m"),
    "foreign": lambda: make_env("pettingzoo:mpe2.simple_spread_v4?max_cycles=6", workers=1),
    "yard": TRAPS[0].env,
}


@pytest.mark.parametrize("name", ENVS)
def test_sharing_changes_no_episode(name):
    rng, seeds = np.random.default_rng(0), episode_seeds(0, "test", 3)[[0, 1, 2] * 8]
    hit = lambda: (int(rng.integers(6)), int(rng.integers(2)), -1)  # noqa: E731
    attack = Planned([tuple(sorted(hit() for _ in range(row % 4))) for row in range(len(seeds))])
    with closing(ENVS[name]()) as env:
        players = sharing_prefixes(env, RandomTeam(), seeds.tolist())
        assert players[0] is not env
        shared, apart = (
            play(*pair, seeds, attack=attack, record=["observations"])
            for pair in (players, (env, RandomTeam()))
        )
    assert shared.hits.any()
    for field in ("obs", "executed", "rewards", "lengths", "won"):
        np.testing.assert_array_equal(getattr(shared, field), getattr(apart, field))


def test_the_steps_before_a_hit_are_played_once(monkeypatch):
    seeds, steps, step = episode_seeds(0, "test", 1).repeat(3), [], Episode.step
    attack = Planned([(), ((4, 0, 1),), ((5, 0, 1),)])
    with closing(ENVS["foreign"]()) as env:
        players = sharing_prefixes(env, FirstActionTeam(), seeds.tolist())
        monkeypatch.setattr(Episode, "step", lambda *call: steps.append(1) or step(*call))
        play(*players, seeds, attack=attack)
    assert len(steps) == 6 + 2 + 1
