"""Gymnasium's spaces as flat observations and numbered actions."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from turncoat.envs.adapters.game import MAX_ACTIONS, MAX_OBS_SIZE, Agent
from turncoat.util.errors import InputError

MASK_KEY = "action_mask"


def describe_agent(name: Any, obs_space: Any, action_space: Any) -> Agent:
    actions = _list_actions(name, action_space)
    if isinstance(obs_space, spaces.Dict) and MASK_KEY in obs_space.spaces:
        obs_space = spaces.Dict([item for item in obs_space.items() if item[0] != MASK_KEY])
    if not isinstance(obs_space, spaces.Space) or not obs_space.is_np_flattenable:
        raise InputError(
            f"Agent {name} observes {obs_space}, which is not a Gymnasium space of fixed size. "
            "Wrap the env so that it gives a vector."
        )
    if spaces.flatdim(obs_space) > MAX_OBS_SIZE:
        raise InputError(
            f"Agent {name} observes {spaces.flatdim(obs_space):,} numbers; the limit is "
            f"{MAX_OBS_SIZE:,}. Wrap the env so that it gives features or smaller images."
        )
    flat: Any = spaces.flatten_space(obs_space)
    # A Box skips `spaces.flatten`, whose cast to an integer type would hide a NaN.
    flatten = _numbers_in if isinstance(obs_space, spaces.Box) else spaces.flatten
    return Agent(name, flat.low, flat.high, partial(flatten, obs_space), actions)


def find_mask(*places: Any) -> Any:
    """The action mask in an observation dict or an info, if either has one."""
    for place in places:
        if isinstance(place, Mapping) and MASK_KEY in place:
            return place[MASK_KEY]
    return None


def _numbers_in(box: Any, obs: Any) -> Any:
    """The same numbers in another order, as in a transposed image, would pass for the same size."""
    if len(box.shape) > 1 and np.shape(obs) != box.shape:
        declared, found = (
            [size for size in shape if size > 1] for shape in (box.shape, np.shape(obs))
        )
        if found != declared and min(len(found), len(declared)) > 1:
            raise InputError(
                f"An observation has shape {np.shape(obs)}, where {box.shape} was declared. Make "
                "them agree."
            )
    return obs


def _list_actions(name: Any, space: Any) -> Sequence[Any]:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind = "continuous actions" if isinstance(space, spaces.Box) else "actions"
        raise InputError(
            f"Agent {name} has {kind} in {space}. Attacks and monitors here need Gymnasium's "
            "Discrete or MultiDiscrete actions: use the env's discrete version, or wrap it."
        )
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    if math.prod(sizes) > MAX_ACTIONS:
        raise InputError(
            f"Agent {name} has {math.prod(sizes):,} actions; the limit is {MAX_ACTIONS:,}."
        )
    if isinstance(space, spaces.Discrete):
        return range(space.start, space.start + space.n)
    choices = itertools.product(*map(range, sizes))
    return [space.start + np.reshape(choice, space.shape).astype(space.dtype) for choice in choices]
