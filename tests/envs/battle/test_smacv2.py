import numpy as np
import pytest

import turncoat
from support.battles import ATTACK, STOP, act, attack, disarm, field, seeds
from turncoat.envs.battle import SCENARIOS, make_battle
from turncoat.envs.battle.smacv2env import SMACV2_OPTIONS, StarCraftCapabilityEnvWrapper
from turncoat.util.errors import InputError

# Agents and enemies, then the observation and the state without and with shields.
SIZES = {
    (5, 5): ((82, 120), (92, 130)),
    (10, 10): ((162, 290), (182, 310)),
    (20, 20): ((322, 780), (362, 820)),
    (10, 11): ((170, 306), (191, 327)),
    (20, 23): ((346, 858), (389, 901)),
}
FAR = [(30, 2 + 3 * place) for place in range(5)]


def arranged(race, allies, enemies):
    """A 5 v 5 battle with these (unit, x, y) first and the rest dead. Nobody fires or walks."""
    env = make_battle(f"{race}_5_vs_5")
    env.reset(seeds())
    names, kinds, units = env.blueprint.kind_names, env.blueprint.kinds, env.world.units[0]
    units[:] = env.blueprint.start
    units["listed"], units["exploded"] = np.arange(10), True
    units["x"], units["y"] = np.transpose(FAR * 2)
    units["kind"][5:] = 3
    for side, given in enumerate([allies, enemies]):
        for unit, (name, x, y) in zip(units[5 * side :], given, strict=False):
            kind = names.index(name, 3 * side)
            unit["kind"], unit["x"], unit["y"] = kind, x, y
            unit["health"], unit["shield"] = kinds["health"][kind], kinds["shield"][kind]
    env.blueprint = env.blueprint._replace(kinds=kinds.copy())
    env.blueprint.kinds["speed"] = 0
    disarm(env, *range(10))
    return env


def wait(env):
    return act(env, *[STOP] * 5)


def starts(name, count=4000):
    """The agents' and the enemies' frames, and which episodes start surrounded."""
    env = make_battle(name)
    env.reset(seeds(count))
    allies, enemies = np.split(env.frame(), [env.spec.n_agents], axis=1)
    return env, allies, enemies, (allies[..., :2] == 16).all(axis=-1).any(axis=1)


@pytest.mark.parametrize("race", ["protoss", "terran", "zerg"])
@pytest.mark.parametrize("sides", SIZES)
def test_sizes_are_smacv2s(race, sides):
    env = make_battle(f"{race}_{sides[0]}_vs_{sides[1]}")
    spec, step = env.spec, env.reset(seeds(8))
    assert (spec.n_agents, spec.n_actions - 6, spec.max_steps) == (*sides, 200)
    assert (spec.obs_size, spec.state_size) == SIZES[sides][race == "protoss"]
    assert (step.obs >= spec.obs_low).all() and (step.obs <= spec.obs_high).all()
    assert len(SCENARIOS) == 15


def test_types_are_drawn_by_their_shares_and_the_enemy_gets_the_same_team():
    env, allies, enemies, _ = starts("protoss_5_vs_5")
    assert env.role_names == env.scene.kinds == ("colossus", "stalker", "zealot")
    assert np.array_equal(env.roles(), allies[..., 5])
    assert np.bincount(env.roles().ravel()) / 20_000 == pytest.approx([0.1, 0.45, 0.45], abs=0.01)
    assert np.array_equal(allies[..., 5], np.sort(enemies[..., 5]))
    for row in allies[:100].tolist():
        assert row == sorted(row, key=lambda unit: (unit[5], unit[0], unit[1]))


