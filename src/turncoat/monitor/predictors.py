"""One recurrent network per observer, which forecasts the actions of all its subjects."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.core.spaces import Actions, ActionSpace, Box, written
from turncoat.monitor.density import bins_of, parameter_count
from turncoat.monitor.kernels import write_log_probs
from turncoat.nets.agent import AgentNet
from turncoat.nets.inputs import NO_ONE, Inputs
from turncoat.nets.stepping import step
from turncoat.util.errors import InputError
from turncoat.util.records import Record

UNSEEN = -1
Bounds = tuple[tuple[tuple[float, ...], ...], tuple[tuple[float, ...], ...]]  # a box's low and high


class Sizes(NamedTuple):
    """What a monitor must share with an environment or a log."""

    n_agents: int
    n_actions: int  # in a box, the dimensions
    obs_size: int
    bounds: Bounds | None = None

    @classmethod
    def of(cls, n_agents: int, space: ActionSpace, obs_size: int) -> "Sizes":
        if not isinstance(space, Box):
            return cls(n_agents, space.n, obs_size)
        low, high = (tuple(map(tuple, bound.tolist())) for bound in (space.low, space.high))
        return cls(n_agents, space.dims, obs_size, (low, high))

    def __str__(self) -> str:
        actions = f"{self.n_actions} actions"
        if self.bounds:
            low, high = (" or ".join(dict.fromkeys(map(written, bound))) for bound in self.bounds)
            actions = f"actions from {low} to {high},"
        return f"{self.n_agents} agents, {actions} and {self.obs_size} features"


@lru_cache(maxsize=16)
def _box_of(bounds: Bounds) -> Box:
    return Box(*bounds)


class PredictorDesign(Record):
    """What goes into the networks, and what comes out."""

    n_agents: int
    n_actions: int  # in a box, the dimensions
    obs_size: int
    subjects: tuple[int, ...]  # each network has one block of outputs for each of these
    sees_actions: bool  # the last step's actions follow the observation
    in_sight_only: bool  # a teammate out of sight is neither scored nor seen to act
    bounds: Bounds | None = None

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.n_agents, self.n_actions, self.obs_size, self.bounds)

    @property
    def box(self) -> Box | None:
        return _box_of(self.bounds) if self.bounds else None

    @property
    def observers(self) -> list[int]:
        return [agent for agent in range(self.n_agents) if set(self.subjects) - {agent}]

    @property
    def input_size(self) -> int:
        return self.obs_size + self.sees_actions * self.n_agents * (
            self.n_actions + bool(self.bounds)
        )

    @property
    def output_size(self) -> int:
        return len(self.subjects) * (
            parameter_count(self.n_actions) if self.bounds else self.n_actions
        )

    def require_sizes(self, sizes: Sizes, owner: str = "The monitor") -> None:
        if sizes != self.sizes:
            raise InputError(f"{owner} is for {self.sizes}, not {sizes}. Fit one for this team.")

    def in_view(
        self,
        alive: Annotated[Bools, "row agent"],
        visible: Annotated[Bools, "row observer subject"] | None,
    ) -> Annotated[Bools, "row observer subject"]:
        """Whose action each agent sees on this step, its own included."""
        both_alive = alive[:, :, None] & alive[:, None]
        if visible is None or not self.in_sight_only:
            return both_alive
        return both_alive & (visible | np.eye(self.n_agents, dtype=bool))

    def seen(
        self,
        actions: Annotated[Actions, "slot agent *dim"],
        in_view: Annotated[Bools, "slot agent"],
    ) -> Annotated[Actions, "slot agent *dim+1"]:
        """UNSEEN for an action out of view. In a box, zeros, and a last dimension says which."""
        if (box := self.box) is None:
            return np.where(in_view, actions, UNSEEN)
        unit, shown = box.to_unit(box.clip(actions), slice(None)), in_view[..., None]
        return np.concatenate([unit * shown, shown], axis=-1, dtype=np.float32)

    def bins(
        self, points: Annotated[Floats, "... dim"], agents: Annotated[Ints, "..."] | slice
    ) -> Annotated[Ints, "... dim"]:
        box = self.box
        assert box is not None
        return bins_of(box.to_unit(points, agents), box.width[agents] > 0)

    def inputs(
        self,
        obs: Annotated[Floats, "... obs"],
        seen_actions: Annotated[Actions, "slot agent *dim+1"],
        places: Annotated[Ints, "slot"] | None = None,
    ) -> Inputs:
        """`places` picks the slots' observations, counting along all the leading axes."""
        if self.bounds:
            own = obs if places is None else obs[places]
            return Inputs.of(np.hstack([own, seen_actions.reshape(len(own), -1)]))
        columns = np.arange(self.obs_size, self.input_size, self.n_actions)
        seen = seen_actions[:, : len(columns)]
        ones = np.where(seen == UNSEEN, NO_ONE, seen + columns)
        return Inputs.of(obs, places, ones, self.input_size)


@dataclass(frozen=True)
class Predictors:
    design: PredictorDesign
    nets: Mapping[int, AgentNet]  # by observer; all of one size
    device: str = "cpu"

    @property
    def memory_size(self) -> int:
        return next(iter(self.nets.values())).memory_size

    def forecast(
        self,
        observer: int,
        inputs: Inputs,
        hidden: Annotated[Floats, "place hidden"],
        log_probs: Annotated[Floats, "place subject action"],
    ) -> None:
        """Advance `hidden` at the inputs' places, and fill in `log_probs` there."""
        logits = step(self.nets[observer], inputs, hidden, self.device)
        blocks = logits.reshape(len(logits), -1, self.design.n_actions)
        write_log_probs(blocks, inputs.places, np.array(self.design.subjects), log_probs)
