"""Tag as a batched environment."""

from pathlib import Path
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Floats, Ints, Seeds
from turncoat.core.env import FRAME_FIELDS, EnvSpec, Scene, Step
from turncoat.envs.simulator import Simulator
from turncoat.envs.steps import blank_step, kernel_actions
from turncoat.envs.tag import engine
from turncoat.envs.tag.engine import N_ENTITIES, N_MOVERS, N_PREDATORS, PREY, TagWorld
from turncoat.envs.tag.prey import NetworkPrey, Prey, ScriptedPrey, prey_file
from turncoat.util.errors import look_up


class Tag(Simulator):
    """The team earns 30 for each predator that touches the prey, on each of 25 steps."""

    world: TagWorld
    scene = Scene(bounds=(-1.5, -1.5, 1.5, 1.5), kinds=("predator", "prey", "obstacle"))

    def __init__(self, prey: Prey, *, like_mpe2: bool = False) -> None:
        self.prey = prey
        self.like_mpe2 = like_mpe2
        moves = (
            ("west", "east", "south", "north") if like_mpe2 else ("east", "west", "north", "south")
        )
        extent = _obs_extent()
        self.spec = EnvSpec(
            name="tag:mpe2" if like_mpe2 else "tag",
            version=f"1-{prey.version}",
            n_agents=N_PREDATORS,
            n_actions=engine.N_ACTIONS,
            obs_size=engine.OBS_SIZE,
            state_size=N_PREDATORS * engine.OBS_SIZE,
            max_steps=engine.MAX_STEPS,
            has_wins=False,
            # The score is the 25-step return, so neither a team nor an attacker may count on more.
            bootstrap_on_timeout=False,
            obs_low=-extent,
            obs_high=extent,
            action_names=("coast", *moves),
            agent_names=("predator",) * N_PREDATORS,
        )

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        rows = len(seeds)
        self.world = TagWorld(
            position=np.empty((rows, N_ENTITIES, 2)),
            velocity=np.zeros((rows, N_MOVERS, 2)),
            steps=np.zeros(rows, np.int64),
            rng=seeds.copy(),
        )
        engine.scatter(self.world.position, self.world.rng)
        step = blank_step(self.spec, rows)
        engine.observe(self.world.position, self.world.velocity, step.obs, step.state)
        return step

    def step(self, actions: Annotated[Ints, "row agent"]) -> Step:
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
        frame = np.ones((len(self.world.steps), N_ENTITIES, len(FRAME_FIELDS)), np.float32)
        frame[..., :2] = self.world.position
        frame[..., 2] = engine.RADIUS
        frame[..., 4] = frame[..., 5] = (0, 0, 0, 1, 2, 2)
        return frame


def _obs_extent() -> Annotated[Floats, "agent obs"]:
    """There are no walls, so only the top speeds and the clock bound a position."""
    speed, prey_speed = engine.TOP_SPEED[[0, PREY]]
    travel = engine.TOP_SPEED * engine.TIME_STEP * engine.MAX_STEPS
    own, prey = (engine.START_RANGE[:N_MOVERS] + travel)[[0, PREY]]
    obstacle = own + engine.START_RANGE[N_MOVERS]
    pairs = [speed, own, obstacle, obstacle, 2 * own, 2 * own, own + prey, prey_speed]
    return np.tile(np.repeat(pairs, 2), (N_PREDATORS, 1)).astype(np.float32)


def make_tag(variant: str, opponent: str | Path | None = None) -> Tag:
    name = f"tag:{variant}" if variant else "tag"
    like_mpe2 = look_up("variant of Tag", name, {"tag": False, "tag:mpe2": True})
    file = prey_file(opponent)
    return Tag(ScriptedPrey() if file is None else NetworkPrey(file), like_mpe2=like_mpe2)


def has_own_prey(spec: EnvSpec) -> bool:
    return spec.family == "tag" and spec.version.endswith(ScriptedPrey.version)
