"""Spread: the agents cover as many landmarks, and keep from bumping into each other."""

import math
from typing import Annotated

import numba
import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import FRAME_FIELDS, EnvSpec, Scene, Step
from turncoat.envs.options import MAX_TIME_LIMIT, respelled, split_options, with_options
from turncoat.envs.particles import (
    MAX_STEPS,
    ParticleWorld,
    action_fields,
    join_observations,
    move,
    squared_distance,
    thrust,
)
from turncoat.envs.simulator import Simulator
from turncoat.envs.steps import blank_step, kernel_actions
from turncoat.util.errors import look_up
from turncoat.util.options import Options, option

MAX_AGENTS = 32
AGENT_RADIUS, LANDMARK_RADIUS, ACCELERATION = 0.15, 0.05, 5.0
MPE2_SPELLINGS = {
    "continuous_actions": "continuous",
    "N": "n_agents",
    "max_cycles": "time_limit",
    "local_ratio": "local_ratio",
}


class SpreadOptions(Options):
    continuous: bool = False
    n_agents: int = option(3, "mpe2's N", (1, MAX_AGENTS))
    time_limit: int = option(MAX_STEPS, "mpe2's max_cycles", (1, MAX_TIME_LIMIT))
    local_ratio: float = option(0.5, "The weight of collisions against distances", (0, 1))


class Spread(Simulator):
    """Entities are the agents, then the landmarks."""

    world: ParticleWorld
    scene = Scene(bounds=(-1.5, -1.5, 1.5, 1.5), kinds=("agent", "landmark"))

    def __init__(self, options: SpreadOptions, *, like_mpe2: bool = True) -> None:
        self.options, self.like_mpe2 = options, like_mpe2
        agents = options.n_agents
        self._radius = (AGENT_RADIUS,) * agents
        self._top_speed = (math.inf,) * agents
        self._start_range = np.ones(2 * agents)
        # Speeds have no limit, so neither has anything else. The silent messages stay zero.
        extent = np.zeros((agents, 6 * agents), np.float32)
        extent[:, : 4 * agents + 2] = np.inf
        changed = options.model_dump(exclude_defaults=True)
        self.spec = EnvSpec(
            name=with_options("spread" if like_mpe2 else "spread:original", changed),
            version="1",
            n_agents=agents,
            obs_size=6 * agents,
            state_size=6 * agents * agents,
            max_steps=options.time_limit,
            has_wins=False,
            bootstrap_on_timeout=False,
            obs_low=0 - extent,
            obs_high=extent,
            agent_names=tuple(f"agent_{agent}" for agent in range(agents)),
            **action_fields(agents, continuous=options.continuous, like_mpe2=like_mpe2),
        )

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        self.world = ParticleWorld.at_rest(seeds, self._start_range, self.spec.n_agents)
        step = blank_step(self.spec, len(seeds))
        _observe(self.world.position, self.world.velocity, self._radius, step.obs, step.state)
        return step

    def step(self, actions: Annotated[Ints | Floats, "row agent [dim]"]) -> Step:
        position, velocity, steps, _ = self.world
        step = blank_step(self.spec, len(steps))
        _advance(
            position,
            velocity,
            steps,
            kernel_actions(actions, self.spec, len(steps)),
            self._radius,
            self._top_speed,
            self.like_mpe2,
            self.options.local_ratio,
            self.options.time_limit,
            step.reward,
            step.truncated,
        )
        _observe(position, velocity, self._radius, step.obs, step.state)
        return step

    def frame(self) -> Annotated[Floats, "row entity field"]:
        position = self.world.position
        is_landmark = np.arange(position.shape[1]) >= self.spec.n_agents
        frame = np.ones((*position.shape[:2], len(FRAME_FIELDS)), np.float32)
        frame[..., :2] = position
        frame[..., 2] = np.where(is_landmark, LANDMARK_RADIUS, AGENT_RADIUS)
        frame[..., 4], frame[..., 5] = 2 * is_landmark, is_landmark
        return frame


def make_spread(variant: str) -> Spread:
    label, options = split_options(variant)
    name = f"spread:{label}" if label else "spread"
    engines = {"spread": True, "spread:mpe2": True, "spread:original": False}
    like_mpe2 = look_up("variant of Spread", name, engines)
    return Spread(SpreadOptions(**respelled(options, MPE2_SPELLINGS)), like_mpe2=like_mpe2)


@numba.njit(cache=True, error_model="numpy")
def _advance(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row agent xy"],
    steps: Annotated[Ints, "row"],
    actions: Annotated[Ints | Floats, "row agent [dim]"],
    radius: Annotated[tuple[float, ...], "agent"],
    top_speed: Annotated[tuple[float, ...], "agent"],
    like_mpe2: bool,
    local_ratio: float,
    time_limit: int,
    reward: Annotated[Floats, "row"],
    truncated: Annotated[Bools, "row"],
) -> None:
    """Every agent pays for each landmark's gap to the nearest agent, and for its own collisions."""
    agents = len(radius)
    force = np.empty((agents, 2))
    push = -ACCELERATION if like_mpe2 else ACCELERATION
    for row in range(len(position)):
        for agent in range(agents):
            x, y = thrust(actions, row, agent)
            force[agent, 0], force[agent, 1] = push * x, push * y
        move(position, velocity, row, force, radius, top_speed, like_mpe2)
        gaps, collisions = 0.0, 0
        for landmark in range(agents, 2 * agents):
            nearest = math.inf
            for agent in range(agents):
                nearest = min(nearest, squared_distance(position, row, agent, landmark))
            gaps += math.sqrt(nearest)
        for agent in range(agents):
            for other in range(agent):
                touches = squared_distance(position, row, agent, other) < (2 * AGENT_RADIUS) ** 2
                collisions += 2 * touches
        reward[row] = -(1 - local_ratio) * agents * gaps - local_ratio * collisions
        steps[row] += 1
        truncated[row] = steps[row] >= time_limit


@numba.njit(cache=True)
def _observe(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row agent xy"],
    radius: Annotated[tuple[float, ...], "agent"],
    obs: Annotated[Floats, "row agent obs"],
    state: Annotated[Floats, "row state"],
) -> None:
    """Own velocity and place; offsets to landmarks and teammates; the teammates' empty messages."""
    agents = len(radius)
    for row in range(len(position)):
        for me in range(agents):
            for axis in range(2):
                here = position[row, me, axis]
                obs[row, me, axis] = velocity[row, me, axis]
                obs[row, me, 2 + axis] = here
                for landmark in range(agents):
                    there = position[row, agents + landmark, axis]
                    obs[row, me, 4 + 2 * landmark + axis] = there - here
                for mate in range(agents - 1):
                    there = position[row, mate + (mate >= me), axis]
                    obs[row, me, 4 + 2 * (agents + mate) + axis] = there - here
                    obs[row, me, 2 + 2 * (2 * agents + mate) + axis] = 0
    join_observations(obs, state)
