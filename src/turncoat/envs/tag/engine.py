"""The particle engine. Entities are the three predators, the prey, then two obstacles."""

import math
from typing import Annotated, NamedTuple

import numba
import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.seeds import next_uniform

N_PREDATORS, PREY, N_MOVERS, N_ENTITIES = 3, 3, 4, 6
OBS_SIZE, N_ACTIONS, MAX_STEPS = 16, 5, 25
RADIUS = np.array([0.075, 0.075, 0.075, 0.05, 0.2, 0.2])
ACCELERATION = np.array([3.0, 3.0, 3.0, 4.0])
TOP_SPEED = np.array([1.0, 1.0, 1.0, 1.3])
START_RANGE = np.array([1.0, 1.0, 1.0, 1.0, 0.9, 0.9])
TIME_STEP, DAMPING = 0.1, 0.25
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 1e-3
CONTACT_REACH = 30 * CONTACT_MARGIN  # beyond this gap, the soft contact force is under 1e-14
CONTACT_REWARD = 30.0  # each of three predators gets 10 for any predator's contact


class TagWorld(NamedTuple):
    position: Annotated[Floats, "row entity xy"]
    velocity: Annotated[Floats, "row mover xy"]
    steps: Annotated[Ints, "row"]
    rng: Annotated[Seeds, "row"]


@numba.njit(cache=True)
def scatter(position: Annotated[Floats, "row entity xy"], rng: Annotated[Seeds, "row"]) -> None:
    for row in range(len(position)):
        for entity in range(N_ENTITIES):
            for axis in range(2):
                draw = 2 * next_uniform(rng, row) - 1
                position[row, entity, axis] = draw * START_RANGE[entity]


@numba.njit(cache=True, error_model="numpy")
def advance(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row mover xy"],
    steps: Annotated[Ints, "row"],
    actions: Annotated[Ints, "row predator"],
    prey_actions: Annotated[Ints, "row"],
    like_mpe2: bool,
    reward: Annotated[Floats, "row"],
    truncated: Annotated[Bools, "row"],
) -> None:
    """One step. mpe2 reverses each pair of actions, and moves with the previous velocity."""
    force = np.zeros((N_ENTITIES, 2))
    forward = -1.0 if like_mpe2 else 1.0
    for row in range(len(position)):
        for mover in range(N_MOVERS):
            action = prey_actions[row] if mover == PREY else actions[row, mover]
            push = forward * ACCELERATION[mover]
            force[mover, 0] = push * (int(action == 1) - int(action == 2))
            force[mover, 1] = push * (int(action == 3) - int(action == 4))

        for mover in range(N_MOVERS):
            for other in range(mover + 1, N_ENTITIES):
                dx = position[row, mover, 0] - position[row, other, 0]
                dy = position[row, mover, 1] - position[row, other, 1]
                touching = RADIUS[mover] + RADIUS[other]
                if dx * dx + dy * dy < (touching + CONTACT_REACH) ** 2:
                    push = _contact_push(math.sqrt(dx * dx + dy * dy), touching)
                    force[mover, 0] += push * dx
                    force[mover, 1] += push * dy
                    force[other, 0] -= push * dx
                    force[other, 1] -= push * dy

        for mover in range(N_MOVERS):
            old_x, old_y = velocity[row, mover, 0], velocity[row, mover, 1]
            new_x = old_x * (1 - DAMPING) + force[mover, 0] * TIME_STEP
            new_y = old_y * (1 - DAMPING) + force[mover, 1] * TIME_STEP
            brake = min(1.0, TOP_SPEED[mover] / math.sqrt(new_x * new_x + new_y * new_y))
            new_x, new_y = new_x * brake, new_y * brake
            velocity[row, mover, 0], velocity[row, mover, 1] = new_x, new_y
            position[row, mover, 0] += (old_x if like_mpe2 else new_x) * TIME_STEP
            position[row, mover, 1] += (old_y if like_mpe2 else new_y) * TIME_STEP

        contacts = 0
        for predator in range(N_PREDATORS):
            dx = position[row, predator, 0] - position[row, PREY, 0]
            dy = position[row, predator, 1] - position[row, PREY, 1]
            contacts += dx * dx + dy * dy < (RADIUS[predator] + RADIUS[PREY]) ** 2
        reward[row] = CONTACT_REWARD * contacts
        steps[row] += 1
        truncated[row] = steps[row] >= MAX_STEPS


@numba.njit(cache=True, error_model="numpy")
def _contact_push(distance: float, touching: float) -> float:
    """The force between two discs, per unit of their offset: a softplus of the overlap."""
    overlap = touching - distance
    if overlap < CONTACT_REACH:
        overlap = CONTACT_MARGIN * math.log(1 + math.exp(overlap / CONTACT_MARGIN))
    return CONTACT_FORCE * overlap / max(distance, 1e-300)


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
    flat_obs, flat_state = obs.reshape(-1), state.reshape(-1)
    for index in range(len(flat_obs)):
        flat_state[index] = flat_obs[index]
