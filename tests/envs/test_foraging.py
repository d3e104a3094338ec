import numpy as np
import pytest
from lbforaging.foraging import ForagingEnv
from scipy.stats import ks_2samp

from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.util.errors import InputError

TASKS = ["3s-8x8-5p-4f-coop", "1s-5x5-6p-2f", "6x6-2p-3f", "2s-10x10-3p-3f-coop"]


def original(task):
    return ForagingEnv(
        players=task.n_players,
        min_player_level=1,
        max_player_level=2,
        min_food_level=1,
        max_food_level=None,
        field_size=(task.height, task.width),
        max_num_food=task.n_foods,
        sight=task.sight,
        max_episode_steps=task.time_limit,
        force_coop=task.cooperative,
    )


def start(theirs, seed):
    """A fresh start in lbforaging, as our players and foods."""
    for player in theirs.players:
        player.position = None  # or the last episode's places would count as taken
    theirs.reset(seed=seed)
    foods = np.zeros((theirs.max_num_food, 3), int)
    for index, (y, x) in enumerate(np.argwhere(theirs.field)):
        foods[index] = y, x, theirs.field[y, x]
    return np.array([(*player.position, player.level) for player in theirs.players]), foods


def hungry_actions(world, rng):
    """Half random, half heading for the first food left, so that meals and collisions happen."""
    foods = world.foods[0]
    dy, dx = (foods[(foods[:, 2] > 0).argmax(), :2] - world.players[0, :, :2]).T
    towards = np.where(abs(dy) > abs(dx), 1 + (dy > 0), 3 + (dx > 0))
    greedy = np.where(abs(dy) + abs(dx) == 1, 5, towards)
    return np.where(rng.random(len(dy)) < 0.5, rng.integers(6, size=len(dy)), greedy)


@pytest.mark.parametrize("label", TASKS)
def test_matches_lbforaging_step_for_step(label):
    ours = make_env(f"foraging:{label}")
    theirs, rng = original(ours.task), np.random.default_rng(0)
    steps = meals = 0
    while steps < 1200:
        ours.reset(episode_seeds(0, "test", 1))
        ours.world.players[0], ours.world.foods[0] = start(theirs, steps)
        ours.world.food_spawned[0] = theirs.field.sum()
        done = False
        while not done:
            actions = hungry_actions(ours.world, rng)
            step = ours.step(actions[None])
            obs, rewards, done, _, _ = theirs.step(actions)
            assert np.array_equal(step.obs[0], obs)
            assert np.array_equal(step.state[0], np.concatenate(obs))
            assert step.reward[0] == pytest.approx(sum(rewards))
            assert step.terminated[0] == (not theirs.field.any())
            assert step.truncated[0] == (done and theirs.field.any())
            steps, meals = steps + 1, meals + (step.reward[0] > 0)
    assert meals >= 5


@pytest.mark.parametrize("label", TASKS[:3])
def test_starts_are_distributed_like_lbforagings(label):
    ours = make_env(f"foraging:{label}")
    theirs = original(ours.task)
    starts = np.array([np.concatenate(start(theirs, seed)).ravel() for seed in range(250)])
    ours.reset(episode_seeds(0, "test", 5000))
    things = np.concatenate([ours.world.players, ours.world.foods], axis=1).reshape(5000, -1)
    assert ks_2samp(things, starts, method="asymp").pvalue.min() > 1e-3


def test_visible_marks_the_players_in_each_observation():
    env = make_env("foraging")
    obs = env.reset(episode_seeds(0, "test", 200)).obs.reshape(200, 5, 9, 3)
    visible, players = env.visible(), env.world.players
    assert 0.3 < visible.mean() < 0.9
    for row, me in np.ndindex(200, 5):
        corner = players[row, me] - obs[row, me, 4]
        listed = [(slot + corner).tolist() for slot in obs[row, me, 4:] if slot[2]]
        assert sorted(listed) == sorted(players[row, visible[row, me]].tolist())
    assert make_env("foraging:8x8-2p-2f").visible() is None


def test_a_wide_field_keeps_rows_and_columns_apart():
    env = make_env("foraging:4x9-3p-2f")
    env.reset(episode_seeds(0, "test", 100))
    for _ in range(12):
        env.step(np.tile([2, 4, 0], (100, 1)))
    assert env.world.players[..., :2].max(axis=(0, 1)).tolist() == [3, 8]
    assert env.world.foods[..., :2].max(axis=(0, 1)).tolist() == [2, 7]


@pytest.mark.parametrize(
    ("typed", "name", "max_steps"),
    [
        (" Foraging ", "foraging:3s-8x8-5p-4f-coop", 20),
        (
            "foraging:3S-8X8-5P-4F-COOP?time_limit=50",
            "foraging:3s-8x8-5p-4f-coop?time_limit=50",
            50,
        ),
        ("foraging:Foraging-2s-8x8-2p-2f-coop-v3", "foraging:2s-8x8-2p-2f-coop", 50),
        ("foraging:9s-6x6-2p-1f", "foraging:6x6-2p-1f", 50),
    ],
)
def test_names(typed, name, max_steps):
    spec = make_env(typed).spec
    assert (spec.name, spec.max_steps) == (name, max_steps)


@pytest.mark.parametrize(
    "label",
    [
        "8x8",
        "2x2-1p-1f",
        "999x8-2p-1f",
        "3x3-5p-1f",
        "8x8-0p-1f",
        "8x8-2p-0f",
        "0s-8x8-2p-1f",
        "8x8-2p-1f?time_limit=0",
        "8x8-2p-1f?time_limit=long",
        "8x8-2p-1f?penalty=1",
    ],
)
def test_impossible_tasks_are_refused(label):
    with pytest.raises(InputError):
        make_env(f"foraging:{label}")
