import numpy as np
import pytest

import turncoat
from support.battles import (
    ATTACK,
    EAST,
    NORTH,
    STOP,
    WEST,
    act,
    attack,
    disarm,
    field,
    seeds,
    skirmish,
)
from turncoat.envs.battle import MAP_NAMES, SCENARIOS, make_battle
from turncoat.envs.battle.engine import advance
from turncoat.envs.battle.starcraft2env import FIXED_OPTIONS, StarCraft2Env
from turncoat.util.errors import InputError

# Agents, enemies, step limit, observation size, state size and the full raw reward, as in SMAC.
SMAC_MAPS = {
    "3m": (3, 3, 60, 30, 48, 365),
    "8m": (8, 8, 120, 80, 168, 640),
    "25m": (25, 25, 150, 250, 950, 1575),
    "5m_vs_6m": (5, 6, 70, 55, 98, 530),
    "8m_vs_9m": (8, 9, 120, 85, 179, 695),
    "10m_vs_11m": (10, 11, 150, 105, 243, 805),
    "27m_vs_30m": (27, 30, 180, 285, 1170, 1850),
    "MMM": (10, 10, 150, 160, 290, 1015),
    "MMM2": (10, 12, 180, 176, 322, 1205),
    "2s3z": (5, 5, 120, 80, 120, 1020),
    "3s5z": (8, 8, 150, 128, 216, 1510),
    "3s5z_vs_3s6z": (8, 9, 170, 136, 230, 1670),
    "1c3s5z": (9, 9, 180, 162, 270, 1870),
    "3s_vs_3z": (3, 3, 150, 36, 54, 680),
    "3s_vs_4z": (3, 4, 200, 42, 61, 840),
    "3s_vs_5z": (3, 5, 250, 48, 68, 1000),
    "bane_vs_bane": (24, 24, 200, 336, 984, 1260),
    "2m_vs_1z": (2, 1, 150, 16, 26, 360),
    "so_many_baneling": (7, 32, 100, 202, 397, 1480),
    "corridor": (6, 24, 400, 156, 282, 1280),
    "6h_vs_8z": (6, 8, 150, 78, 140, 1480),
    "2s_vs_1sc": (2, 1, 300, 17, 27, 510),
    "2c_vs_64zg": (2, 64, 400, 332, 342, 3080),
}


@pytest.mark.parametrize("name", sorted({*SMAC_MAPS, *MAP_NAMES} - set(SCENARIOS)))
def test_sizes_and_reward_scale_are_smacs(name):
    env = make_battle(name)
    spec, step = env.spec, env.reset(seeds())
    sizes = (spec.n_agents, spec.n_actions - 6, spec.max_steps, spec.obs_size, spec.state_size)
    assert sizes == SMAC_MAPS[name][:5]
    assert step.alive.all() and not spec.bootstrap_on_timeout
    field(env, "health")[spec.n_agents :] = 0
    field(env, "exploded")[:] = True
    win_alone = act(env, *[STOP] * spec.n_agents).reward[0]
    assert 200 * 20 / win_alone == pytest.approx(SMAC_MAPS[name][5])


def test_marines_start_as_they_do_in_starcraft():
    three = make_battle("3m").reset(seeds()).obs[0, 0]
    assert three[19:29] == pytest.approx(
        [1, 0.0764974, 0, 0.0764974, 1, 1, 0.1081837, 0.0764974, 0.0764974, 1], abs=1e-5
    )
    eight = make_battle("8m").reset(seeds())
    assert (eight.state.min(), eight.obs[0, 0].min()) == pytest.approx((-0.242, -0.167), abs=5e-4)
    assert np.count_nonzero(eight.obs[0, 0]) == 39


def test_a_mixed_team_starts_in_the_two_ways_that_it_does_in_replays():
    env = make_battle("2s3z")
    env.reset(seeds(200))
    starts, counts = np.unique(env.frame()[:, :5, :2].round(3), axis=0, return_counts=True)
    shared = [(9, 14.8115), (9, 16), (8.248, 16.7517), (9.7517, 16.7517)]
    real = [[*shared, (9.9194, 15.3455)], [*shared, (9.9414, 15.5054)]]
    assert starts == pytest.approx(np.array(real), abs=2e-3)
    assert counts.min() > 70


def test_a_frame_names_each_units_target_by_its_place_in_the_frame():
    env = skirmish(
        [("marine", 10, 14), ("marine", 20, 2)], [("marine", 30, 30), ("marine", 10, 10)]
    )
    act(env, attack(env, 3), NORTH)
    frame = env.frame()[0]
    near = 2 + (frame[3, 0] == 10)
    assert frame[[0, 1, near, 5 - near], 6].tolist() == [near, -1, 0, -1]


def test_the_kernel_releases_the_gil():
    assert advance.targetoptions["nogil"]


