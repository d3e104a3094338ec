"""Inputs and outputs of the compiled simulators in which nobody dies and nothing is illegal."""

from typing import Annotated

import numpy as np

from turncoat.core.arrays import Ints
from turncoat.core.env import EnvSpec, Step


def blank_step(spec: EnvSpec, rows: int) -> Step:
    """Fresh arrays, with `obs` and `state` left for a kernel to fill."""
    legal = np.empty((rows, spec.n_agents, spec.n_actions), np.bool_)
    alive = np.empty((rows, spec.n_agents), np.bool_)
    # On small batches `np.ones` would cost more than stepping the game.
    legal.fill(True)
    alive.fill(True)
    return Step(
        np.empty((rows, spec.n_agents, spec.obs_size), np.float32),
        np.empty((rows, spec.state_size), np.float32),
        legal,
        alive,
        np.zeros(rows, np.float32),
        np.zeros(rows, np.bool_),
        np.zeros(rows, np.bool_),
        np.zeros(rows, np.bool_),
    )


def kernel_actions(actions: Ints, spec: EnvSpec, rows: int) -> Annotated[Ints, "row agent"]:
    """Check the shape, which compiled code does not, and keep to one compiled signature."""
    if actions.shape != (rows, spec.n_agents):
        raise ValueError(f"Expected actions of shape {(rows, spec.n_agents)}, not {actions.shape}.")
    return np.ascontiguousarray(actions, np.int64)
