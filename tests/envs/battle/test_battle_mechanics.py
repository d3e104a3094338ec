import numpy as np
import pytest

from support.battles import (
    ATTACK,
    EAST,
    NO_OP,
    NORTH,
    SOUTH,
    STOP,
    WEST,
    act,
    attack,
    disarm,
    field,
    seeds,
    skirmish,
)
from turncoat.envs.battle import make_battle

FAR_MARINE = ("marine", 30, 30)


@pytest.mark.parametrize(
    ("move", "heading"), [(NORTH, (0, 1)), (SOUTH, (0, -1)), (EAST, (1, 0)), (WEST, (-1, 0))]
)
def test_a_marine_covers_its_speed_in_half_a_second_whichever_way_it_went(move, heading):
    env = skirmish([("marine", 10, 10)], [FAR_MARINE])
    act(env, NORTH)
    before = env.frame()[0, 0, :2]
    act(env, move)
    assert env.frame()[0, 0, :2] - before == pytest.approx(1.125 * np.array(heading), abs=1e-4)


@pytest.mark.parametrize(
    ("shooter", "victim", "shield_before", "shield_after", "wound"),
    [
        ("marine", "marine", 0, 0, 6),
        ("marine", "marauder", 0, 0, 6 - 1),
        ("marauder", "marauder", 0, 0, 10 + 10 - 1),
        ("stalker", "zealot", 50, 50 - 13, 0),  # armor does not protect shields
        ("stalker", "stalker", 10, 0, 13 + 5 - 10 - 1),
        ("marine", "zealot", 5.5, 0, 0.5),  # the least damage
        ("zealot", "marauder", 0, 0, 2 * (8 - 1)),
        ("colossus", "marine", 0, 0, 2 * (10 + 5)),
    ],
)
def test_damage_of_one_attack(shooter, victim, shield_before, shield_after, wound):
    env = skirmish([(shooter, 10, 11.15)], [(victim, 10, 10)])
    disarm(env, 1)
    field(env, "shield")[1] = shield_before
    health = field(env, "health")[1]
    act(env, ATTACK)
    disarm(env, 0)
    act(env, STOP)
    assert (field(env, "shield")[1], health - field(env, "health")[1]) == (shield_after, wound)


def test_shots_come_one_period_apart_plus_half_a_loop_on_average():
    env = skirmish([("marine", 10, 14)], [("marine", 10, 10)], rows=20)
    disarm(env, 1)
    shots = 0
    for _ in range(100):
        env.world.units["health"][:, 1] = 45
        act(env, ATTACK)
        shots += (45 - env.world.units["health"][:, 1].mean()) / 6
    assert shots == pytest.approx(800 / (0.8608 * 16 + 0.5), abs=0.7)


def test_an_attack_walks_into_range_measured_between_edges():
    env = skirmish([("zealot", 10, 12.3)], [("spine_crawler", 10, 10)])
    act(env, ATTACK)
    assert field(env, "y")[0] - 10 == pytest.approx(0.1 + 0.5 + 0.875 - 0.07, abs=0.071)
    assert field(env, "health")[1] == 300 - (8 - 2)


@pytest.mark.parametrize("unit", ["marine", "stalker", "zealot"])
def test_a_stopped_agent_holds_fire_while_the_enemy_does_not(unit):
    env = skirmish([(unit, 10, 13)], [("marine", 10, 10)])
    for _ in range(4):
        act(env, STOP)
    health = env.frame()[0, :, 3]
    assert health[0] < 1 and health[1] == 1


def test_a_missile_lands_after_its_shooter_has_died():
    env = skirmish([("stalker", 10, 16)], [("spine_crawler", 10, 10)])
    disarm(env, 1)
    field(env, "cooldown")[0] = 4
    act(env, ATTACK)
    assert field(env, "health")[1] == 300
    field(env, "health")[0] = 0
    act(env, STOP)
    assert field(env, "health")[1] == 300 - (13 + 5 - 2)


def test_a_marauder_is_offered_a_medivac_but_cannot_hit_it():
    env = skirmish([("marauder", 10, 14), ("marine", 11, 14)], [("medivac", 10, 10), FAR_MARINE])
    act(env, STOP, attack(env, 2))
    assert field(env, "health")[2] == 150 - 5
    for _ in range(3):
        act(env, attack(env, 2), STOP)
    assert field(env, "health")[2] == 150 - 5


