"""The rules of `lbforaging` 2.0.0. A player or a food is (y, x, level), with y growing south."""

from typing import Annotated, NamedTuple

import numba
import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.seeds import next_uniform

Y, X, LEVEL = 0, 1, 2
ACTION_NAMES = ("wait", "north", "south", "west", "east", "load")
NORTH, SOUTH, WEST, EAST, LOAD = 1, 2, 3, 4, 5
TOP_PLAYER_LEVEL = 2
LOADERS = 3  # no food outweighs the three weakest players together
SPAWN_ATTEMPTS = 1000  # so a crowded field gets fewer foods


class ForagingWorld(NamedTuple):
    players: Annotated[Ints, "row player yxl"]
    foods: Annotated[Ints, "row food yxl"]  # in reading order; level 0 is eaten or never spawned
    food_spawned: Annotated[Ints, "row"]  # the levels' sum at the start, which scales rewards to 1
    steps: Annotated[Ints, "row"]
    rng: Annotated[Seeds, "row"]


@numba.njit(cache=True)
def _draw(rng: Annotated[Seeds, "row"], row: int, count: int) -> int:
    return int(next_uniform(rng, row) * count)


@numba.njit(cache=True, inline="always")
def _is_taken(things: Annotated[Ints, "row thing yxl"], row: int, y: int, x: int) -> bool:
    taken = False
    for index in range(things.shape[1]):
        same_cell = (things[row, index, Y] == y) & (things[row, index, X] == x)
        taken |= same_cell & (things[row, index, LEVEL] > 0)
    return taken


@numba.njit(cache=True)
def spawn_players(
    players: Annotated[Ints, "row player yxl"],
    rng: Annotated[Seeds, "row"],
    height: int,
    width: int,
) -> None:
    for row in range(len(players)):
        placed = 0
        while placed < players.shape[1]:
            y, x = _draw(rng, row, height), _draw(rng, row, width)
            if not _is_taken(players, row, y, x):
                players[row, placed, Y], players[row, placed, X] = y, x
                players[row, placed, LEVEL] = 1 + _draw(rng, row, TOP_PLAYER_LEVEL)
                placed += 1


@numba.njit(cache=True)
def spawn_foods(
    foods: Annotated[Ints, "row food yxl"],
    players: Annotated[Ints, "row player yxl"],
    heaviest: Annotated[Ints, "row"],
    rng: Annotated[Seeds, "row"],
    height: int,
    width: int,
    cooperative: bool,
) -> None:
    """Foods keep off the border and three steps apart, so no player is ever beside two."""
    for row in range(len(foods)):
        placed = 0
        for _ in range(SPAWN_ATTEMPTS):
            y, x = 1 + _draw(rng, row, height - 2), 1 + _draw(rng, row, width - 2)
            crowded = _is_taken(players, row, y, x)
            slot = 0
            for other in range(placed):
                other_y, other_x = foods[row, other, Y], foods[row, other, X]
                crowded |= abs(other_y - y) + abs(other_x - x) <= 2
                slot += other_y * width + other_x < y * width + x
            if crowded:
                continue
            for later in range(placed, slot, -1):
                for field in range(3):
                    foods[row, later, field] = foods[row, later - 1, field]
            level = heaviest[row] if cooperative else 1 + _draw(rng, row, heaviest[row])
            foods[row, slot, Y], foods[row, slot, X], foods[row, slot, LEVEL] = y, x, level
            placed += 1
            if placed == foods.shape[1]:
                break


@numba.njit(cache=True)
def move(
    players: Annotated[Ints, "row player yxl"],
    foods: Annotated[Ints, "row food yxl"],
    actions: Annotated[Ints, "row player"],
    height: int,
    width: int,
) -> None:
    """A blocked move is a wait, and players who want the same cell all stay where they are."""
    n_players = players.shape[1]
    wanted = np.empty((n_players, 2), np.int64)
    for row in range(len(players)):
        for player in range(n_players):
            action, y, x = actions[row, player], players[row, player, Y], players[row, player, X]
            new_y = min(max(y + int(action == SOUTH) - int(action == NORTH), 0), height - 1)
            new_x = min(max(x + int(action == EAST) - int(action == WEST), 0), width - 1)
            blocked = _is_taken(foods, row, new_y, new_x)
            wanted[player, Y], wanted[player, X] = y if blocked else new_y, x if blocked else new_x
        for player in range(n_players):
            y, x = wanted[player, Y], wanted[player, X]
            claims = 0
            for other in range(n_players):
                claims += (wanted[other, Y] == y) & (wanted[other, X] == x)
            if claims == 1:
                players[row, player, Y], players[row, player, X] = y, x


