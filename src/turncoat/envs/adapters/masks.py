"""Action masks: where foreign envs keep them, and what their several forms mean."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Bools, Floats
from turncoat.core.native import MASK_KEY, NativeActions
from turncoat.envs.adapters.game import layers
from turncoat.util.errors import InputError

MASK_KEYS = (MASK_KEY, "action_masks", "avail_actions")
SMAC_METHODS = ("get_avail_actions", "get_avail_agent_actions")
MASK_METHODS = (*SMAC_METHODS, "action_masks", "action_mask", "get_action_mask", "get_action_masks")
ANY_BIT = 2  # in Gymnasium's mask for MultiBinary, where 0 and 1 fix the bit


class MaskFinder:
    """Looks in the observation, then in the info, and last asks the env or one that it wraps."""

    def __init__(self, env: Any, names: list[Any]) -> None:
        self._names = names
        places = ((layer, name) for layer in layers(env) for name in MASK_METHODS)
        found: list[tuple[Any, str]] = [place for place in places if _gives_masks(*place)]
        self._holder: Any
        self._holder, self._method = found[0] if found else (None, "")
        self.follows_smac = self._method in SMAC_METHODS
        source = getattr(self._holder, self._method, None)
        parameters = inspect.signature(source).parameters.values() if callable(source) else ()
        self._takes_agent = any(
            each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
            for each in parameters
        )
        self._takes_name = hasattr(env, "possible_agents") and not self.follows_smac

    def find(
        self, playing: Collection[Any], obs: Mapping[Any, Any], infos: Mapping[Any, Any]
    ) -> dict[Any, Any]:
        masks = {name: find_mask(obs.get(name), infos.get(name)) for name in playing}
        if not (self._method and playing) or any(mask is not None for mask in masks.values()):
            return masks
        source = getattr(self._holder, self._method)
        if self._takes_agent:
            return {
                name: source(name if self._takes_name else self._names.index(name))
                for name in playing
            }
        answer = source() if callable(source) else source
        if isinstance(answer, Mapping):  # by name, or by position
            return {name: answer.get(name, answer.get(self._names.index(name))) for name in playing}
        names = self._names
        if self._takes_name and len(answer) != len(names):  # PettingZoo's `agents` shrinks
            names = [name for name in names if name in playing]
        return by_agent(f"masks from {self._method}", answer, names)


class SmacDeaths:
    """In SMAC's convention the dead have the no-op alone, and the living never have it.

    An env that lets the living wait may leave one no other choice for a while, so there an agent
    counts as dead only if it sees nothing as well.
    """

    def __init__(self) -> None:
        self._never_waits: dict[Any, bool] = {}

    def living(
        self, names: Sequence[Any], obs: Mapping[Any, Any], masks: Mapping[Any, Any]
    ) -> list[Any]:
        return [name for name in names if not self._is_dead(name, obs[name], masks.get(name))]

    def _is_dead(self, name: Any, obs: Any, mask: Any) -> bool:
        if mask is None:
            return False
        can_wait, *others = _numbers(mask)
        if any(others) or not can_wait:
            self._never_waits[name] = self._never_waits.get(name, True) and not can_wait
            return False
        return self._never_waits.get(name, False) or not _numbers(obs).any()


def find_mask(*places: Any) -> Any:
    """The action mask in an observation dict or an info, if either has one."""
    for place in places:
        if isinstance(place, Mapping):
            for key in MASK_KEYS:
                if key in place:
                    return place[key]
    return None


def by_agent(what: str, values: Any, names: Sequence[Any]) -> dict[Any, Any]:
    if len(values) != len(names):
        raise InputError(f"It gave {len(values)} {what} for {len(names)} agents. Give one each.")
    if isinstance(values, Mapping):
        return {name: values[name if name in values else n] for n, name in enumerate(names)}
    return dict(zip(names, values, strict=True))


def legal_actions(
    mask: Any, name: Any, actions: NativeActions, is_joint: bool
) -> Annotated[Bools, "action"]:
    """Where a vector action's mask could have either form, it is by dimension unless `is_joint`."""
    values = _numbers(mask)
    if not np.isfinite(values).all():
        raise InputError(f"The action mask of {name} holds NaN or infinity. Use 0 and 1.")
    if actions.shape and not is_joint:
        if len(values) == sum(actions.sizes):
            return np.all(values[actions.columns] > 0, axis=1)
        if actions.is_binary and len(values) == len(actions.sizes):
            return np.all((values == ANY_BIT) | (values == actions.choices), axis=1)
    # SMAClite pads every agent's mask to the longest.
    is_padded = not actions.shape and not values[actions.count :].any()
    if len(values) == actions.count or (len(values) > actions.count and is_padded):
        return values[: actions.count] > 0
    by_dimension = f", or one mask for each dimension, of sizes {actions.sizes}"
    raise InputError(
        f"The action mask of {name} has {len(values)} numbers. Give one for each of its "
        f"{actions.count} actions{by_dimension if actions.shape else ''}."
    )


def _gives_masks(layer: Any, name: str) -> bool:
    source = getattr(layer, name, None)
    return callable(source) or (name == "action_masks" and source is not None)


def _numbers(nested: Any) -> Annotated[Floats, "number"]:
    """Gymnasium's masks by dimension are tuples of arrays that differ in length."""
    if isinstance(nested, Mapping):
        nested = list(nested.values())
    if isinstance(nested, tuple | list) and not all(map(np.isscalar, nested)):
        return np.concatenate([_numbers(part) for part in nested])
    return np.asarray(nested, np.float32).ravel()