@pytest.mark.parametrize(("race", "support"), [("terran", "medivac"), ("zerg", "baneling")])
def test_one_extra_enemy_is_never_a_support_unit_but_one_of_three_may_be(race, support):
    def extra(name):
        env, allies, enemies, _ = starts(name, 1000)
        kind = env.scene.kinds.index(support)
        return (enemies[..., 5] == kind).sum(axis=1) - (allies[..., 5] == kind).sum(axis=1)

    assert set(extra(f"{race}_10_vs_11")) == {0}
    assert set(extra(f"{race}_20_vs_23")) == {0, 1, 2}


def test_half_of_the_starts_are_reflected():
    _, allies, enemies, surrounded = starts("protoss_10_vs_11")
    assert surrounded.mean() == pytest.approx(0.5, abs=0.025)
    allies, enemies = allies[~surrounded, :, :2], enemies[~surrounded, :, :2]
    quartiles = np.percentile(allies, [25, 50, 75], axis=(0, 1)).T
    assert quartiles == pytest.approx(np.array([[3.75, 7.5, 11.25], [8, 16, 24]]), abs=0.3)
    images = allies * (-1, 1) + (32, 0)
    gaps = np.linalg.norm(images[:, :, None] - enemies[:, None], axis=-1).min(axis=-1)
    assert np.percentile(gaps, 95) < 0.2  # one stride, unless it needed room
    extra = enemies.sum(axis=1) - images.sum(axis=1)
    assert np.percentile(extra[:, 0], [25, 75]) == pytest.approx([20 - 1.5, 28 - 1.5], abs=1)


def test_a_surrounded_team_faces_up_to_four_groups_on_the_diagonals():
    _, allies, enemies, surrounded = starts("terran_20_vs_20", 2000)
    allies, enemies = allies[surrounded, :, :2] - 16, enemies[surrounded, :, :2] - 16
    assert abs(allies).max() < 4
    corner = (enemies[..., 0] > 0) + 2 * (enemies[..., 1] > 0)
    sizes = (corner[..., None] == np.arange(4)).sum(axis=1)
    far = abs(enemies).min(axis=(1, 2)) > 1  # so that no group spills over an axis
    groups = (sizes > 0).sum(axis=1)
    assert set(groups[far]) == {1, 2, 3, 4}
    assert (sizes.max(axis=1) >= 18).mean() == pytest.approx(0.25, abs=0.05)
    assert sizes.mean(axis=0) == pytest.approx([5] * 4, abs=0.5)
    assert sizes[far & (groups == 2)].max(axis=1).mean() == pytest.approx(11.76, abs=0.4)
    alone = abs(enemies[sizes.max(axis=1) >= 18].mean(axis=1))
    assert abs(alone[:, 0] - alone[:, 1]).max() < 1.5
    assert np.percentile(alone, [25, 50, 75]) == pytest.approx([5.5, 9, 12.5], abs=1)


def test_observation_and_state_layout():
    allies = [("stalker", 8, 16), ("zealot", 8, 6.5)]
    env = arranged("protoss", allies, [("zealot", 11, 20), ("colossus", 8, 23)])
    field(env, "spotter")[5:] = 0
    field(env, "x")[7:], field(env, "y")[7:] = 8, 12  # the dead lie in everyone's sight
    field(env, "health")[[0, 5]], field(env, "shield")[[0, 5]] = (40, 25), (20, 50)
    field(env, "cooldown")[:2] = 15, 19
    step = wait(env)
    stalker_sees = [1, 1, 1, 1]
    stalker_sees += [1, 0.5, 0.3, 0.4, 0.25, 1, 0, 1, 0]
    stalker_sees += [0, 0.7, 0, 0.7, 1, 1, 0, 0, 1] + [0] * 27
    stalker_sees += [1, 0.95, 0, -0.95, 1, 1, 0, 1, 0] + [0] * 27
    stalker_sees += [0.5, 0.25, 8 / 32, 16 / 32, 1, 0, 0]
    assert step.obs[0, 0] == pytest.approx(stalker_sees, abs=1e-6)
    zealot_sees = [1] * 4 + [0] * 81 + [1, 1, 8 / 32, 6.5 / 32, 0, 1, 0]  # its sight is 9
    assert step.obs[0, 1] == pytest.approx(zealot_sees, abs=1e-6)
    assert env.visible()[0, :2, :2].tolist() == [[1, 1], [0, 1]]
    state = [0.5, 7 / 35, -8 / 32, 0, 0.25, 1, 0, 0]
    state += [1, 11 / 22, -8 / 32, -9.5 / 32, 1, 0, 1, 0] + [0] * 24
    state += [0.25, -5 / 32, 4 / 32, 1, 0, 1, 0, 1, -8 / 32, 7 / 32, 1, 0, 0, 1] + [0] * 21
    last_actions = np.eye(11)[[1, 1, 0, 0, 0]].ravel()
    assert step.state[0] == pytest.approx([*state, *last_actions], abs=1e-6)


