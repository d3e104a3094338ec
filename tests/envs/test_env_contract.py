"""What the rollout may assume of every environment."""

from functools import cache

import numpy as np
import pytest

from support import TOYS
from turncoat.core.env import FRAME_FIELDS, Step
from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env

MAPS = ("3m", "2s3z", "MMM", "so_many_baneling", "corridor", "protoss_5_vs_5", "terran_10_vs_11")
BATTLES = [f"battle:{name}" for name in MAPS]
TREES = ["tree:1", "tree:2", "tree:matrix"]
PARTICLES = ["tag", "tag:mpe2", "tag?continuous=true", "spread", "spread?continuous=true"]
SIMULATORS = [*BATTLES, *TREES, *PARTICLES, "foraging", "foraging:4x5-3p-1f"]
VMAS = ["vmas:balance?time_limit=4", "vmas:simple_speaker_listener?continuous=false&time_limit=3"]
ADAPTED = [
    *VMAS,
    "pettingzoo:mpe2.simple_spread_v4?max_cycles=6",
    "pettingzoo:mpe2.simple_tag_v4?team=adversary&max_cycles=6&reuse=true",
    "pettingzoo:mpe2.simple_speaker_listener_v4?time_limit=6",
    "gym:rware:rware-tiny-2ag-v2?max_steps=6",
    "gym:lbforaging:Foraging-5x5-3p-1f-v3?time_limit=12",
    "turncoat.envs.battle.starcraft2env:StarCraft2Env?map_name=3m",
    f"{TOYS}:Relay?team=leader,scout,runner&win=arrived",
    f"{TOYS}:Dials?time_limit=3",
]
SEEDS = episode_seeds(0, "contract", 6)


def over(names):
    return pytest.mark.parametrize("name", names, ids=lambda name: name.rpartition("/")[2])


def random_actions(env, legal, seeds, time):
    return env.spec.action_space.draw(legal, seeds, "actions", time)


def play_on(env, step, seeds, time=0, watch=lambda step: None):
    """Each row's steps to its end, dropping rows as they finish."""
    episodes, rows = [[] for _ in seeds], np.arange(len(seeds))
    while True:
        watch(step)
        for index, row in enumerate(rows):
            episodes[row].append(Step(*(field[index].copy() for field in step)))
        running = np.flatnonzero(~(step.terminated | step.truncated))
        if not len(running):
            return episodes
        if len(running) < len(rows):
            env.keep(running)
        rows = rows[running]
        step = env.step(random_actions(env, step.legal[running], seeds[rows], time))
        time += 1


def play(env, seeds, **options):
    return play_on(env, env.reset(seeds), seeds, **options)


@cache
def reference(name):
    return play(make_env(name), SEEDS)


def as_bytes(episodes):
    return [b"".join(field.tobytes() for step in steps for field in step) for steps in episodes]


@over(SIMULATORS + ADAPTED)
def test_shapes_types_and_bounds(name):
    env = make_env(name)
    spec = env.spec
    assert make_env(spec.name).spec.version == spec.version
    assert (len(spec.agent_names), len(spec.action_names)) == (spec.n_agents, spec.n_actions)
    assert spec.obs_low.shape == spec.obs_high.shape == (spec.n_agents, spec.obs_size)

    def check(step):
        rows = len(step.reward)
        assert step.obs.shape == (rows, spec.n_agents, spec.obs_size)
        assert step.state.shape == (rows, spec.state_size)
        assert step.legal.shape == (rows, spec.n_agents, spec.n_actions)
        assert step.alive.shape == (rows, spec.n_agents)
        assert {field.shape for field in step[-4:]} == {(rows,)}
        for field in (step.obs, step.state):
            assert field.dtype == np.float32 and np.isfinite(field).all()
        assert step.reward.dtype in (np.float32, np.float64) and np.isfinite(step.reward).all()
        assert {field.dtype for field in (step.legal, step.alive, *step[-3:])} == {np.dtype(bool)}
        assert ((spec.obs_low <= step.obs) & (step.obs <= spec.obs_high))[step.alive].all()
        assert step.legal.any(axis=-1).all()
        assert not step.legal[~step.alive][:, 1:].any()
        if (visible := env.visible()) is not None:
            assert (visible.shape, visible.dtype) == ((rows, spec.n_agents, spec.n_agents), bool)
        if env.scene is not None:
            frame, has_targets = env.frame(), env.scene.catches or spec.family == "battle"
            assert frame.shape[::2] == (rows, len(FRAME_FIELDS) + has_targets)
            _, _, radius, health, side, kind = np.moveaxis(frame, -1, 0)[:6]
            assert np.array_equal(health[:, : spec.n_agents] > 0, step.alive)
            assert (radius > 0).all() and (health <= 1).all()
            assert not side[:, : spec.n_agents].any() and side[:, spec.n_agents :].all()
            assert set(kind.ravel()) <= set(range(len(env.scene.kinds)))

    play(env, SEEDS, watch=check)


