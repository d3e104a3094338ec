"""Small hand-made battles for the battle tests."""

import numpy as np

from turncoat.core.seeds import episode_seeds
from turncoat.envs.battle import Battle
from turncoat.envs.battle.blueprint import build_blueprint
from turncoat.envs.battle.maps import parse_map

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(7)


def seeds(count=1):
    return episode_seeds(0, "battle test", count)


def skirmish(allies, enemies, rows=1, **keys):
    """Start a battle of (unit, x, y) lists. Unless told otherwise, the enemies guard."""
    table = {
        "step_limit": 200,
        "enemy_order": "guard",
        "allies": [{"unit": unit, "at": at} for unit, *at in allies],
        "enemies": [{"unit": unit, "at": at} for unit, *at in enemies],
    }
    env = Battle("battle:test", "test", build_blueprint(parse_map(table | keys, "test")))
    env.reset(seeds(rows))
    return env


def act(env, *actions):
    """Give every row the same actions. The dead take the no-op."""
    alive = env.world.units["health"][:, : env.spec.n_agents] > 0
    return env.step(np.where(alive, actions, NO_OP))


def attack(env, unit):
    """The action that attacks a unit of row 0, given by its place in the map."""
    return ATTACK + list(env.world.units["listed"][0, env.spec.n_agents :]).index(unit)


def disarm(env, *units):
    """Keep units from firing, by a cooldown longer than any test."""
    env.world.units["cooldown"][:, units] = 1e4
    env.world.units["strikes_left"][:, units] = 0


def field(env, name):
    return env.world.units[name][0]
