"""SMAC's reward, and its test for the end of a battle."""

from turncoat.envs.battle.records import HEAL, Record, Records, kernel, side_range

KILL_REWARD = 10.0
WIN_REWARD = 200.0
FULL_RETURN = 20.0


@kernel
def enemy_worth(units: Records, arena: Record) -> float:
    """The raw reward still to be had from enemies. A step pays for the change in this."""
    worth = 0.0
    for enemy in range(arena.n_allies, len(units)):
        if units[enemy].health > 0:
            worth += KILL_REWARD + units[enemy].health + units[enemy].shield
    return worth


@kernel
def can_fight(units: Records, stats: Records, arena: Record, side: int) -> bool:
    """Whether a side has anyone left besides medivacs."""
    first, end = side_range(units, arena, side)
    fighters = 0
    for index in range(first, end):
        fighters += units[index].health > 0 and stats[index].delivery != HEAL
    return fighters > 0
