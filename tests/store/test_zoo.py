import shlex

import pytest

import turncoat
from turncoat.envs import make_env
from turncoat.store import zoo
from turncoat.store.teams import read_card

PAPER_MAPS = "3m 8m 25m 2s3z 1c3s5z 3s_vs_4z so_many_baneling bane_vs_bane MMM"
SMACV2 = "protoss_5_vs_5 terran_5_vs_5 zerg_5_vs_5"
OTHERS = "spread-mappo tag-qmix 1c3s5z-vdn 25m-vdn 1c3s5z-qtran foraging-maa2c 2s3z-mappo 2s3z-iql"
EPISODES = 60


def test_the_zoo_is_complete_and_small():
    assert set(zoo.trained_teams()) == {
        f"{name}-qmix" for name in f"{PAPER_MAPS} {SMACV2}".split()
    } | set(OTHERS.split())
    assert sum(file.stat().st_size for file in zoo.FOLDER.rglob("*")) < 15e6


@pytest.mark.parametrize("name", zoo.trained_teams())
def test_a_team_still_plays_the_game_that_it_learned(name):
    """Fails when a simulator changes: retrain the team with the command on its card."""
    card = read_card(zoo.FOLDER / name)
    assert shlex.split(card.command)[:5] == ["turncoat", "train", card.env, "--algo", card.algo]
    assert card.env_version == make_env(card.env).spec.version
    result = turncoat.evaluate(f"zoo:{name}", episodes=EPISODES, seed=7)
    low, high = result.intervals["return_mean"]
    slack = max((high - low) / 2, 0.03 * abs(card.score.return_mean))
    assert low - slack <= card.score.return_mean <= high + slack


def test_a_team_exports_to_pymarl_and_plays_the_same_from_there(tmp_path):
    folder = turncoat.export("zoo:3m-qmix", out=tmp_path).folder
    exported = turncoat.evaluate(folder, env="battle:3m", episodes=EPISODES)
    assert exported.return_mean == turncoat.evaluate("zoo:3m-qmix", episodes=EPISODES).return_mean
