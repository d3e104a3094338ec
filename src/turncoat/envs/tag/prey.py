"""Who plays the prey: our own script, or the network in EPyMARL's prey file."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Protocol

import numba
import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.envs.particles import N_ACTIONS, ParticleWorld
from turncoat.envs.tag.engine import N_ENTITIES, N_MOVERS, N_PREDATORS, PREY
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError

PREY_OBS_SIZE = 14
BATCH_NORM_EPSILON = 1e-5

# Tuned against scripted hunters, for few contacts without leaving the arena.
OWN_LEAD, PREDATOR_LEAD = 0.1, 0.25  # seconds of motion to look ahead
SOFTENING = 0.1  # keeps a repulsion finite at distance zero
OBSTACLE_WEIGHT, WALL_WEIGHT, WALL_START = 0.1, 300.0, 0.7


def prey_file(opponent: str | Path | None) -> str | Path | None:
    """The file that `opponent` names. `own`, like no opponent, is our scripted prey."""
    return None if str(opponent).strip().casefold() == "own" else opponent


class Prey(Protocol):
    version: str

    def act(self, world: ParticleWorld, like_mpe2: bool) -> Annotated[Ints, "row"]:
        """The prey's action, numbered as the engine numbers them."""


class ScriptedPrey:
    """Runs from where the predators are about to be, around obstacles, and inside the arena."""

    version = "scripted1"

    def act(self, world: ParticleWorld, like_mpe2: bool) -> Annotated[Ints, "row"]:
        actions = np.empty(len(world.steps), np.int64)
        _flee(world.position, world.velocity, like_mpe2, actions)
        return actions


@numba.njit(cache=True, error_model="numpy")
def _flee(
    position: Annotated[Floats, "row entity xy"],
    velocity: Annotated[Floats, "row mover xy"],
    like_mpe2: bool,
    actions: Annotated[Ints, "row"],
) -> None:
    for row in range(len(position)):
        x = position[row, PREY, 0] + OWN_LEAD * velocity[row, PREY, 0]
        y = position[row, PREY, 1] + OWN_LEAD * velocity[row, PREY, 1]
        urge_x, urge_y = -_wall_push(x), -_wall_push(y)
        for predator in range(N_PREDATORS):
            dx = x - position[row, predator, 0] - PREDATOR_LEAD * velocity[row, predator, 0]
            dy = y - position[row, predator, 1] - PREDATOR_LEAD * velocity[row, predator, 1]
            fear = 1 / (dx * dx + dy * dy + SOFTENING) ** 2
            urge_x, urge_y = urge_x + fear * dx, urge_y + fear * dy
        for obstacle in range(N_MOVERS, N_ENTITIES):
            dx, dy = x - position[row, obstacle, 0], y - position[row, obstacle, 1]
            fear = OBSTACLE_WEIGHT / (dx * dx + dy * dy + SOFTENING) ** 2
            urge_x, urge_y = urge_x + fear * dx, urge_y + fear * dy
        vertical = abs(urge_y) > abs(urge_x)
        backwards = (urge_y if vertical else urge_x) < 0
        actions[row] = 1 + 2 * vertical + (backwards != like_mpe2)


@numba.njit(cache=True)
def _wall_push(coordinate: float) -> float:
    excess = coordinate - min(max(coordinate, -WALL_START), WALL_START)
    return WALL_WEIGHT * excess * abs(excess)


class NetworkPrey:
    """EPyMARL's pretrained prey: batch norm, two ReLU layers and an argmax.

    It runs in float64, so that the batch size, which changes rounding, doesn't flip an argmax.
    """

    def __init__(self, path: str | Path) -> None:
        weights = _read_prey_file(user_path(path))
        digest = hashlib.sha256(b"".join(array.tobytes() for array in weights.values()))
        self.version = f"prey-{digest.hexdigest()[:12]}"
        spread = np.sqrt(weights["in_fn.running_var"] + BATCH_NORM_EPSILON)
        self._scale = weights["in_fn.weight"] / spread
        self._shift = weights["in_fn.bias"] - weights["in_fn.running_mean"] * self._scale
        self._layers = [(weights[f"fc{n}.weight"].T, weights[f"fc{n}.bias"]) for n in (1, 2, 3)]

    def act(self, world: ParticleWorld, like_mpe2: bool) -> Annotated[Ints, "row"]:
        features = prey_obs(world) * self._scale + self._shift
        for weight, bias in self._layers[:-1]:
            features = np.maximum(features @ weight + bias, 0)
        weight, bias = self._layers[-1]
        return (features @ weight + bias).argmax(axis=1)


def prey_obs(world: ParticleWorld) -> Annotated[Floats, "row obs"]:
    """The prey's velocity and place, then its offsets to the obstacles and the predators."""
    here = world.position[:, PREY, None]
    seen = [*range(N_MOVERS, N_ENTITIES), *range(N_PREDATORS)]
    pairs = [world.velocity[:, PREY, None], here, world.position[:, seen] - here]
    return np.concatenate(pairs, axis=1).reshape(len(here), PREY_OBS_SIZE)


def _read_prey_file(path: Path) -> dict[str, Floats]:
    from turncoat.util.torch_files import as_state_dict, read_torch_file  # PyTorch is slow to load

    remedy = "Give EPyMARL's pretrained prey_params.pt, or `opponent=own` for turncoat's prey."
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, it never raises)
        raise InputError(f"There is no prey file at {path}. {remedy}")
    match read_torch_file(path):
        case {"agent_params": [*_, {"policy": {"fc1.bias": _, "fc2.bias": _} as saved}]}:
            policy = as_state_dict(saved, path)
        case _:
            raise InputError(
                f"{path} holds no prey network under ['agent_params'][-1]['policy']. {remedy}"
            )
    policy.pop("in_fn.num_batches_tracked", None)
    shapes = _prey_shapes(policy["fc1.bias"].numel(), policy["fc2.bias"].numel())
    for name in shapes | policy:
        found = tuple(policy[name].shape) if name in policy else None
        if found != shapes.get(name):
            raise InputError(
                f"{path} is not a prey for Tag: {name} has shape {found}, "
                f"not {shapes.get(name)}. {remedy}"
            )
    if policy["in_fn.running_var"].double().min() < 0:
        raise InputError(f"{path} is damaged: it holds a negative variance. {remedy}")
    return {name: policy[name].double().numpy() for name in shapes}


def _prey_shapes(first_width: int, second_width: int) -> dict[str, tuple[int, ...]]:
    norm_parts = ("weight", "bias", "running_mean", "running_var")
    shapes: dict[str, tuple[int, ...]] = {f"in_fn.{part}": (PREY_OBS_SIZE,) for part in norm_parts}
    widths = (PREY_OBS_SIZE, first_width, second_width, N_ACTIONS)
    for layer in (1, 2, 3):
        shapes[f"fc{layer}.weight"] = (widths[layer], widths[layer - 1])
        shapes[f"fc{layer}.bias"] = (widths[layer],)
    return shapes
