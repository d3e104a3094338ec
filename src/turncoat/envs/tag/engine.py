"""Tag's rules. Entities are the three predators, the prey, then two obstacles."""

from typing import Annotated

import numba
import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.envs.particles import (
    MAX_STEPS,
    direction,
    join_observations,
    move,
    squared_distance,
    thrust,
)

N_PREDATORS, PREY, N_MOVERS, N_ENTITIES = 3, 3, 4, 6
OBS_SIZE = 16
RADIUS = (0.075, 0.075, 0.075, 0.05, 0.2, 0.2)
ACCELERATION = (3.0, 3.0, 3.0, 4.0)
TOP_SPEED = (1.0, 1.0, 1.0, 1.3)
START_RANGE = np.array([1.0, 1.0, 1.0, 1.0, 0.9, 0.9])
CATCH_DISTANCE = RADIUS[0] + RADIUS[PREY]
CONTACT_REWARD = 30.0  # each of three predators gets 10 for any predator's contact


@numba.njit(cache=True, error_model="numpy")
def advance(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row mover xy"],
    steps: Annotated[Ints, "row"],
    actions: Annotated[Ints | Floats, "row predator [dim]"],
    prey_actions: Annotated[Ints, "row"],
    like_mpe2: bool,
    reward: Annotated[Floats, "row"],
    truncated: Annotated[Bools, "row"],
) -> None:
    force = np.zeros((N_ENTITIES, 2))
    forward = -1.0 if like_mpe2 else 1.0
    for row in range(len(position)):
        for mover in range(N_MOVERS):
            x, y = direction(prey_actions[row]) if mover == PREY else thrust(actions, row, mover)
            push = forward * ACCELERATION[mover]
            force[mover, 0], force[mover, 1] = push * x, push * y
        move(position, velocity, row, force, RADIUS, TOP_SPEED, like_mpe2)
        contacts = 0
        for predator in range(N_PREDATORS):
            contacts += squared_distance(position, row, predator, PREY) < CATCH_DISTANCE**2
        reward[row] = CONTACT_REWARD * contacts
        steps[row] += 1
        truncated[row] = steps[row] >= MAX_STEPS


@numba.njit(cache=True)
def observe(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row mover xy"],
    obs: Annotated[Floats, "row predator obs"],
    state: Annotated[Floats, "row state"],
) -> None:
    """Own velocity and place; offsets to obstacles, teammates and prey; the prey's velocity."""
    for row in range(len(position)):
        for me in range(N_PREDATORS):
            first_mate, second_mate = int(me == 0), 1 + int(me != 2)
            for axis in range(2):
                here = position[row, me, axis]
                features = (
                    velocity[row, me, axis],
                    here,
                    position[row, N_MOVERS, axis] - here,
                    position[row, N_MOVERS + 1, axis] - here,
                    position[row, first_mate, axis] - here,
                    position[row, second_mate, axis] - here,
                    position[row, PREY, axis] - here,
                    velocity[row, PREY, axis],
                )
                for pair in range(OBS_SIZE // 2):
                    obs[row, me, 2 * pair + axis] = features[pair]
    join_observations(obs, state)
