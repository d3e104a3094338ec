"""The compiled entry point, which starts or advances a batch of battles."""

from typing import Annotated

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.seeds import next_uniform
from turncoat.envs.battle.behaviour import decide, run_timers
from turncoat.envs.battle.healing import regenerate
from turncoat.envs.battle.movement import take_stride
from turncoat.envs.battle.observation import is_legal, observe
from turncoat.envs.battle.orders import give_orders, send_idle_enemies
from turncoat.envs.battle.random_starts import draw_start
from turncoat.envs.battle.records import (
    ALLIES,
    ENEMIES,
    LOOPS_PER_STEP,
    Record,
    Records,
    as_index,
    cold_kernel,
    entry_point,
    kernel,
)
from turncoat.envs.battle.scoring import WIN_REWARD, can_fight, enemy_worth
from turncoat.envs.battle.spawn import number_units, place_units, shuffle
from turncoat.envs.battle.weapons import explode_banelings, land_shots

VERSION = "2"  # raise this with any change to how a battle plays out

# REPLAY is STEP without the check of the actions. The no-op then leaves an order standing.
START, STEP, REPLAY = range(3)
LOOPS_BEFORE_START = 1  # in replays, the enemy has taken one stride by the first observation
ALL_LEGAL = -1


@entry_point
def advance(
    mode: int,
    units: Annotated[Records, "row unit"],
    steps: Annotated[Ints, "row"],
    rng: Annotated[Seeds, "row"],
    kinds: Annotated[Records, "kind"],
    arenas: Annotated[Records, "1"],
    routes: Annotated[Ints, "goal cell"],
    actions: Annotated[Ints, "row agent"],
    stats: Annotated[Records, "unit"],
    scratch: Annotated[Ints, "4 unit"],
    obs: Annotated[Floats, "row agent obs"],
    state: Annotated[Floats, "row state"],
    legal: Annotated[Bools, "row agent action"],
    alive: Annotated[Bools, "row agent"],
    reward: Annotated[Floats, "row"],
    terminated: Annotated[Bools, "row"],
    truncated: Annotated[Bools, "row"],
    won: Annotated[Bools, "row"],
) -> int:
    """Start or step every row, and fill the zeroed outputs. `stats` is scratch too.

    Returns ALL_LEGAL, or else the flat index of an illegal action, having changed nothing.
    """
    arena = arenas[0]
    if mode == STEP:
        for row in range(len(units)):
            _look_up_stats(units[row], kinds, stats)
            for agent in range(arena.n_allies):
                if not is_legal(units[row], stats, arena, agent, actions[row, agent]):
                    return row * arena.n_allies + agent
    for row in range(len(units)):
        battle, stream, chosen = units[row], rng[row : row + 1], actions[row]
        if mode == START:
            _set_up(battle, kinds, stats, arena, stream, scratch[0])
        else:
            _look_up_stats(battle, kinds, stats)
            give_orders(battle, stats, arena, chosen)
        worth = enemy_worth(battle, arena)
        loops = LOOPS_BEFORE_START if mode == START else LOOPS_PER_STEP
        _play(battle, stats, arena, routes, stream, scratch, loops)
        if mode != START:
            steps[row] += 1
            standing = can_fight(battle, stats, arena, as_index(ALLIES))
            won[row] = standing and not can_fight(battle, stats, arena, as_index(ENEMIES))
            terminated[row] = won[row] or not standing
            truncated[row] = steps[row] >= arena.step_limit and not terminated[row]
            harm = worth - enemy_worth(battle, arena)
            earned = max(harm, 0.0) if arena.is_smacv2 else abs(harm)
            reward[row] = (earned + WIN_REWARD * won[row]) * arena.reward_scale
        outputs = obs[row], state[row], legal[row], alive[row]
        observe(battle, stats, arena, stream, scratch[0], chosen, *outputs)
    return ALL_LEGAL


@kernel
def _look_up_stats(units: Records, kinds: Records, stats: Records) -> None:
    for index in range(len(units)):
        stats[index] = kinds[units[index].kind]


@cold_kernel
def _set_up(
    units: Records, kinds: Records, stats: Records, arena: Record, rng: Seeds, order: Ints
) -> None:
    """Create the units, and give them their ids and the enemy its attack point."""
    if arena.is_smacv2:
        draw_start(units, kinds, arena, rng)
    _look_up_stats(units, kinds, stats)
    place_units(units, stats, arena, rng, order)
    number_units(units, arena, rng)
    _look_up_stats(units, kinds, stats)
    shift_x = (2 * next_uniform(rng, 0) - 1) * arena.attack_spread[0]
    shift_y = (2 * next_uniform(rng, 0) - 1) * arena.attack_spread[1]
    for index in range(len(units)):
        unit = units[index]
        unit.health, unit.shield = stats[index].health, stats[index].shield
        unit.wait = (LOOPS_BEFORE_START + 1) * (index < arena.n_allies)
        unit.goal_x += shift_x
        unit.goal_y += shift_y


@kernel
def _play(
    units: Records,
    stats: Records,
    arena: Record,
    routes: Ints,
    rng: Seeds,
    scratch: Ints,
    loops: int,
) -> None:
    """Run the game. Units take their turns in an order drawn afresh for each step."""
    turns, due, nearby = scratch[0], scratch[1], scratch[2:]
    shuffle(turns, rng)
    playing = 0
    for other in turns:
        unit = units[other]
        if unit.health > 0:
            regenerate(unit, stats[other])
        turns[playing] = other
        playing += (unit.health > 0) | (unit.missile_timer > 0)
    if arena.is_smacv2:
        send_idle_enemies(units, stats, arena)
    for _ in range(loops):
        # Most units carry on as they were, and listing the others takes no branch.
        count = 0
        for other in turns[:playing]:
            due[count] = other
            count += run_timers(units[other])
        for turn in range(count):
            me = as_index(due[turn])
            land_shots(units, stats, arena, me)
            if units[me].health > 0 and units[me].wait == 0:
                decide(units, stats, arena, routes, rng, nearby, me)
        for other in turns[:playing]:
            take_stride(units[other], stats[other], arena)
        if arena.has_banelings:
            explode_banelings(units, stats, arena)
