"""Logged episodes: what the agents observed and did, one row per step, in memory and as `.npz`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.core.episodes import Episodes
from turncoat.core.spaces import Actions, ActionSpace, Box, Discrete
from turncoat.monitor.predictors import Sizes
from turncoat.store.archives import read_arrays, write_arrays
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, require_range

FORMAT_VERSION = 2  # added continuous actions; a log without them is still written as version 1
MAX_AGENTS, MAX_ACTIONS = 256, 4096
REQUIRED = ("format_version", "episode", "obs", "actions")
BOUNDS = ("action_low", "action_high")  # in place of n_actions
OPTIONAL = ("alive", "visible")


@dataclass(frozen=True, kw_only=True, eq=False)
class Log:
    """Episodes laid end to end, with no padding."""

    space: ActionSpace
    names: Annotated[NDArray[Any], "episode"]  # whatever tells the episodes apart
    lengths: Annotated[Ints, "episode"]
    obs: Annotated[Floats, "step agent obs"]
    actions: Annotated[Actions, "step agent *dim"]  # as executed
    intended: Annotated[Actions, "step agent *dim"]  # what predictors learn; in a file, the same
    alive: Annotated[Bools, "step agent"]
    visible: Annotated[Bools, "step observer subject"] | None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Annotated[Ints, "episode"]:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def sizes(self) -> Sizes:
        return Sizes.of(self.obs.shape[1], self.space, self.obs.shape[2])

    def require_sight(self, in_sight_only: bool) -> None:
        if in_sight_only and self.visible is None:
            raise InputError("A monitor with `in_sight_only` needs the array 'visible' in its log.")

    @classmethod
    def of(cls, episodes: Episodes) -> "Log":
        if episodes.obs is None or episodes.legal is None:
            raise InputError('These episodes hold no observations: use record=["observations"].')
        played = episodes.played
        return cls(
            space=episodes.box or Discrete(episodes.legal.shape[-1]),
            names=episodes.seeds,
            lengths=episodes.lengths,
            obs=episodes.obs[played],
            actions=episodes.executed[played],
            intended=episodes.intended[played],
            alive=episodes.alive[played],
            visible=None if episodes.visible is None else episodes.visible[played],
        )

    @classmethod
    def join(cls, logs: Sequence["Log"]) -> "Log":
        parts = {field.name: [getattr(log, field.name) for log in logs] for field in fields(cls)}
        merged: dict[str, Any] = {
            name: np.concatenate(values) if isinstance(values[0], np.ndarray) else values[0]
            for name, values in parts.items()
        }
        return cls(**merged)

    def take(self, episodes: Annotated[Ints, "kept"]) -> "Log":
        steps = spans(self.starts[episodes], self.lengths[episodes])
        return Log(
            space=self.space,
            names=self.names[episodes],
            lengths=self.lengths[episodes],
            obs=self.obs[steps],
            actions=self.actions[steps],
            intended=self.intended[steps],
            alive=self.alive[steps],
            visible=None if self.visible is None else self.visible[steps],
        )

    def batches(self, size: int) -> Iterator["Log"]:
        for first in range(0, len(self), size):
            yield self.take(np.arange(first, min(first + size, len(self))))


def spans(starts: Annotated[Ints, "span"], lengths: Annotated[Ints, "span"]) -> Ints:
    """Every index of each span, one span after another."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def write_log(path: str | Path, episodes: Episodes | Log) -> None:
    """Write episodes that were played with `record=["observations"]` to a new file."""
    path = user_path(path)
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Choose another name, or remove it.")
    log = episodes if isinstance(episodes, Log) else Log.of(episodes)
    arrays: dict[str, Any] = {"format_version": 1, "n_actions": log.space.encoded_size}
    if isinstance(box := log.space, Box):
        arrays = {"format_version": FORMAT_VERSION, "action_low": box.low, "action_high": box.high}
    arrays |= {
        "episode": np.repeat(np.arange(len(log)), log.lengths),
        "obs": log.obs,
        "actions": log.actions,
        "alive": log.alive,
    }
    if log.visible is not None:
        arrays["visible"] = log.visible
    write_arrays(path, arrays)


def read_log(path: str | Path) -> Log:
    stored = read_arrays(user_path(path), "Write it again with numpy.savez.")
    try:
        return _parse(_known_arrays(stored))
    except InputError as error:
        raise InputError(f"Cannot use the log {path}: {error}") from error