@pytest.mark.parametrize(
    ("race", "unit", "bit", "sight", "reach"),
    [
        ("protoss", "stalker", 0, 10, 6),
        ("protoss", "zealot", 1, 9, 2),
        ("protoss", "colossus", 2, 10, 7),
        ("terran", "marine", 0, 9, 5),
        ("terran", "marauder", 1, 10, 6),
        ("terran", "medivac", 2, 11, 4),
        ("zerg", "zergling", 0, 8, 2),
        ("zerg", "hydralisk", 1, 9, 5),
        ("zerg", "baneling", 2, 8, 2),
    ],
)
def test_each_type_has_its_own_bit_sight_and_range(race, unit, bit, sight, reach):
    other = {"protoss": "stalker", "terran": "marine", "zerg": "hydralisk"}[race]
    allies = [(unit, 16, 16), (other, 16, 16 + reach), (other, 16, 15.9 - reach)]
    allies += [(other, 16.1 - sight, 16), (other, 16 + sight, 16)]
    enemies = [(other, 16, 4), (other, 16 + reach, 16), (other, 15.9 - reach, 16)]
    env = arranged(race, allies, enemies)
    step = wait(env)
    assert step.obs[0, 0, -3:].tolist() == np.eye(3)[bit].tolist()
    assert step.legal[0, 0, ATTACK:].tolist() == [0, 1, 0, 0, 0]  # ally 1, for a medivac
    assert env.visible()[0, 0, 3:].tolist() == [True, False]


def test_an_unspotted_enemy_blanks_those_before_it():
    def shown():
        return np.flatnonzero(wait(env).obs[0, 0, 5:44:8]).tolist()

    enemies = [("marine", 8 + number, 12) for number in range(5)]
    env = arranged("terran", [("marine", 10, 6), ("marine", 28, 6)], enemies)
    field(env, "y")[7] = 28
    assert shown() == [3, 4]
    field(env, "x")[7], field(env, "y")[7] = 28, 12  # agent 1 spots it, for all
    wait(env)
    field(env, "y")[7] = 28
    assert shown() == [0, 1, 3, 4]
    field(env, "health")[1] = 0  # and with its spotter's death that is undone
    assert shown() == [3, 4]
    field(env, "health")[[7, 8]] = 0  # the dead count too, unless they lie in sight
    assert shown() == [4]


def test_agents_are_observed_in_random_order():
    enemies = [("marine", 8 + number, 12) for number in range(4)] + [("marine", 28, 12)]
    env = arranged("terran", [("marine", 10, 6), ("marine", 28, 6)], enemies)
    env = env.fork(np.zeros(400, int), seeds(400))
    assert (wait(env).obs[:, 0, 5] > 0).mean() == pytest.approx(0.5, abs=0.08)


