"""Firing, and the damage that follows."""

import math

from turncoat.core.arrays import Seeds
from turncoat.core.seeds import next_uniform
from turncoat.envs.battle.records import (
    BEAMS,
    BLAST,
    ENEMIES,
    INSTANT,
    MISSILE,
    ONE,
    Record,
    Records,
    as_index,
    can_hit,
    cold_kernel,
    heading_to,
    kernel,
    side_range,
    squared_distance,
    within,
)
from turncoat.envs.battle.targeting import answer_attack

MINIMUM_DAMAGE = 0.5
STRIKE_INTERVAL = 5  # loops between a zealot's two blows
BLAST_RADIUS = 2.2
BEAM_HALF_LENGTH = 1.25
BEAM_RADIUS = 0.15
BEAM_DELAY = 8  # loops from the shot to the damage


@kernel
def begin_attack(unit: Record, stat: Record, rng: Seeds) -> None:
    # The game stretches each period by -1 to +2 loops. A cooldown ends between two loops, and
    # what is left of the loop counts toward the next.
    unit.cooldown += stat.period + 3 * next_uniform(rng, 0) - 1
    unit.strikes_left, unit.wait = stat.strikes, stat.windup


@kernel
def cancel_attack(unit: Record, stat: Record) -> None:
    """Drop the strikes still to come. An attack that has not struck yet costs no cooldown."""
    if unit.strikes_left == stat.strikes:
        unit.cooldown = 0
    unit.strikes_left = 0


@cold_kernel
def strike(units: Records, stats: Records, arena: Record, me: int) -> None:
    """End a wind-up: deliver one blow or shot at the unit's target."""
    unit, stat = units[me], stats[me]
    target = as_index(unit.target)
    unit.strikes_left -= 1
    unit.backswing, unit.has_fired = stat.backswing, True
    if stat.delivery == INSTANT:
        hurt(units, stats, arena, me, target)
    elif stat.delivery == MISSILE:
        flight = math.sqrt(squared_distance(unit, units[target])) - stats[target].radius
        unit.missile_target = target
        unit.missile_timer = max(1, math.ceil(flight / stat.missile_speed))
    elif stat.delivery == BEAMS:
        unit.missile_target, unit.aim_x, unit.aim_y = target, units[target].x, units[target].y
        _sweep_beams(units, stats, arena, me)
    elif stat.delivery == BLAST:
        unit.health = 0  # `explode_banelings` does the rest


@kernel
def land_shots(units: Records, stats: Records, arena: Record, me: int) -> None:
    """Count down this unit's missile, which outlives it, and the beams that touched it."""
    unit = units[me]
    if unit.missile_timer > 0:
        unit.missile_timer -= 1
        if unit.missile_timer == 0:
            hurt(units, stats, arena, me, as_index(unit.missile_target))
    if unit.burn_timer > 0:
        unit.burn_timer -= 1
        while unit.burn_timer == 0 and unit.burn_hits > 0:
            unit.burn_hits -= 1
            hurt(units, stats, arena, as_index(unit.burn_source), me)


@cold_kernel
def explode_banelings(units: Records, stats: Records, arena: Record) -> None:
    """Every baneling that has died, by its own attack or not, bursts. Bursts can chain."""
    bursting = True
    while bursting:
        bursting = False
        for me in range(len(units)):
            if stats[me].delivery != BLAST or units[me].health > 0 or units[me].exploded:
                continue
            units[me].exploded = bursting = True
            first, end = side_range(units, arena, 1 - stats[me].side)
            reach = BLAST_RADIUS - stats[me].radius
            for foe in range(first, end):
                if can_hit(stats, me, foe) and within(units, stats, me, foe, reach):
                    hurt(units, stats, arena, me, foe)


@cold_kernel
def hurt(units: Records, stats: Records, arena: Record, attacker: int, victim: int) -> None:
    """One hit. Shields absorb first, and armor reduces only what reaches the body."""
    unit, weapon = units[victim], stats[attacker]
    if unit.health <= 0:
        return
    damage = weapon.damage
    if weapon.bonus_against & stats[victim].tags:
        damage += weapon.bonus
    absorbed = min(damage, unit.shield)
    unit.shield -= absorbed
    if damage > absorbed:
        wound = max(damage - absorbed - stats[victim].armor, MINIMUM_DAMAGE)
        unit.health = max(unit.health - wound, 0.0)
    if unit.health <= 0:
        unit.shield = 0
    unit.unhurt_for = 0
    if stats[victim].side == ENEMIES and units[attacker].health > 0:
        answer_attack(units, stats, arena, attacker, victim)


@kernel
def _sweep_beams(units: Records, stats: Records, arena: Record, me: int) -> None:
    """Two beams cross the aim, square to the shot. Each hits every foe that it touches."""
    unit = units[me]
    along_x, along_y, _ = heading_to(unit, unit.aim_x, unit.aim_y)
    if along_x == 0 and along_y == 0:  # the target was right beneath it
        along_y = ONE
    first, end = side_range(units, arena, 1 - stats[me].side)
    for foe in range(first, end):
        dx, dy = units[foe].x - unit.aim_x, units[foe].y - unit.aim_y
        depth = dx * along_x + dy * along_y
        beyond_end = max(abs(dx * along_y - dy * along_x) - BEAM_HALF_LENGTH, 0.0)
        touched = depth**2 + beyond_end**2 <= (BEAM_RADIUS + stats[foe].radius) ** 2
        if touched and units[foe].health > 0 and can_hit(stats, me, foe):
            units[foe].burn_source = me
            units[foe].burn_hits += 2
            if units[foe].burn_timer == 0:
                units[foe].burn_timer = BEAM_DELAY
