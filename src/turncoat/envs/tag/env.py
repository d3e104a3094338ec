"""Tag as a batched environment."""

from pathlib import Path
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints, Seeds
from turncoat.core.env import FRAME_FIELDS, EnvSpec, Scene, Step
from turncoat.envs import particles
from turncoat.envs.options import respelled, split_options
from turncoat.envs.particles import ParticleWorld
from turncoat.envs.simulator import Simulator
from turncoat.envs.steps import blank_step, kernel_actions
from turncoat.envs.tag import engine
from turncoat.envs.tag.engine import N_ENTITIES, N_MOVERS, N_PREDATORS, PREY
from turncoat.envs.tag.prey import NetworkPrey, Prey, ScriptedPrey, prey_file
from turncoat.util.errors import look_up
from turncoat.util.options import Options


class TagOptions(Options):
    continuous: bool = False


class Tag(Simulator):
    """The team earns 30 for each predator that touches the prey, on each of 25 steps."""

    world: ParticleWorld
    scene = Scene(
        bounds=(-1.5, -1.5, 1.5, 1.5), kinds=("predator", "prey", "obstacle"), catches=True
    )

    def __init__(self, prey: Prey, *, like_mpe2: bool = False, continuous: bool = False) -> None:
        self.prey = prey
        self.like_mpe2 = like_mpe2 or continuous  # continuous actions are those of mpe2
        extent = _obs_extent()
        self.spec = EnvSpec(
            name="tag?continuous=true" if continuous else "tag:mpe2" if like_mpe2 else "tag",
            version=f"1-{prey.version}",
            n_agents=N_PREDATORS,
            obs_size=engine.OBS_SIZE,
            state_size=N_PREDATORS * engine.OBS_SIZE,
            max_steps=particles.MAX_STEPS,
            has_wins=False,
            # The score is the 25-step return, so neither a team nor an attacker may count on more.
            bootstrap_on_timeout=False,
            obs_low=-extent,
            obs_high=extent,
            agent_names=("predator",) * N_PREDATORS,
            **particles.action_fields(N_PREDATORS, continuous=continuous, like_mpe2=self.like_mpe2),
        )

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        self.world = ParticleWorld.at_rest(seeds, engine.START_RANGE, N_MOVERS)
        step = blank_step(self.spec, len(seeds))
        engine.observe(self.world.position, self.world.velocity, step.obs, step.state)
        return step

    def step(self, actions: Annotated[Ints | Floats, "row agent [dim]"]) -> Step:
        position, velocity, steps, _ = self.world
        step = blank_step(self.spec, len(steps))
        engine.advance(
            position,
            velocity,
            steps,
            kernel_actions(actions, self.spec, len(steps)),
            self.prey.act(self.world, self.like_mpe2),
            self.like_mpe2,
            step.reward,
            step.truncated,
        )
        engine.observe(position, velocity, step.obs, step.state)
        return step

    def frame(self) -> Annotated[Floats, "row entity field"]:
        """With a last field, `target`: the prey for a predator that touches it, or else -1."""
        position = self.world.position
        frame = np.ones((len(position), N_ENTITIES, len(FRAME_FIELDS) + 1), np.float32)
        frame[..., :2] = position
        frame[..., 2] = engine.RADIUS
        frame[..., 4] = frame[..., 5] = (0, 0, 0, 1, 2, 2)
        gaps = np.square(position[:, :N_PREDATORS] - position[:, PREY, None]).sum(axis=-1)
        frame[..., 6] = -1
        frame[:, :N_PREDATORS, 6][gaps < engine.CATCH_DISTANCE**2] = PREY
        return frame


def _obs_extent() -> Annotated[Floats, "agent obs"]:
    """There are no walls, so only the top speeds and the clock bound a position."""
    speed, prey_speed = engine.TOP_SPEED[0], engine.TOP_SPEED[PREY]
    travel = np.array(engine.TOP_SPEED) * particles.TIME_STEP * particles.MAX_STEPS
    own, prey = (engine.START_RANGE[:N_MOVERS] + travel)[[0, PREY]]
    obstacle = own + engine.START_RANGE[N_MOVERS]
    pairs = [speed, own, obstacle, obstacle, 2 * own, 2 * own, own + prey, prey_speed]
    return np.tile(np.repeat(pairs, 2), (N_PREDATORS, 1)).astype(np.float32)


def make_tag(variant: str, opponent: str | Path | None = None) -> Tag:
    label, options = split_options(variant)
    name = f"tag:{label}" if label else "tag"
    like_mpe2 = look_up("variant of Tag", name, {"tag": False, "tag:mpe2": True})
    continuous = TagOptions(**respelled(options, {"continuous_actions": "continuous"})).continuous
    file = prey_file(opponent)
    prey = ScriptedPrey() if file is None else NetworkPrey(file)
    return Tag(prey, like_mpe2=like_mpe2, continuous=continuous)


def has_own_prey(spec: EnvSpec) -> bool:
    return spec.family == "tag" and spec.version.endswith(ScriptedPrey.version)
