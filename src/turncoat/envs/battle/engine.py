"""The compiled entry point, which starts or advances a batch of battles."""

from typing import Annotated

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.seeds import next_uniform
from turncoat.envs.battle.behaviour import act
from turncoat.envs.battle.healing import regenerate
from turncoat.envs.battle.observation import direction, is_legal, observe, target_of
from turncoat.envs.battle.records import (
    ALLIES,
    ENEMIES,
    FIRST_ATTACK,
    HEAL,
    LOOPS_PER_STEP,
    NOBODY,
    NORTH,
    Record,
    Records,
    as_index,
    can_hit,
    cold_kernel,
    entry_point,
    kernel,
)
from turncoat.envs.battle.scoring import WIN_REWARD, can_fight, enemy_worth
from turncoat.envs.battle.targeting import SCAN_INTERVAL
from turncoat.envs.battle.weapons import explode_banelings, land_shots

# Raise this with any change to how a battle plays out. Numba's cache watches this file alone, so
# the edit also makes it recompile the kernels of the other files.
VERSION = "1"

MOVE_DISTANCE = 2.0
LOOPS_BEFORE_START = 2  # the game runs these before SMAC's first observation
ORDER_DELAY = 1  # loops for which the previous orders still stand
ALL_LEGAL = -1


@entry_point
def advance(
    starting: bool,
    units: Annotated[Records, "row unit"],
    steps: Annotated[Ints, "row"],
    rng: Annotated[Seeds, "row"],
    stats: Annotated[Records, "unit"],
    arenas: Annotated[Records, "1"],
    routes: Annotated[Ints, "goal cell"],
    actions: Annotated[Ints, "row agent"],
    scratch: Annotated[Ints, "2 unit"],
    obs: Annotated[Floats, "row agent obs"],
    state: Annotated[Floats, "row state"],
    legal: Annotated[Bools, "row agent action"],
    alive: Annotated[Bools, "row agent"],
    reward: Annotated[Floats, "row"],
    terminated: Annotated[Bools, "row"],
    truncated: Annotated[Bools, "row"],
    won: Annotated[Bools, "row"],
) -> int:
    """Start or step every row, and fill the zeroed outputs.

    Returns ALL_LEGAL, or else the flat index of an illegal action, having changed nothing.
    """
    arena = arenas[0]
    if not starting:
        for row in range(len(units)):
            for agent in range(arena.n_allies):
                if not is_legal(units[row], stats, arena, agent, actions[row, agent]):
                    return row * arena.n_allies + agent
    for row in range(len(units)):
        battle, stream = units[row], rng[row : row + 1]
        worth = enemy_worth(battle, arena)
        if starting:
            _draw_start(battle, arena, stream)
        _play(battle, stats, arena, routes, stream, scratch, actions[row], starting)
        if not starting:
            steps[row] += 1
            standing = can_fight(battle, stats, arena, as_index(ALLIES))
            won[row] = standing and not can_fight(battle, stats, arena, as_index(ENEMIES))
            terminated[row] = won[row] or not standing
            truncated[row] = steps[row] >= arena.step_limit and not terminated[row]
            earned = abs(worth - enemy_worth(battle, arena)) + WIN_REWARD * won[row]
            reward[row] = earned * arena.reward_scale
        observe(battle, stats, arena, actions[row], obs[row], state[row], legal[row], alive[row])
    return ALL_LEGAL


@cold_kernel
def _draw_start(units: Records, arena: Record, rng: Seeds) -> None:
    """Draw the attack point and the enemies' ids: each takes the lowest or highest free one."""
    shift_x = (2 * next_uniform(rng, 0) - 1) * arena.attack_spread[0]
    shift_y = (2 * next_uniform(rng, 0) - 1) * arena.attack_spread[1]
    lowest, highest = arena.n_allies, len(units) - 1
    for enemy in range(arena.n_allies, len(units)):
        units[enemy].goal_x += shift_x
        units[enemy].goal_y += shift_y
        if next_uniform(rng, 0) < 0.5:
            units[lowest].listed = enemy
            lowest += 1
        else:
            units[highest].listed = enemy
            highest -= 1


@cold_kernel
def _give_orders(units: Records, stats: Records, arena: Record, actions: Ints) -> None:
    """Replace each agent's order. Repeating an attack does not interrupt it."""
    for agent in range(arena.n_allies):
        unit, action, target = units[agent], actions[agent], NOBODY
        if action >= FIRST_ATTACK:
            target = target_of(units, stats, arena, agent, action)
            if stats[agent].delivery != HEAL and not can_hit(stats, agent, target):
                continue  # the game refuses the order, so the last one stands
        if target != unit.target:
            unit.windup = 0
        unit.target, unit.backswing, unit.coasting = target, 0, 0
        unit.has_goal = NORTH <= action < FIRST_ATTACK
        dx, dy = direction(action)
        unit.goal_x, unit.goal_y = unit.x + MOVE_DISTANCE * dx, unit.y + MOVE_DISTANCE * dy


@kernel
def _play(
    units: Records,
    stats: Records,
    arena: Record,
    routes: Ints,
    rng: Seeds,
    scratch: Ints,
    actions: Ints,
    starting: bool,
) -> None:
    """Run the game. Units take their turns in an order drawn afresh for each step."""
    turns, nearby = scratch[0], scratch[1]
    for me in range(len(units)):
        swap = int(next_uniform(rng, 0) * (me + 1))
        turns[me] = turns[swap]
        turns[swap] = me
        if units[me].health > 0:
            regenerate(units[me], stats[me])
    for loop in range(LOOPS_BEFORE_START if starting else LOOPS_PER_STEP):
        if loop == ORDER_DELAY and not starting:
            _give_orders(units, stats, arena, actions)
        for turn in range(len(units)):
            me = turns[turn]
            land_shots(units, stats, arena, me)
            if units[me].health > 0:
                act(
                    units, stats, arena, routes, rng, nearby, me, (loop + turn) % SCAN_INTERVAL == 0
                )
        if arena.has_banelings:
            explode_banelings(units, stats, arena)