def test_beams_hit_along_a_line_across_the_shot():
    marines = [("marine", *at) for at in [(10, 10), (11.5, 10), (12.5, 10), (10, 9)]]
    env = skirmish([("colossus", 10, 15)], marines)
    disarm(env, 1, 2, 3, 4)
    act(env, attack(env, 1))
    act(env, STOP)
    assert list(field(env, "health")[1:]) == [15, 15, 45, 45]


def test_a_killed_baneling_bursts_on_foes_in_reach_alone():
    allies = [("marauder", 11.5, 10), ("marine", 10, 12), ("marine", 10.1, 14.5)]
    env = skirmish(allies, [("baneling", 10, 10), ("spine_crawler", 8.5, 10)])
    disarm(env, 3, 4)
    field(env, "health")[3] = 1
    act(env, STOP, STOP, attack(env, 3))
    assert list(field(env, "health")) == [125 - (20 - 1), 45 - 35, 45, 0, 300]


def test_a_baneling_that_reaches_its_target_pays_as_a_kill():
    env = skirmish([("zealot", 10, 11.5)], [("baneling", 10, 10)])
    step = act(env, STOP)
    assert field(env, "shield")[0] == 50 - 35
    assert step.won[0] and step.reward[0] == pytest.approx(20)


def test_a_medivac_heals_on_order_for_energy():
    env = skirmish([("marine", 10, 10), ("medivac", 12, 10)], [FAR_MARINE])
    field(env, "health")[0] = 10
    act(env, STOP, STOP)
    assert field(env, "health")[0] == 10
    act(env, STOP, ATTACK)
    health, energy = field(env, "health")[0], field(env, "energy")[1]
    act(env, STOP, ATTACK)
    assert field(env, "health")[0] - health == 4.5
    assert field(env, "energy")[1] - energy == pytest.approx(0.5625 / 2 - 4.5 * 0.33, abs=1e-4)


def test_the_enemy_medivac_heals_the_worst_hurt_and_that_pays():
    enemies = [("marine", 20, 20), ("marauder", 22, 20), ("medivac", 21, 22)]
    env = skirmish([("marine", 2, 2)], enemies)
    field(env, "health")[1:3] = 20, 30
    step = act(env, STOP)
    assert list(field(env, "health")[1:3]) == [20, 34.5]
    assert step.reward[0] == pytest.approx(4.5 * 20 / (200 + 30 + 45 + 125 + 150))


def test_shields_return_after_ten_seconds_and_zerg_health_at_once():
    env = skirmish([("zealot", 5, 5), ("zergling", 8, 5)], [FAR_MARINE])
    field(env, "shield")[0], field(env, "health")[1], field(env, "unhurt_for")[0] = 0, 10, 0
    for _ in range(20):
        act(env, STOP, STOP)
    assert (field(env, "shield")[0], field(env, "health")[1]) == pytest.approx((0, 12.734))
    for _ in range(4):
        act(env, STOP, STOP)
    assert field(env, "shield")[0] == 4


def test_the_enemy_takes_the_nearest_until_another_attacks_it():
    env = skirmish([("marauder", 8, 13), ("marauder", 12, 14)], [("marauder", 10, 10)])
    act(env, STOP, STOP)
    assert field(env, "target")[2] == 0
    act(env, STOP, ATTACK)
    assert field(env, "target")[2] == 1
    act(env, STOP, STOP)
    assert field(env, "target")[2] == 1


@pytest.mark.parametrize(("unit", "chosen"), [("medivac", 1), ("colossus", 1), ("stalker", 0)])
def test_a_medivac_or_a_colossus_draws_fire_from_a_nearer_unit(unit, chosen):
    env = skirmish([("marauder", 10, 13), (unit, 10, 15)], [("marine", 10, 10)])
    disarm(env, 1)
    act(env, STOP, STOP)
    assert field(env, "target")[2] == chosen


def test_a_stopped_colossus_fires_at_what_is_in_range_and_chases_nothing():
    env = skirmish([("colossus", 10, 10)], [("spine_crawler", 10, 18.8), ("spine_crawler", 19, 10)])
    disarm(env, 1, 2)
    for _ in range(3):
        act(env, STOP)
    assert field(env, "health")[1:] == pytest.approx([300 - 2 * (10 - 2), 300], abs=0.3)
    assert env.frame()[0, 0, :2].tolist() == [10, 10]


