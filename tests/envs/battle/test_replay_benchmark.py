"""The replay benchmark, on a battle that the simulator itself recorded and on real ones."""

import json
import runpy

import numpy as np
import pytest

from support import ROOT
from support.battles import ATTACK, EAST, NO_OP, seeds
from turncoat.envs.battle import make_battle

benchmark = runpy.run_path(str(ROOT / "benchmarks" / "replays.py"))


def recorded(tmp_path, lateness=0, shift=0.0):
    """A `3m` replay of walking east and firing, with its deaths and enemies moved as given."""
    env = make_battle("3m")
    step, episode = env.reset(seeds()), {"orders": [], "deaths": [], "steps": 0}
    units = env.world.units[0]
    units["listed"] = np.arange(6)
    while not step.terminated[0]:
        loop, was_alive, targets = 8 * episode["steps"], units["health"] > 0, units["target"].copy()
        offered = step.legal[0, :, ATTACK:]
        actions = np.where(offered.any(axis=1), ATTACK + offered.argmax(axis=1), EAST)
        for agent in np.flatnonzero(step.alive[0]).tolist():
            enemy = int(actions[agent]) - ATTACK + 3
            x, y = units[["x", "y"]][agent if actions[agent] == EAST else enemy].tolist()
            order = ["move", x + 2, y, "E"]
            order = order if actions[agent] == EAST else ["attack", enemy, x + shift, y]
            episode["orders"].append([loop, agent, *order])
        step = env.step(np.where(step.alive, actions, NO_OP))
        for dead in np.flatnonzero(was_alive & (units["health"] <= 0)).tolist():
            killer = next((3 + int(unit) for unit in np.flatnonzero(targets[3:] == dead)), None)
            episode["deaths"].append([loop + 4 + 8 * lateness, dead, killer])
        episode["steps"] += 1
    episode |= {"units": [["ally"]] * 3 + [["enemy"]] * 3, "agents": [0, 1, 2], "outcome": "win"}
    path = tmp_path / "replay.json"
    path.write_text(json.dumps({"map": "3m", "episodes": [episode]}))
    return benchmark["compare"](benchmark["read_replay"](path), 16, 0)


def test_the_simulator_matches_its_own_replay_and_not_an_altered_one(tmp_path):
    own, late, moved = recorded(tmp_path), recorded(tmp_path, 3), recorded(tmp_path, 0, 2)
    assert max(own["ally_step_error"], own["ally_opening_drift"]) < 0.1
    assert own["first_kill_within_a_step"] > 0.9 > 0.1 > late["first_kill_within_a_step"]
    assert late["first_kill_lag"] == pytest.approx(own["first_kill_lag"] - 3, abs=0.01)
    assert own["enemy_opening_drift"] < 0.3 and moved["enemy_opening_drift"] > 1.7


def test_outcomes_of_two_hand_worked_episodes():
    deaths = np.array([[np.inf, 9, 4, 7], [np.inf, np.inf, 6, np.inf]])
    assert benchmark["outcomes"](np.array([True, False]), np.array([10, 20]), deaths, 2) == {
        "win_rate": 0.5,
        "length": 15,
        "first_ally_death": 9,
        "ally_survivors": 1.5,
        "first_enemy_death": 5,
        "enemy_survivors": 0.5,
    }


@pytest.mark.parametrize(("name", "step_error"), [("3m-qmix", 0.08), ("2s3z-qmix", 0.25)])
def test_the_simulator_follows_real_replays(checkpoints, name, step_error):
    path = checkpoints.parent / "replays" / f"{name}.json"
    if not path.is_file():
        pytest.skip("There are no replays beside the checkpoints.")
    figures = benchmark["compare"](benchmark["read_replay"](path), 4, 1)
    assert max(figures["ally_step_error"], figures["enemy_step_error"]) < step_error
    assert min(figures["first_kill_within_a_step"], figures["killer_on_target"]) > 0.65