@numba.njit(cache=True, error_model="numpy")
def load(
    players: Annotated[Ints, "row player yxl"],
    foods: Annotated[Ints, "row food yxl"],
    food_spawned: Annotated[Ints, "row"],
    steps: Annotated[Ints, "row"],
    actions: Annotated[Ints, "row player"],
    time_limit: int,
    reward: Annotated[Floats, "row"],
    terminated: Annotated[Bools, "row"],
    truncated: Annotated[Bools, "row"],
) -> None:
    """Eat each food whose loading neighbours' levels add up to its own, and end the step."""
    for row in range(len(players)):
        eaten, left = 0, 0
        for food in range(foods.shape[1]):
            y, x, level = foods[row, food, Y], foods[row, food, X], foods[row, food, LEVEL]
            strength = 0
            for player in range(players.shape[1]):
                distance = abs(players[row, player, Y] - y) + abs(players[row, player, X] - x)
                helps = (distance == 1) & (actions[row, player] == LOAD)
                strength += helps * players[row, player, LEVEL]
            if strength >= level:
                eaten += level
                foods[row, food, LEVEL] = 0
            else:
                left += 1
        reward[row] = eaten / max(food_spawned[row], 1)
        steps[row] += 1
        terminated[row] = left == 0
        truncated[row] = left > 0 and steps[row] >= time_limit


@numba.njit(cache=True, inline="always")
def _in_window(coordinate: int, own: int, sight: int) -> bool:
    """The window in which players are seen slides, rather than shrinks, at the north and west."""
    start = max(own - sight, 0)
    return (coordinate >= start) & (coordinate <= start + 2 * sight)


@numba.njit(cache=True)
def find_visible(
    players: Annotated[Ints, "row player yxl"], sight: int
) -> Annotated[Bools, "row observer subject"]:
    n_players = players.shape[1]
    visible = np.ones((len(players), n_players, n_players), np.bool_)
    for row in range(len(players)):
        for me in range(n_players):
            for other in range(n_players):
                for axis in range(2):
                    own, theirs = players[row, me, axis], players[row, other, axis]
                    visible[row, me, other] &= _in_window(theirs, own, sight)
    return visible


@numba.njit(cache=True)
def observe(
    players: Annotated[Ints, "row player yxl"],
    foods: Annotated[Ints, "row food yxl"],
    sight: int,
    obs: Annotated[Floats, "row player obs"],
    state: Annotated[Floats, "row state"],
) -> None:
    """Foods in sight, then self and the players in sight, from the window's north-west corner.

    Each list is packed to the front and padded with (-1, -1, 0).
    """
    n_players, n_foods = players.shape[1], foods.shape[1]
    slots, flat_state = obs.reshape(-1, 3), state.reshape(-1)
    for slot in range(len(slots)):
        slots[slot, Y], slots[slot, X], slots[slot, LEVEL] = -1, -1, 0
    for row in range(len(players)):
        for me in range(n_players):
            own_y, own_x = players[row, me, Y], players[row, me, X]
            top, left = max(own_y - sight, 0), max(own_x - sight, 0)
            first_slot = (row * n_players + me) * (n_foods + n_players)
            slot = first_slot
            for food in range(n_foods):
                y, x, level = foods[row, food, Y], foods[row, food, X], foods[row, food, LEVEL]
                seen = (abs(y - own_y) <= sight) & (abs(x - own_x) <= sight) & (level > 0)
                slot = _append(slots, slot, seen, y - top, x - left, level)
            own_level = players[row, me, LEVEL]
            slot = _append(slots, first_slot + n_foods, True, own_y - top, own_x - left, own_level)
            for mate in range(n_players - 1):
                other = mate + (mate >= me)
                y, x = players[row, other, Y], players[row, other, X]
                seen = _in_window(y, own_y, sight) & _in_window(x, own_x, sight)
                slot = _append(slots, slot, seen, y - top, x - left, players[row, other, LEVEL])
    flat_obs = obs.reshape(-1)
    for index in range(len(flat_obs)):
        flat_state[index] = flat_obs[index]


@numba.njit(cache=True, inline="always")
def _append(
    slots: Annotated[Floats, "slot yxl"], slot: int, seen: bool, y: int, x: int, level: int
) -> int:
    # Arithmetic in place of a branch, which the processor would often mispredict.
    slots[slot, Y] = seen * (y + 1) - 1
    slots[slot, X] = seen * (x + 1) - 1
    slots[slot, LEVEL] = seen * level
    return slot + seen