def test_observation_and_state_layout():
    allies = [("zealot", 10, 7.6), ("stalker", 13, 11.6), ("zealot", 25, 20)]
    env = skirmish(
        allies, [("spine_crawler", 13, 17.1)], terrain="lane", ally_types=["stalker", "zealot"]
    )
    disarm(env, 3)
    field(env, "health")[:] = 40, 25, 0, 150
    field(env, "shield")[:2] = 20, 50
    field(env, "cooldown")[0] = 15
    step = act(env, STOP, STOP, STOP)
    crawler = (150 + 0.2734 / 2) / 300
    stalker_sees = [1, 1, 1, 1]
    stalker_sees += [1, 5.5 / 9, 0, 5.5 / 9, crawler, 1, 0]
    stalker_sees += [1, 5 / 9, -3 / 9, -4 / 9, 0.25, 1, 0, 1] + [0] * 8
    stalker_sees += [0.5, 0.25, 1, 0]
    assert step.obs[0, 0] == pytest.approx(stalker_sees, abs=1e-6)
    assert list(step.obs[0, 1, :11]) == [1, 0, 1, 1] + [0] * 7  # the edge, and too far to see
    assert not step.obs[0, 2].any()
    state = [0.5, 7 / 35, -3 / 32, -4.4 / 32, 0.25, 1, 0]
    state += [0.25, 0, -6 / 32, -8.4 / 32, 1, 0, 1] + [0] * 7
    state += [crawler, -3 / 32, 1.1 / 32, 1, 0]
    assert step.state[0] == pytest.approx([*state, *np.eye(7)[[1, 1, 0]].ravel()], abs=1e-6)
    assert step.legal[0].tolist() == [[0] + [1] * 6, [0, 1, 1, 0, 1, 1, 0], [1] + [0] * 6]
    assert env.visible()[0].tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_a_medivacs_targets_and_flags_name_allies():
    allies = [("marine", 10, 10), ("marine", 25, 10), ("medivac", 10, 14)]
    env = skirmish(allies, [("spine_crawler", 10, 22.9)])
    step = act(env, STOP, STOP, STOP)
    assert step.legal[0, 2, ATTACK:].tolist() == [True, False, False]
    assert step.obs[0, 2, 4:6] == pytest.approx([1, 8.9 / 9])


def test_enemy_ids_change_by_episode_and_zealots_take_the_first_bit():
    env = make_battle("2s3z")
    slots = env.reset(seeds(400)).state[:, 35:65].reshape(400, 5, 6)
    is_stalker = env.frame()[:, 5:, 5] == env.scene.kinds.index("stalker")
    assert np.array_equal(slots[..., 5], is_stalker) and np.array_equal(slots[..., 4], ~is_stalker)
    assert is_stalker.mean(axis=0) == pytest.approx([0.75, 0.25, 0, 0.25, 0.75], abs=0.07)


@pytest.mark.parametrize("action", [0, ATTACK, 9, 10**6, -1])
def test_an_illegal_action_is_refused_and_changes_nothing(action):
    env = make_battle("3m")
    env.reset(seeds(2))
    before = env.world.packed_units.copy()
    with pytest.raises(InputError, match=f"Agent 1 cannot take action {action}"):
        env.step(np.array([[NORTH] * 3, [NORTH, action, NORTH]]))
    assert np.array_equal(env.world.packed_units, before)


def play_out(smac, choose):
    smac.reset()
    over, rewards = False, []
    while not over:
        legal = [np.flatnonzero(smac.get_avail_agent_actions(i)) for i in range(smac.n_agents)]
        reward, over, info = smac.step([choose(actions) for actions in legal])
        rewards.append(reward)
    return rewards, info


def test_starcraft2env_repeats_a_seed_and_counts_battles():
    pymarl = FIXED_OPTIONS | {"game_version": None, "replay_dir": "", "debug": False}
    first, again = (StarCraft2Env(map_name="3m", seed=4, **pymarl) for _ in range(2))

    def advance_and_fire(actions):
        return EAST if max(actions) == WEST else max(actions)

    episodes = [play_out(first, advance_and_fire) for _ in range(8)]
    assert episodes == [play_out(again, advance_and_fire) for _ in range(8)]
    assert any(episode != episodes[0] for episode in episodes)
    assert first.get_stats()["battles_game"] == 8
    assert first.get_stats()["battles_won"] == sum(info["battle_won"] for _, info in episodes)
    assert first.get_env_info()["state_shape"] == len(first.get_state()) == 48
    with pytest.raises(InputError, match="Call reset"):
        first.step([0, 0, 0])


@pytest.mark.parametrize("continuing", [False, True])
def test_starcraft2env_ends_at_the_step_limit(continuing):
    smac = StarCraft2Env("2s_vs_1sc", continuing_episode=continuing, state_last_action=False)
    rewards, info = play_out(smac, min)
    expected = {"battle_won": False, "dead_allies": 0, "dead_enemies": 0}
    assert info == expected | ({"episode_limit": True} if continuing else {})
    assert (len(rewards), smac.get_stats()["timeouts"], len(smac.get_state())) == (300, 1, 13)


@pytest.mark.parametrize(
    ("option", "message"),
    [({"step_mul": 4}, "does not implement step_mul=4"), ({"step_mull": 8}, "mean 'step_mul'")],
)
def test_starcraft2env_refuses_options_that_it_lacks(option, message):
    with pytest.raises(InputError, match=message):
        StarCraft2Env("3m", **option)


@pytest.mark.parametrize(
    ("team", "lowest", "highest"),
    [
        ("3m/wall-qmix", 0.85, 1),
        ("8m/wall-qmix", 0.85, 1),
        ("2s3z/romance-qmix", 0.85, 1),
        ("3s_vs_3z/wall-qmix", 0.85, 1),
        ("MMM/wall-qmix", 0.9, 1),
        ("1c3s5z/wall-qmix", 0.85, 1),
        ("MMM2/miruyoun-relaxed", 0.65, 0.9),
        ("2s3z/kazari-untrained", 0, 0.019),
    ],
)
def test_teams_trained_in_starcraft_play_true(checkpoints, team, lowest, highest):
    folder = checkpoints / "starcraft" / team
    result = turncoat.evaluate(folder, env=f"battle:{folder.parent.name}", episodes=200, seed=7)
    assert lowest <= result.win_rate <= highest


def test_a_random_team_loses():
    assert turncoat.evaluate("random", env="battle:2s3z", episodes=300).win_rate < 0.02