@over(SIMULATORS + ADAPTED)
def test_episodes_end_once_and_in_time(name):
    spec = make_env(name).spec
    for first, *middle, last in reference(name):
        assert first.reward == 0
        assert not any(step.terminated or step.truncated or step.won for step in [first, *middle])
        assert last.terminated != last.truncated
        assert len(middle) + 1 <= spec.max_steps
        assert last.terminated or len(middle) + 1 == spec.max_steps
        assert not last.won or (spec.has_wins and last.terminated)


@over(SIMULATORS + ADAPTED)
def test_an_episode_depends_on_its_seed_and_actions_alone(name):
    env, expected = make_env(name), as_bytes(reference(name))
    for rows in ([4, 1, 1, 0], [5], [3, 2]):
        assert as_bytes(play(env, SEEDS[rows])) == [expected[row] for row in rows]


@over([name for name in SIMULATORS + ADAPTED if name not in TREES and "Dials" not in name])
def test_seeds_change_the_episode(name):
    def opening(seed):
        step = env.reset(SEEDS[[seed]])
        return as_bytes(play_on(env, step, SEEDS[:1]))[0]  # the same draws choose the actions

    env = make_env(name)
    assert opening(0) != opening(1)


@over(SIMULATORS + ADAPTED)
def test_keep_drops_running_rows(name):
    env, kept = make_env(name), np.array([1, 4])
    step = env.reset(SEEDS)
    env.keep(kept)
    episodes = play_on(env, Step(*(field[kept] for field in step)), SEEDS[kept])
    assert as_bytes(episodes) == as_bytes([reference(name)[row] for row in kept])


@over(SIMULATORS + ADAPTED)
def test_arrays_belong_to_the_caller(name):
    env, seeds = make_env(name), SEEDS.copy()
    first = env.reset(seeds)
    actions = random_actions(env, first.legal, SEEDS, 0)
    for array in first:
        array[...] = 1
    given = actions.copy()
    second = env.step(given)
    assert np.array_equal(seeds, SEEDS) and np.array_equal(given, actions)
    assert all(array.all() for array in first)
    arrays = [*first, *second]
    assert not any(np.shares_memory(a, b) for n, a in enumerate(arrays) for b in arrays[:n])
    assert np.array_equal(second.obs, [steps[1].obs for steps in reference(name)])


@over(SIMULATORS + VMAS)
def test_forks_copy_the_present_and_leave_the_original_alone(name):
    env, rows = make_env(name), np.array([3, 0, 3])
    start = env.reset(SEEDS)
    copied = Step(*(field[rows] for field in start))

    def future(purpose):
        fork = env.fork(rows, episode_seeds(0, purpose, 2)[[0, 1, 0]])
        if env.scene is not None:
            assert np.array_equal(fork.frame(), env.frame()[rows])
        return as_bytes(play_on(fork, copied, SEEDS[rows]))

    first, second = future("one"), future("another")
    assert first[0] == first[2] and first == future("one")
    if name in BATTLES:
        assert first != second
    else:  # nothing is drawn after the start
        assert first == second == as_bytes([reference(name)[row] for row in rows])
    assert as_bytes(play_on(env, start, SEEDS)) == as_bytes(reference(name))