def test_a_walking_colossus_halts_to_fire_once_in_three_steps():
    env = skirmish([("colossus", 6, 10)], [("spine_crawler", 10, 15)])
    disarm(env, 1)
    strides = []
    for _ in range(6):
        before = field(env, "x")[0]
        act(env, EAST)
        strides.append(field(env, "x")[0] - before)
    assert np.take(strides, [1, 4]) == pytest.approx(1.125, abs=1e-4)
    # It turns for a loop, and its period varies by up to two more.
    assert strides[0] == 0 and strides[3] <= 4 * 2.25 / 16 + 1e-4
    assert field(env, "health")[1] == pytest.approx(300 - 2 * 2 * (10 - 2), abs=0.6)


@pytest.mark.parametrize(("health", "ends_at"), [(45, 14), (10, 12)])
def test_a_heal_on_the_unhurt_is_refused_and_the_last_move_goes_on(health, ends_at):
    env = skirmish([("marine", 12, 12), ("medivac", 12, 10)], [FAR_MARINE])
    field(env, "health")[0] = health
    act(env, STOP, EAST)
    assert field(env, "x")[1] == pytest.approx(12.33, abs=0.01)  # as in replays
    for _ in range(5):
        act(env, STOP, ATTACK)
    assert field(env, "x")[1] == pytest.approx(ends_at, abs=0.6)


def test_a_replays_no_op_leaves_an_order_standing_and_its_attack_may_be_from_afar():
    env = skirmish([("marine", 10, 10), ("marine", 10, 20)], [("spine_crawler", 25, 20)])
    env.follow_orders(np.array([[NORTH, ATTACK]]))
    env.follow_orders(np.array([[NO_OP, NO_OP]]))
    assert env.frame()[0, :2, :2] == pytest.approx(np.array([(10, 12), (12.25, 20)]), abs=1e-3)


def test_a_zealot_walks_round_a_fighting_friend():
    env = skirmish([("zealot", 10, 14), ("zealot", 10.01, 11.4)], [("spine_crawler", 10, 10)])
    disarm(env, 2)
    for _ in range(5):
        act(env, ATTACK, ATTACK)
    walker, friend, crawler = env.frame()[0, :, :2]
    assert friend == pytest.approx((10.01, 11.4))
    assert np.linalg.norm(walker - crawler) <= 0.5 + 0.875 + 0.1
    assert np.linalg.norm(walker - friend) >= 0.7


def test_the_enemy_finds_its_way_round_a_wall():
    walkable = ["2-9:2-20", "10-11:18-20", "12-20:2-20"]
    env = skirmish([("zealot", 4, 16)], [("zergling", 4, 5)], walkable=walkable, enemy_order="hunt")
    for _ in range(26):
        act(env, STOP)
        assert not env.scene.blocked[int(field(env, "y")[1]), int(field(env, "x")[1])]
    assert field(env, "shield")[0] < 50


@pytest.mark.parametrize("name", ["corridor", "so_many_baneling", "2c_vs_64zg", "6h_vs_8z"])
def test_a_team_that_stands_still_is_found_and_beaten(name):
    env = make_battle(name)
    step = env.reset(seeds())
    while not (step.terminated[0] or step.truncated[0]):
        step = act(env, *[STOP] * env.spec.n_agents)
    assert step.terminated[0] and not step.won[0]


@pytest.mark.parametrize(
    ("dead", "terminated", "won"),
    [([], False, False), ([0], True, False), ([2], True, True), ([0, 2], True, False)],
)
def test_a_side_with_only_its_medivac_has_lost(dead, terminated, won):
    allies = [("marine", 2, 2), ("medivac", 4, 2)]
    env = skirmish(allies, [FAR_MARINE, ("medivac", 28, 28)], step_limit=1)
    field(env, "health")[dead] = 0
    step = act(env, STOP, STOP)
    assert (step.terminated[0], step.truncated[0], step.won[0]) == (terminated, not terminated, won)
    assert step.reward[0] == pytest.approx(won * 200 * 20 / (200 + 20 + 45 + 150))


def test_a_kill_pays_for_what_was_left_plus_ten():
    env = skirmish([("marine", 10, 14)], [("marine", 10, 10), FAR_MARINE])
    field(env, "health")[1] = 2
    assert act(env, attack(env, 1)).reward[0] == pytest.approx((2 + 10) * 20 / 310)
