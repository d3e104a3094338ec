"""How units pick their own targets: every enemy, and of the agents the colossus alone."""

import math

from turncoat.envs.battle.records import (
    HEAL,
    NOBODY,
    PLANTED,
    ZERO,
    Record,
    Records,
    as_index,
    can_hit,
    cold_kernel,
    kernel,
    single,
    squared_distance,
    within,
)

SCAN_INTERVAL = 3  # the fewest loops between a unit's looks for a better target
HELP_RADIUS = 4.0
MELEE_RANGE = 1.0
_THREAT = single(100)  # longer than any distance
_NO_APPEAL = single(-math.inf)


@kernel
def update_target(units: Records, stats: Records, arena: Record, me: int) -> None:
    """Keep the target, unless it is no threat and a threat appears.

    Choose afresh when it dies, steps out of range, or is walled off from a melee unit.
    """
    unit, stat = units[me], stats[me]
    target = as_index(unit.target)
    alive = target != NOBODY and units[target].health > 0
    if alive and unit.is_bidden:
        return
    scans, died = unit.next_scan == 0, target != NOBODY and not alive
    blocked = scans and unit.detour != 0 and stat.range < MELEE_RANGE
    unsettled = alive and (unit.stance == PLANTED or blocked)
    escaped = unsettled and not within(units, stats, me, target, stat.range)
    if not (scans or died or escaped):
        return
    unit.is_bidden, unit.next_scan = False, SCAN_INTERVAL
    is_loyal = alive and not escaped
    if is_loyal and _is_threat(units, stats, me, target):
        return
    best, best_appeal = NOBODY, _NO_APPEAL
    if alive:
        best, best_appeal = target, ZERO if is_loyal else _appeal(units, stats, me, target)
    for ally in range(arena.n_allies):
        is_wanted = (units[ally].health > 0) & (_is_threat(units, stats, me, ally) | (not is_loyal))
        if is_wanted & within(units, stats, me, ally, stat.scan) & can_hit(stats, me, ally):
            appeal = _appeal(units, stats, me, ally)
            best, best_appeal = ally if appeal > best_appeal else best, max(appeal, best_appeal)
    unit.target = best


@kernel
def _is_threat(units: Records, stats: Records, me: int, ally: int) -> bool:
    """The chooser's own attackers are threats, and so is any medivac or colossus."""
    return (units[ally].target == me) | (stats[ally].always_threatens != 0)


@kernel
def _appeal(units: Records, stats: Records, me: int, ally: int) -> float:
    """Threats come first, and then the nearest edge."""
    distance = math.sqrt(squared_distance(units[me], units[ally])) - stats[ally].radius
    return single(_is_threat(units, stats, me, ally)) * _THREAT - distance


@kernel
def answer_attack(
    units: Records, stats: Records, arena: Record, attacker: int, victim: int
) -> None:
    """A hurt enemy turns on its attacker, and so do idle friends near it.

    It stays with a target that it was ordered to, that it has in range, or that attacks it.
    """
    unit, target = units[victim], as_index(units[victim].target)
    is_engaged = target != NOBODY and (
        unit.is_bidden
        or unit.strikes_left > 0
        or units[target].target == victim
        or within(units, stats, victim, target, stats[victim].range)
    )
    if stats[victim].delivery != HEAL and not is_engaged:
        unit.target, unit.wait = attacker, 0
    for friend in range(arena.n_allies, len(units)):
        is_free = units[friend].target == NOBODY and stats[friend].delivery != HEAL
        if is_free and squared_distance(units[friend], unit) <= HELP_RADIUS**2:
            units[friend].target, units[friend].wait = attacker, 0


@cold_kernel
def pick_unbidden_target(units: Records, stats: Records, arena: Record, me: int) -> None:
    """With no attack order and its weapon ready, a colossus takes an enemy that is in range.

    That is its last target, or else the nearest to its last shot, or at first to itself.
    """
    unit = units[me]
    if unit.is_bidden and units[unit.target].health > 0:
        return
    unit.target, unit.is_bidden = NOBODY, False
    if unit.cooldown > 0:
        return
    x, y = (unit.aim_x, unit.aim_y) if unit.has_fired else (unit.x, unit.y)
    least = math.inf
    for enemy in range(arena.n_allies, len(units)):
        is_valid = units[enemy].health > 0 and can_hit(stats, me, enemy)
        if is_valid and within(units, stats, me, enemy, stats[me].range):
            squared = (units[enemy].x - x) ** 2 + (units[enemy].y - y) ** 2
            if enemy == unit.missile_target:
                squared = -1
            if squared < least:
                unit.target, least = enemy, squared