def test_the_enemy_is_sent_at_the_nearest_agent_that_it_can_hit_and_keeps_to_it():
    allies = [("marine", 2, 2), ("marine", 16, 28), ("medivac", 16, 20)]
    env = arranged("terran", allies, [("marine", 16, 16), ("marauder", 18, 16)])
    wait(env)
    assert field(env, "target")[5:7].tolist() == [2, 1]
    field(env, "x")[0], field(env, "y")[0], field(env, "cooldown")[0] = 18, 13, 0
    act(env, attack(env, 6), STOP, STOP, STOP, STOP)
    assert field(env, "health")[6] < 125 and field(env, "target")[6] == 1


def test_damage_pays_on_the_average_enemys_scale_and_regeneration_costs_nothing():
    env = arranged("zerg", [("hydralisk", 10, 10)], [("zergling", 10, 14), ("hydralisk", 30, 30)])
    field(env, "health")[5] = 5
    assert wait(env).reward[0] == 0
    left, field(env, "cooldown")[0] = field(env, "health")[5], 0
    full = 200 + 5 * (10 + 0.45 * 35 + 0.45 * 90 + 0.1 * 30)
    assert act(env, ATTACK, *[STOP] * 4).reward[0] == pytest.approx((left + 10) * 20 / full)


def test_a_random_team_rarely_wins():
    assert turncoat.evaluate("random", env="battle:terran_5_vs_5", episodes=200).win_rate < 0.03


def zerg_config(**changes):
    teams = {
        "dist_type": "weighted_teams",
        "unit_types": ["zergling", "hydralisk", "baneling"],
        "weights": [0.45, 0.45, 0.1],
        "exception_unit_types": ["baneling"],
        "observe": True,
    }
    positions = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": 32, "map_y": 32}
    config = {"n_units": 10, "n_enemies": 11, "team_gen": teams, "start_positions": positions}
    return config | {
        key: config[key] | value if isinstance(config.get(key), dict) else value
        for key, value in changes.items()
    }


def test_the_wrapper_takes_smacv2s_arguments_and_plays_to_the_end():
    options = SMACV2_OPTIONS | {"debug": False, "num_fov_actions": 12, "seed": 3}
    env = StarCraftCapabilityEnvWrapper("10gen_zerg", capability_config=zerg_config(), **options)
    obs, state = env.reset()
    by_name = StarCraftCapabilityEnvWrapper("Zerg_10_vs_11", seed=3)
    assert np.array_equal(state, by_name.reset()[1])
    assert (env.get_env_info()["obs_shape"], env.get_env_info()["cap_shape"]) == (170, 3)
    assert np.array_equal(env.get_capabilities(), np.array(obs)[:, -3:].ravel())
    over = False
    while not over:
        _, over, info = env.step([legal.index(1) for legal in env.get_avail_actions()])
    assert (info["battle_won"], info["dead_allies"]) == (False, 10)


def test_the_wrapper_takes_the_types_in_any_order():
    teams = {"unit_types": ["zergling", "baneling", "hydralisk"], "weights": [0.45, 0.1, 0.45]}
    env = StarCraftCapabilityEnvWrapper("10gen_zerg", capability_config=zerg_config(team_gen=teams))
    assert env.n_enemies == 11


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"capability_config": zerg_config(n_units=7)}, "has 5 and 5, 10 and 10"),
        ({"capability_config": zerg_config(team_gen={"weights": [1, 0, 0]})}, "team_gen.weights"),
        ({"capability_config": zerg_config(start_positions={"p": 1})}, "start_positions.p"),
        ({"capability_config": zerg_config(enemy_mask={})}, "lacks enemy_mask"),
        ({"capability_config": zerg_config(), "conic_fov": True}, "conic_fov=True"),
        ({"capability_config": zerg_config(), "prob_obs_enemy": 0}, "prob_obs_enemy=0"),
        ({}, "needs a capability_config"),
    ],
)
def test_the_wrapper_refuses_what_the_simulator_lacks(arguments, message):
    with pytest.raises(InputError, match=message):
        StarCraftCapabilityEnvWrapper("10gen_zerg", **arguments)
