"""Medivacs, shields and Zerg regeneration."""

from turncoat.envs.battle.records import (
    BIOLOGICAL,
    HEAL,
    LOOPS_PER_SECOND,
    LOOPS_PER_STEP,
    NOBODY,
    Record,
    Records,
    cold_kernel,
    kernel,
    side_range,
    squared_distance,
    within,
)

STARTING_ENERGY = 50.0
MAX_ENERGY = 200.0
ENERGY_PER_LOOP = 0.5625 / LOOPS_PER_SECOND
HEAL_PER_LOOP = 9 / LOOPS_PER_SECOND
ENERGY_PER_HEALTH = 0.33
AUTOCAST_ENERGY = 5.0
AUTOCAST_RANGE = 6.0
SHIELD_DELAY = 10 * LOOPS_PER_SECOND
SHIELD_PER_LOOP = 2 / LOOPS_PER_SECOND


@kernel
def regenerate(unit: Record, stat: Record) -> None:
    """One step's worth of health, shields and energy."""
    unit.health = min(unit.health + stat.regeneration * LOOPS_PER_STEP, stat.health)
    if unit.unhurt_for >= SHIELD_DELAY:
        unit.shield = min(unit.shield + SHIELD_PER_LOOP * LOOPS_PER_STEP, stat.shield)
    else:
        unit.unhurt_for += LOOPS_PER_STEP
    if stat.delivery == HEAL:
        unit.energy = min(unit.energy + ENERGY_PER_LOOP * LOOPS_PER_STEP, MAX_ENERGY)


@kernel
def needs_healing(unit: Record, stat: Record) -> bool:
    return 0 < unit.health < stat.health and stat.tags & BIOLOGICAL != 0


@cold_kernel
def heal(units: Records, stats: Records, me: int) -> None:
    """One loop of healing on the medivac's target. It stops when its energy runs out."""
    medivac = units[me]
    patient = units[medivac.target]
    missing = stats[medivac.target].health - patient.health
    amount = min(HEAL_PER_LOOP, missing, medivac.energy / ENERGY_PER_HEALTH)
    patient.health += amount
    medivac.energy = max(medivac.energy - amount * ENERGY_PER_HEALTH, 0.0)
    if amount < HEAL_PER_LOOP:
        medivac.target = NOBODY


@cold_kernel
def choose_patient(units: Records, stats: Records, arena: Record, me: int) -> int:
    """Autocast: the friend in range with the lowest share of its health, then the nearest."""
    best, best_score = NOBODY, 2.0
    if units[me].energy < AUTOCAST_ENERGY:
        return best
    first, end = side_range(units, arena, stats[me].side)
    for friend in range(first, end):
        unit, stat = units[friend], stats[friend]
        if needs_healing(unit, stat) and within(units, stats, me, friend, AUTOCAST_RANGE):
            score = unit.health / stat.health + 1e-5 * squared_distance(units[me], unit)
            if score < best_score:
                best, best_score = friend, score
    return best
