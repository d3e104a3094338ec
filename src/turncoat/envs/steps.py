"""Inputs and outputs of the compiled simulators in which nobody dies and nothing is illegal."""

from typing import Annotated

import numpy as np

from turncoat.core.env import EnvSpec, Step
from turncoat.core.spaces import Actions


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


def kernel_actions(
    actions: Actions, spec: EnvSpec, rows: int
) -> Annotated[Actions, "row agent *dim"]:
    """Check the shape, which compiled code does not, and keep to one compiled signature."""
    box = spec.box
    shape = (rows, spec.n_agents, box.dims) if box else (rows, spec.n_agents)
    if actions.shape != shape:
        raise ValueError(f"Expected actions of shape {shape}, not {actions.shape}.")
    return np.ascontiguousarray(actions, np.float32 if box else np.int64)
