"""Gymnasium's spaces as flat observations and numbered or flat actions."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from turncoat.core.native import MASK_KEY, NativeActions, NativeBox, NativeSpaces, ObsPart, ObsTree
from turncoat.envs.adapters.game import MAX_ACTIONS, MAX_OBS_SIZE, Agent, Game
from turncoat.envs.adapters.other_apis import old_api
from turncoat.util.errors import InputError


def describe_agents(own_spaces: Mapping[Any, tuple[Any, Any]], game: Game) -> list[Agent]:
    """From each agent's observation and action space. Only an observation shows its own form."""
    actions = {name: list_actions(name, pair[1]) for name, pair in own_spaces.items()}
    examples = game.reset(0).obs
    agents = []
    for name, (space, _) in own_spaces.items():
        # An agent that has yet to arrive is taken to see as its like do.
        alike = (obs for n, obs in examples.items() if own_spaces.get(n, [None])[0] == space)
        example = examples[name] if name in examples else next(alike, None)
        agents.append(_describe_agent(name, space, actions[name], example))
    return agents


def require_gymnasium(*declared: Any) -> None:
    if any(type(space).__module__.startswith("gym.") for space in declared):
        raise old_api("its spaces come from the gym package")


def list_actions(name: Any, space: Any) -> NativeActions | NativeBox:
    require_gymnasium(space)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
        return NativeBox(low, high, space.shape, str(space.dtype))
    is_binary = isinstance(space, spaces.MultiBinary)
    dimensions = (range(2),) * math.prod(space.shape) if is_binary else _categories(space)
    if not dimensions:
        raise InputError(
            f"Agent {name} has actions in {space}, which turncoat does not support. Wrap the env "
            "so that it takes Gymnasium's Discrete, MultiDiscrete or MultiBinary actions, or a "
            "Box of floats."
        )
    actions = NativeActions(dimensions, space.shape, str(space.dtype), is_binary)
    if actions.count > MAX_ACTIONS:
        raise InputError(
            f"Agent {name} has {actions.count:,} actions; the limit is {MAX_ACTIONS:,}. Wrap the "
            "env so that it offers fewer."
        )
    return actions


def _describe_agent(
    name: Any, space: Any, actions: NativeActions | NativeBox, example: Any
) -> Agent:
    require_gymnasium(space)
    declared = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
    shown = example if isinstance(example, Mapping) else declared
    has_mask, obs_key = MASK_KEY in shown, None
    if declared.pop(MASK_KEY, None) is not None:
        space = spaces.Dict(list(declared.items()))
    entries = [key for key in shown if key != MASK_KEY]
    if has_mask and (len(entries) == 1 or ("observation" in entries and not declared)):
        # Whether the space describes the whole dict or, as in PettingZoo's tutorial, this entry.
        obs_key = entries[0] if len(entries) == 1 else "observation"
        space = declared.get(obs_key, space)
        example = None if example is None else example[obs_key]
    if not isinstance(space, spaces.Space) or not space.is_np_flattenable:
        raise InputError(
            f"Agent {name} observes {space}, which is not a Gymnasium space of fixed size. "
            "Wrap the env so that it gives a vector."
        )
    if isinstance(example, Mapping) and not isinstance(space, spaces.Dict):
        raise InputError(
            f"Agent {name} is given a dict of {', '.join(map(str, example))}, but its space is "
            f"{space}. Declare a Dict space."
        )
    if spaces.flatdim(space) > MAX_OBS_SIZE:
        raise InputError(
            f"Agent {name} observes {spaces.flatdim(space):,} numbers; the limit is "
            f"{MAX_OBS_SIZE:,}. Wrap the env so that it gives features or smaller images."
        )
    flat: Any = spaces.flatten_space(space)
    native = NativeSpaces(_tree(space, example, 0), actions, has_mask, obs_key)
    return Agent(name, flat.low, flat.high, partial(_flatten, space, obs_key), native)


def _tree(space: Any, example: Any, first: int) -> ObsTree:
    """`first` is the column at which Gymnasium's `flatten` starts to write this space."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        size = spaces.flatdim(space)
        shape, dtype = ((size,), "int32") if space.shape is None else (space.shape, space.dtype)
        return ObsPart(slice(first, first + size), shape, str(dtype), _categories(space))
    branches = {}
    for key, part in _parts(space):
        branches[key] = _tree(part, None if example is None else example[key], first)
        first += spaces.flatdim(part)
    if isinstance(space, spaces.Tuple):
        return tuple(branches.values())
    return {key: branches[key] for key in example or branches if key in branches}


def _parts(space: Any) -> Iterable[tuple[Any, Any]]:
    return space.items() if isinstance(space, spaces.Dict) else enumerate(space)


def _categories(space: Any) -> tuple[range, ...]:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return ()
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    starts = np.ravel(space.start).tolist()
    return tuple(range(start, start + size) for start, size in zip(starts, sizes, strict=True))


def _flatten(space: Any, obs_key: Any, obs: Any) -> Any:
    if obs_key is not None and isinstance(obs, Mapping):
        obs = obs[obs_key]
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [np.ravel(_flatten(part, None, obs[key])) for key, part in _parts(space)]
        return np.concatenate(parts, dtype=np.float32, casting="unsafe")
    # A Box skips `spaces.flatten`, whose cast to an integer type would hide a NaN or a fraction.
    if isinstance(space, spaces.Box):
        return _numbers_in(space, obs)
    return spaces.flatten(space, obs)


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
