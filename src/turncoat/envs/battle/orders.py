"""Orders: the agents' actions, which the game may refuse, and SMACv2's script for the enemy."""

import math

from turncoat.core.arrays import Ints
from turncoat.envs.battle.healing import needs_healing
from turncoat.envs.battle.observation import direction, target_of
from turncoat.envs.battle.records import (
    FIRST_ATTACK,
    HEAL,
    NO_OP,
    NOBODY,
    NORTH,
    Record,
    Records,
    can_hit,
    cold_kernel,
    kernel,
    squared_distance,
)
from turncoat.envs.battle.weapons import cancel_attack

MOVE_DISTANCE = 2.0


@cold_kernel
def give_orders(units: Records, stats: Records, arena: Record, actions: Ints) -> None:
    """Replace each agent's order. Repeating an attack does not interrupt it."""
    for agent in range(arena.n_allies):
        unit, action, target = units[agent], actions[agent], NOBODY
        if action >= FIRST_ATTACK:
            target = target_of(units, stats, arena, agent, action)
        if action == NO_OP or (target != NOBODY and _is_refused(units, stats, agent, target)):
            continue  # the last order stands
        if target != unit.target:
            cancel_attack(unit, stats[agent])
        if unit.strikes_left == 0:
            unit.wait = 0
        unit.target, unit.is_bidden, unit.backswing = target, target != NOBODY, 0
        unit.has_goal = NORTH <= action < FIRST_ATTACK
        dx, dy = direction(action)
        unit.goal_x, unit.goal_y = unit.x + MOVE_DISTANCE * dx, unit.y + MOVE_DISTANCE * dy


@kernel
def _is_refused(units: Records, stats: Records, agent: int, target: int) -> bool:
    if stats[agent].delivery == HEAL:
        return not needs_healing(units[target], stats[target])
    return not can_hit(stats, agent, target)


@cold_kernel
def send_idle_enemies(units: Records, stats: Records, arena: Record) -> None:
    """SMACv2's script: an enemy with no order is told to attack the nearest agent."""
    for enemy in range(arena.n_allies, len(units)):
        unit, heals = units[enemy], stats[enemy].delivery == HEAL
        if unit.health <= 0 or (unit.target != NOBODY and units[unit.target].health > 0):
            continue
        nearest, least = NOBODY, math.inf
        for ally in range(arena.n_allies):
            is_valid = units[ally].health > 0 and (heals or can_hit(stats, enemy, ally))
            squared = squared_distance(unit, units[ally])
            if is_valid and squared < least:
                nearest, least = ally, squared
        if not heals:
            cancel_attack(unit, stats[enemy])
            unit.target, unit.is_bidden, unit.wait = nearest, nearest != NOBODY, 0
        elif nearest != NOBODY:  # a medivac flies there, and heals on the way
            unit.has_goal, unit.goal_x, unit.goal_y = True, units[nearest].x, units[nearest].y