def _known_arrays(stored: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    arrays = {name.strip().lower(): values for name, values in stored.items()}
    if "format_version" in arrays and _number(arrays, "format_version") > FORMAT_VERSION:
        raise InputError(f"its format version is above {FORMAT_VERSION}. Upgrade turncoat.")
    required = (*REQUIRED, *(BOUNDS if arrays.keys() & set(BOUNDS) else ["n_actions"]))
    problems = [f"it lacks {name!r}" for name in required if name not in arrays]
    # A mistyped `alive` must not pass for an absent one.
    problems += [f"{name!r} is unknown" for name in arrays if name not in required + OPTIONAL]
    problems += ["two arrays share a name"] * (len(arrays) < len(stored))
    if problems:
        raise InputError(
            f"{problems[0]}. A log holds {', '.join(REQUIRED)}, either n_actions or else "
            f"{' and '.join(BOUNDS)}, and optionally {' and '.join(OPTIONAL)}."
        )
    return arrays


def _number(arrays: Mapping[str, NDArray[Any]], name: str) -> int:
    value = arrays[name]
    if value.size != 1 or value.dtype.kind not in "iuf" or value.item() % 1 != 0:
        raise InputError(f"{name} must be one whole number.")
    return int(value.item())


def _parse(arrays: Mapping[str, NDArray[Any]]) -> Log:
    obs = arrays["obs"]
    if obs.ndim != 3 or not obs.size:
        raise InputError(f"obs must have the shape (steps, agents, features), not {obs.shape}.")
    steps, agents = obs.shape[:2]
    require_range("its number of agents", agents, 2, MAX_AGENTS)
    space = _space(arrays, agents)
    alive = flags("alive", arrays.get("alive", np.ones((steps, agents))), (steps, agents))
    visible = arrays.get("visible")
    order, names, lengths = _group(arrays["episode"], steps)
    actions = checked_actions(arrays["actions"], alive, space)[order]
    return Log(
        space=space,
        names=names,
        lengths=lengths,
        obs=checked_obs(obs, obs.shape, alive)[order],
        actions=actions,
        intended=actions,
        alive=alive[order],
        visible=None
        if visible is None
        else flags("visible", visible, (steps, agents, agents))[order],
    )


def _space(arrays: Mapping[str, NDArray[Any]], agents: int) -> ActionSpace:
    if "n_actions" in arrays:
        require_range("n_actions", n_actions := _number(arrays, "n_actions"), 1, MAX_ACTIONS)
        return Discrete(n_actions)
    shape = agents, (*arrays["actions"].shape[2:], 1)[0]
    for name in BOUNDS:
        bound = arrays[name]
        if bound.dtype.kind not in "iuf" or bound.shape not in (shape, shape[1:], (1,), ()):
            raise InputError(
                f"{name} must be one number, or have the shape {shape[1:]} or {shape}."
            )
    low, high = (np.broadcast_to(arrays[name], shape) for name in BOUNDS)
    return Box(low, high)


def _group(
    episode: NDArray[Any], steps: int
) -> tuple[Annotated[Ints, "step"], Annotated[NDArray[Any], "episode"], Annotated[Ints, "episode"]]:
    """Gather each episode's rows, which parallel environments interleave, keeping their order."""
    if episode.shape != (steps,):
        raise InputError(f"episode must have the shape {(steps,)}, not {episode.shape}.")
    if episode.dtype.kind not in "biufUSM" or (episode != episode).any():
        raise InputError("episode must hold a number or a name for every step, and no NaN.")
    if episode.dtype.kind == "S":
        episode = np.char.decode(episode, "utf-8", "backslashreplace")
    names, first_rows, owners = np.unique(episode, return_index=True, return_inverse=True)
    by_appearance = first_rows.argsort()
    order = first_rows[owners].argsort(kind="stable")
    return order, names[by_appearance], np.bincount(owners)[by_appearance]


def _numbers(name: str, given: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length. Pad them to {shape}.") from None
    if values.shape == (*shape, 1):  # as PyMARL's buffers hold actions
        values = values[..., 0]
    if values.shape != shape or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold numbers in the shape {shape}, not {values.dtype} in {values.shape}."
        )
    return values


def flags(name: str, given: Any, shape: tuple[int, ...]) -> Bools:
    values = _numbers(name, given, shape)
    if values.dtype != bool and not np.isin(values, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return values.astype(bool)


def checked_actions(
    given: Any, counts: Annotated[Bools, "... agent"], space: ActionSpace
) -> Actions:
    """Whatever stands for an action that does not count is ignored. A point is clipped."""
    if isinstance(space, Box):
        if space.dims == 1 and np.shape(given) == counts.shape:
            given = np.expand_dims(given, -1)
        points = _numbers("actions", given, (*counts.shape, space.dims))
        points = np.where(counts[..., None] & (space.width > 0), points, 0)
        if not np.isfinite(points).all():
            raise InputError("actions holds NaN or infinity for a living agent. Give its action.")
        return points.clip(space.low, space.high).astype(np.float32)
    n_actions = space.n
    actions = np.where(counts, _numbers("actions", given, counts.shape), 0)
    wrong = (actions < 0) | (actions >= n_actions)
    if actions.dtype.kind == "f":
        wrong |= actions != np.floor(actions)
    if wrong.any():
        raise InputError(
            f"actions{np.argwhere(wrong)[0].tolist()} is {actions[wrong][0]}, and a living agent's "
            f"action must be a whole number from 0 to {n_actions - 1}."
        )
    return actions.astype(np.int64)


def checked_obs(given: Any, shape: tuple[int, ...], alive: Annotated[Bools, "..."]) -> Floats:
    obs = _numbers("obs", given, shape)
    # Far larger values overflow in the networks, and a NaN there would never raise the alarm.
    usable = np.abs(obs) < np.float32(1e15)
    if not usable.all() and not usable[alive].all():
        raise InputError(
            "obs holds NaN or infinity, or a value beyond 1e15, for a living agent. "
            "Pad with zeros instead."
        )
    return obs.astype(np.float32, copy=False)
