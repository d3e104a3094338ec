"""SMAC's legal actions, observations and state. The outputs must arrive filled with zeros."""

import math
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.envs.battle.healing import MAX_ENERGY
from turncoat.envs.battle.records import (
    ALLIES,
    EAST,
    ENEMIES,
    FIRST_ATTACK,
    HEAL,
    MAP_SIZE,
    NO_OP,
    NORTH,
    SOUTH,
    STOP,
    WEST,
    Record,
    Records,
    cold_kernel,
    kernel,
    squared_distance,
)

SIGHT_RANGE = 9.0
SHOOTING_RANGE = 6.0  # SMAC offers an attack from here, whatever the weapon
MOVE_FLAGS = 4
RELATION_FIELDS = 4  # a flag, distance, dx and dy


@kernel
def direction(action: int) -> tuple[int, int]:
    """A move's unit vector."""
    return int(action == EAST) - int(action == WEST), int(action == NORTH) - int(action == SOUTH)


@kernel
def target_of(units: Records, stats: Records, arena: Record, agent: int, action: int) -> int:
    """The unit that an attack or a heal names."""
    number = action - FIRST_ATTACK
    return number if stats[agent].delivery == HEAL else units[arena.n_allies + number].listed


@kernel
def is_legal(units: Records, stats: Records, arena: Record, agent: int, action: int) -> bool:
    unit = units[agent]
    if unit.health <= 0 or action <= STOP:
        return action == (STOP if unit.health > 0 else NO_OP)
    if action < FIRST_ATTACK:
        dx, dy = direction(action)
        x, y = int(unit.x + dx), int(unit.y + dy)
        return 0 <= x < MAP_SIZE and 0 <= y < MAP_SIZE and arena.walkable[y, x] != 0
    heals = stats[agent].delivery == HEAL
    if action - FIRST_ATTACK >= (arena.n_allies if heals else len(units) - arena.n_allies):
        return False
    target = target_of(units, stats, arena, agent, action)
    if units[target].health <= 0 or (heals and stats[target].delivery == HEAL):
        return False
    return squared_distance(unit, units[target]) <= SHOOTING_RANGE**2


@kernel
def _write_traits(unit: Record, stat: Record, arena: Record, out: Floats, at: int) -> None:
    """The shield, on a side that has shields, and the type bits."""
    if stat.shield > 0:
        out[at] = unit.shield / stat.shield
    if arena.type_bits > 0:
        out[at + arena.shield_bits[stat.side] + stat.type_bit] = 1


@kernel
def _write_sighting(
    viewer: Record, unit: Record, stat: Record, arena: Record, flag: bool, out: Floats, at: int
) -> None:
    squared = squared_distance(viewer, unit)
    if unit.health > 0 and squared < SIGHT_RANGE**2:
        scale = np.float32(1 / SIGHT_RANGE)
        out[at] = flag
        out[at + 1] = math.sqrt(squared) * scale
        out[at + 2] = (unit.x - viewer.x) * scale
        out[at + 3] = (unit.y - viewer.y) * scale
        out[at + 4] = unit.health / stat.health
        _write_traits(unit, stat, arena, out, at + 5)


@kernel
def _write_obs(
    units: Records, stats: Records, arena: Record, agent: int, legal: Bools, out: Floats
) -> None:
    viewer, n_allies = units[agent], arena.n_allies
    for move in range(MOVE_FLAGS):
        out[move] = legal[NORTH + move]
    at = MOVE_FLAGS
    for number in range(len(units) - n_allies):
        enemy, flag = units[n_allies + number].listed, legal[FIRST_ATTACK + number]
        _write_sighting(viewer, units[enemy], stats[enemy], arena, flag, out, at)
        at += RELATION_FIELDS + 1 + arena.shield_bits[ENEMIES] + arena.type_bits
    for ally in range(n_allies):
        if ally != agent:
            _write_sighting(
                viewer, units[ally], stats[ally], arena, units[ally].health > 0, out, at
            )
            at += RELATION_FIELDS + 1 + arena.shield_bits[ALLIES] + arena.type_bits
    out[at] = viewer.health / stats[agent].health
    _write_traits(viewer, stats[agent], arena, out, at + 1)


@kernel
def _write_state(units: Records, stats: Records, arena: Record, out: Floats) -> None:
    at = 0
    for slot in range(len(units)):
        index = slot if slot < arena.n_allies else units[slot].listed
        unit, stat = units[index], stats[index]
        position_at = at + 2 - stat.side  # only allies have a cooldown
        if unit.health > 0:
            out[at] = unit.health / stat.health
            if stat.side == ALLIES and stat.delivery == HEAL:
                out[at + 1] = unit.energy / MAX_ENERGY
            elif stat.side == ALLIES:
                out[at + 1] = max(unit.cooldown, 0.0) / stat.cooldown_scale
            out[position_at] = unit.x / MAP_SIZE - 0.5
            out[position_at + 1] = unit.y / MAP_SIZE - 0.5
            _write_traits(unit, stat, arena, out, position_at + 2)
        at = position_at + 2 + arena.shield_bits[stat.side] + arena.type_bits


@cold_kernel
def observe(
    units: Records,
    stats: Records,
    arena: Record,
    last_actions: Annotated[Ints, "agent"],  # negative before the first step
    obs: Annotated[Floats, "agent obs"],
    state: Annotated[Floats, "state"],
    legal: Annotated[Bools, "agent action"],
    alive: Annotated[Bools, "agent"],
) -> None:
    """Describe one battle."""
    n_agents, n_actions = legal.shape
    _write_state(units, stats, arena, state)
    for agent in range(n_agents):
        if last_actions[agent] >= 0:
            state[len(state) - (n_agents - agent) * n_actions + last_actions[agent]] = 1
        alive[agent] = units[agent].health > 0
        legal[agent, NO_OP] = not alive[agent]
        if alive[agent]:
            for action in range(STOP, n_actions):
                legal[agent, action] = is_legal(units, stats, arena, agent, action)
            _write_obs(units, stats, arena, agent, legal[agent], obs[agent])
