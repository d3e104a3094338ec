"""How the enemy picks its targets. Agents attack only what they are told to."""

import math

from turncoat.envs.battle.records import (
    HEAL,
    NOBODY,
    PLANTED,
    Record,
    Records,
    as_index,
    can_hit,
    kernel,
    squared_distance,
    within,
)

SCAN_INTERVAL = 4  # loops between a unit's looks for a better target
HELP_RADIUS = 4.0
MELEE_RANGE = 1.0
_RANK_STEP = 1000.0  # longer than any distance, so rank always comes first


@kernel
def update_target(units: Records, stats: Records, arena: Record, me: int, scans: bool) -> None:
    """Keep the target, unless one of a higher rank appears.

    Choose afresh when it dies, steps out of range, or is walled off from a melee unit.
    """
    unit, stat = units[me], stats[me]
    target = as_index(unit.target)
    alive = target != NOBODY and units[target].health > 0
    died = target != NOBODY and not alive
    blocked = scans and unit.detour != 0 and stat.range < MELEE_RANGE
    unsettled = alive and (unit.stance == PLANTED or blocked)
    escaped = unsettled and not within(units, stats, me, target, stat.range)
    if not (scans or died or escaped):
        return
    best, best_appeal = NOBODY, -math.inf
    if alive:
        loyalty = 0.0 if escaped else _RANK_STEP / 2
        best, best_appeal = target, _appeal(units, stats, me, target) + loyalty
    for ally in range(arena.n_allies):
        if units[ally].health <= 0 or not within(units, stats, me, ally, stat.scan):
            continue
        appeal = _appeal(units, stats, me, ally)
        if appeal > best_appeal and can_hit(stats, me, ally):
            best, best_appeal = ally, appeal
    unit.target = best


@kernel
def _appeal(units: Records, stats: Records, me: int, ally: int) -> float:
    """The chooser's own attackers rank first, then medivacs; within a rank, the nearest edge."""
    rank = 1 if stats[ally].delivery == HEAL else 2 * (units[ally].target == me)
    distance = math.sqrt(squared_distance(units[me], units[ally])) - stats[ally].radius
    return rank * _RANK_STEP - distance


@kernel
def answer_attack(
    units: Records, stats: Records, arena: Record, attacker: int, victim: int
) -> None:
    """A hurt enemy turns on its attacker, unless it is in a duel. So do idle friends near it."""
    unit = units[victim]
    in_duel = unit.target != NOBODY and units[unit.target].target == victim
    if stats[victim].delivery != HEAL and unit.windup == 0 and not in_duel:
        unit.target = attacker
    for friend in range(arena.n_allies, len(units)):
        is_free = units[friend].target == NOBODY and stats[friend].delivery != HEAL
        if is_free and squared_distance(units[friend], unit) <= HELP_RADIUS**2:
            units[friend].target = attacker
