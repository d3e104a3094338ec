"""SMAC's legal actions, observations and state. The outputs must arrive filled with zeros."""

import math
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.envs.battle.healing import MAX_ENERGY
from turncoat.envs.battle.records import (
    ALLIES,
    EAST,
    ENEMIES,
    FIRST_ATTACK,
    HEAL,
    MAP_SIZE,
    NO_OP,
    NOBODY,
    NORTH,
    SOUTH,
    STOP,
    WEST,
    Record,
    Records,
    as_index,
    cold_kernel,
    kernel,
    squared_distance,
)
from turncoat.envs.battle.spawn import shuffle

MOVE_FLAGS = 4
RELATION_FIELDS = 4  # a flag, distance, dx and dy
OWN_POSITION_FIELDS = 2  # in SMACv2 only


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
    return squared_distance(unit, units[target]) <= stats[agent].offer_range ** 2


@kernel
def _write_traits(unit: Record, stat: Record, arena: Record, out: Floats, at: int) -> None:
    """The shield, on a side that has shields, and the type bits."""
    if stat.shield > 0:
        out[at] = unit.shield / stat.shield
    if arena.type_bits > 0:
        out[at + arena.shield_bits[stat.side] + stat.type_bit] = 1


@kernel
def _write_sighting(
    units: Records,
    stats: Records,
    arena: Record,
    agent: int,
    seen: int,
    flag: bool,
    out: Floats,
    at: int,
) -> None:
    viewer, sight, unit, stat = units[agent], stats[agent].sight, units[seen], stats[seen]
    squared = squared_distance(viewer, unit)
    if unit.health > 0 and squared < sight * sight:
        scale = np.float32(1) / sight
        out[at] = flag
        out[at + 1] = math.sqrt(squared) * scale
        out[at + 2] = (unit.x - viewer.x) * scale
        out[at + 3] = (unit.y - viewer.y) * scale
        out[at + 4] = unit.health / stat.health
        _write_traits(unit, stat, arena, out, at + 5)


@kernel
def _first_enemy_shown(units: Records, stats: Records, arena: Record, agent: int) -> int:
    """SMACv2's quirk: an enemy that nobody has spotted also blanks those with lower ids.

    The agent spots whoever is in its sight, dead or alive, for all who are observed after it.
    """
    first = 0
    for number in range(len(units) - arena.n_allies):
        enemy = units[units[arena.n_allies + number].listed]
        if enemy.spotter != NOBODY:
            continue
        if squared_distance(units[agent], enemy) < stats[agent].sight ** 2:
            enemy.spotter = agent
        else:
            first = number + 1
    return first


@kernel
def _forget_spotters(units: Records, arena: Record) -> None:
    for index in range(arena.n_allies, len(units)):
        enemy = units[index]
        if enemy.health <= 0 or (enemy.spotter != NOBODY and units[enemy.spotter].health <= 0):
            enemy.spotter = NOBODY


@kernel
def _write_obs(
    units: Records, stats: Records, arena: Record, agent: int, legal: Bools, out: Floats
) -> None:
    viewer, n_allies = units[agent], arena.n_allies
    for move in range(MOVE_FLAGS):
        out[move] = legal[NORTH + move]
    width = RELATION_FIELDS + 1 + arena.shield_bits[ENEMIES] + arena.type_bits
    first = _first_enemy_shown(units, stats, arena, agent) if arena.is_smacv2 else 0
    at = MOVE_FLAGS + first * width
    for number in range(first, len(units) - n_allies):
        enemy = as_index(units[n_allies + number].listed)
        _write_sighting(units, stats, arena, agent, enemy, legal[FIRST_ATTACK + number], out, at)
        at += width
    for ally in range(n_allies):
        if ally != agent:
            _write_sighting(units, stats, arena, agent, ally, units[ally].health > 0, out, at)
            at += RELATION_FIELDS + 1 + arena.shield_bits[ALLIES] + arena.type_bits
    out[at] = viewer.health / stats[agent].health
    at += 1
    if stats[agent].shield > 0:
        out[at] = viewer.shield / stats[agent].shield
    at += arena.shield_bits[ALLIES]
    if arena.is_smacv2:
        out[at], out[at + 1] = viewer.x / MAP_SIZE, viewer.y / MAP_SIZE
        at += OWN_POSITION_FIELDS
    if arena.type_bits > 0:
        out[at + stats[agent].type_bit] = 1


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
    rng: Seeds,
    order: Annotated[Ints, "unit"],  # scratch
    last_actions: Annotated[Ints, "agent"],  # negative before the first step
    obs: Annotated[Floats, "agent obs"],
    state: Annotated[Floats, "state"],
    legal: Annotated[Bools, "agent action"],
    alive: Annotated[Bools, "agent"],
) -> None:
    """Describe one battle."""
    n_agents, n_actions = legal.shape
    _write_state(units, stats, arena, state)
    if arena.is_smacv2:
        _forget_spotters(units, arena)
        shuffle(order[:n_agents], rng)
    for turn in range(n_agents):
        agent = as_index(order[turn]) if arena.is_smacv2 else turn
        if last_actions[agent] >= 0:
            state[len(state) - (n_agents - agent) * n_actions + last_actions[agent]] = 1
        alive[agent] = units[agent].health > 0
        legal[agent, NO_OP] = not alive[agent]
        if alive[agent]:
            for action in range(STOP, n_actions):
                legal[agent, action] = is_legal(units, stats, arena, agent, action)
            _write_obs(units, stats, arena, agent, legal[agent], obs[agent])
