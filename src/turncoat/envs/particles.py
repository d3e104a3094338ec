"""The particle engine of Tag and Spread: discs that are pushed, slowed, and repel on contact.

Entities are ordered movers, other solids, then those that nothing touches. Their constants come as
tuples, so that each game gets loops of a fixed length.
"""

import math
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from turncoat.core.arrays import Floats, Ints, Seeds
from turncoat.core.seeds import next_uniform
from turncoat.core.spaces import Box

TIME_STEP, DAMPING = 0.1, 0.25
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 1e-3
CONTACT_REACH = 30 * CONTACT_MARGIN  # beyond this gap, the soft contact force is under 1e-14
N_ACTIONS, MAX_STEPS = 5, 25


class ParticleWorld(NamedTuple):
    position: Annotated[Floats, "row entity xy"]
    velocity: Annotated[Floats, "row mover xy"]
    steps: Annotated[Ints, "row"]
    rng: Annotated[Seeds, "row"]

    @classmethod
    def at_rest(
        cls, seeds: Annotated[Seeds, "row"], start_range: Annotated[Floats, "entity"], movers: int
    ) -> "ParticleWorld":
        rows = len(seeds)
        position, rng = np.empty((rows, len(start_range), 2)), seeds.copy()
        _scatter(position, rng, start_range)
        return cls(position, np.zeros((rows, movers, 2)), np.zeros(rows, np.int64), rng)


def action_fields(agents: int, *, continuous: bool, like_mpe2: bool) -> dict[str, Any]:
    """What an `EnvSpec` says of the actions."""
    moves = ("west", "east", "south", "north") if like_mpe2 else ("east", "west", "north", "south")
    names, shape = ("coast", *moves), (agents, N_ACTIONS)
    if continuous:
        return {"box": Box(np.zeros(shape, np.float32), np.ones(shape, np.float32), names=names)}
    return {"n_actions": N_ACTIONS, "action_names": names}


@numba.njit(cache=True)
def _scatter(
    position: Annotated[Floats, "row entity xy"],
    rng: Annotated[Seeds, "row"],
    start_range: Annotated[Floats, "entity"],
) -> None:
    for row in range(len(position)):
        for entity in range(len(start_range)):
            for axis in range(2):
                draw = 2 * next_uniform(rng, row) - 1
                position[row, entity, axis] = draw * start_range[entity]


@numba.njit(cache=True)
def direction(action: int) -> tuple[int, int]:
    """In the original order of actions. mpe2 reverses each pair."""
    return int(action == 1) - int(action == 2), int(action == 3) - int(action == 4)


@numba.njit(cache=True)
def thrust(
    actions: Annotated[Ints | Floats, "row agent [dim]"], row: int, agent: int
) -> tuple[float, float]:
    """A continuous action says how much of each discrete one to take."""
    if actions.ndim == 2:
        return direction(actions[row, agent])
    return (
        actions[row, agent, 1] - actions[row, agent, 2],
        actions[row, agent, 3] - actions[row, agent, 4],
    )


@numba.njit(inline="always")
def move(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row mover xy"],
    row: int,
    force: Annotated[Floats, "solid xy"],
    radius: Annotated[tuple[float, ...], "solid"],
    top_speed: Annotated[tuple[float, ...], "mover"],
    like_mpe2: bool,
) -> None:
    """One step of one row, under the movers' own `force`. mpe2 moves with the previous velocity."""
    for mover in range(len(top_speed)):
        for other in range(mover + 1, len(radius)):
            dx = position[row, mover, 0] - position[row, other, 0]
            dy = position[row, mover, 1] - position[row, other, 1]
            touching = radius[mover] + radius[other]
            if dx * dx + dy * dy < (touching + CONTACT_REACH) ** 2:
                push = _contact_push(math.sqrt(dx * dx + dy * dy), touching)
                force[mover, 0] += push * dx
                force[mover, 1] += push * dy
                force[other, 0] -= push * dx
                force[other, 1] -= push * dy

    for mover in range(len(top_speed)):
        old_x, old_y = velocity[row, mover, 0], velocity[row, mover, 1]
        new_x = old_x * (1 - DAMPING) + force[mover, 0] * TIME_STEP
        new_y = old_y * (1 - DAMPING) + force[mover, 1] * TIME_STEP
        if top_speed[mover] < math.inf:
            brake = min(1.0, top_speed[mover] / math.sqrt(new_x * new_x + new_y * new_y))
            new_x, new_y = new_x * brake, new_y * brake
        velocity[row, mover, 0], velocity[row, mover, 1] = new_x, new_y
        position[row, mover, 0] += (old_x if like_mpe2 else new_x) * TIME_STEP
        position[row, mover, 1] += (old_y if like_mpe2 else new_y) * TIME_STEP


@numba.njit(cache=True, error_model="numpy")
def _contact_push(distance: float, touching: float) -> float:
    """The force between two discs, per unit of their offset: a softplus of the overlap."""
    overlap = touching - distance
    if overlap < CONTACT_REACH:
        overlap = CONTACT_MARGIN * math.log(1 + math.exp(overlap / CONTACT_MARGIN))
    return CONTACT_FORCE * overlap / max(distance, 1e-300)


@numba.njit(inline="always")
def squared_distance(
    position: Annotated[Floats, "row entity xy"], row: int, first: int, second: int
) -> float:
    dx = position[row, first, 0] - position[row, second, 0]
    dy = position[row, first, 1] - position[row, second, 1]
    return dx * dx + dy * dy


@numba.njit(cache=True)
def join_observations(
    obs: Annotated[Floats, "row agent obs"], state: Annotated[Floats, "row state"]
) -> None:
    flat_obs, flat_state = obs.reshape(-1), state.reshape(-1)
    for index in range(len(flat_obs)):
        flat_state[index] = flat_obs[index]
