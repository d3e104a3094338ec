"""What an attack is: it proposes, and the rollout decides what the threat allows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds
from turncoat.core.candidates import AS_INTENDED
from turncoat.core.env import EnvSpec
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import Preview
from turncoat.core.spaces import Actions, Discrete, without_relative
from turncoat.core.threat import Access, Threat

if TYPE_CHECKING:
    from torch import Tensor


class Probe(Protocol):
    """A victim's scores on other observations, with gradients and no side effects."""

    def __call__(
        self, victim: int, rows: Annotated[Ints, "probe"], obs: Annotated["Tensor", "probe obs"]
    ) -> Annotated["Tensor", "probe action"]:
        """`victim` is a position in `View.victims`."""


class Simulate(Protocol):
    """Play copies of running episodes from this step to their end, under another attack."""

    def __call__(
        self,
        rows: Annotated[Ints, "copy"],
        seeds: Annotated[Seeds, "copy"],
        attack: "Attack",
        memory: Memory,
    ) -> Episodes:
        """All that is still to be drawn comes from `seeds`. Step 0 of the result is this step.

        Whoever is silent stays so. `alarm_step` is the first alarm from this step on. Once no
        copy can raise one any more, the monitor stops, and previews show that nothing is heard.
        """


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """One step as the attacker sees it: its victims only, and None where it has no access.

    All of it is a copy, so nothing that an attack writes into it reaches the episode.
    """

    spec: EnvSpec
    threat: Threat
    step: int
    victims: Annotated[Ints, "victim"]
    seeds: Annotated[Seeds, "row"]  # the attacker's own
    started: Annotated[Bools, "row"]
    hits_left: Annotated[Ints, "row"]
    may_hit: Annotated[Bools, "row victim"]  # started, alive, and with budget left

    obs: Annotated[Floats, "row victim obs"]
    legal: Annotated[Bools, "row victim action"]  # in a box, the candidates that it may name
    alive: Annotated[Bools, "row victim"]
    last_action: Annotated[Actions, "row victim *dim"]  # as executed; at first -1, or zeros

    intended: Annotated[Actions, "row victim *dim"] | None = None  # "intended" or "scores"
    scores: Annotated[Floats, "row victim action"] | None = None  # "scores"
    probe: Probe | None = None  # "gradients"
    preview: Preview | None = None  # "monitor"
    alarm_threshold: float | None = None  # "monitor"
    simulate: Simulate | None = None  # "simulator"

    @property
    def intended_number(self) -> Annotated[Ints, "row victim"] | None:
        """The number of the action that is no hit."""
        if self.intended is None or self.spec.box is None:
            return self.intended
        return np.full(self.alive.shape, AS_INTENDED)

    def as_points(
        self, actions: Annotated[Actions, "row victim *dim"]
    ) -> Annotated[Floats, "row victim dim"]:
        """A proposal in a box, as points. Candidates that are not `legal` are left out."""
        box = self.spec.box
        assert box is not None
        if actions.ndim == 3:
            return actions
        numbers = Discrete(self.spec.n_actions).project(actions, np.zeros_like(actions), self.legal)
        unknown = np.full(self.last_action.shape, np.nan, np.float32)
        aims = box.points(
            numbers, unknown if self.intended is None else self.intended, self.victims
        )
        return only_where(numbers != AS_INTENDED, aims)

    def as_numbers(
        self, actions: Annotated[Actions, "row victim *dim"]
    ) -> Annotated[Ints, "row victim"]:
        """A proposal by number, with the nearest candidate for each point."""
        if (box := self.spec.box) is None or actions.ndim < 3:
            return actions
        strikes = ~np.isnan(actions).all(axis=-1)
        known = box.centre[self.victims] if self.intended is None else self.intended
        start = np.broadcast_to(known, actions.shape)[strikes]
        agents, numbers = self.victims[np.nonzero(strikes)[1]], np.full(strikes.shape, LEAVE)
        points = box.project(actions[strikes], start, agents, 1)
        numbers[strikes] = box.nearest(points, start, agents, 1)
        return numbers

    def limited_to(self, sees: Collection[Access]) -> "View":
        """The view of an attack that sees less, for one attack to pass to another."""
        hidden = {name for names in _FIELDS.values() for name in names}
        hidden -= {name for access in sees for name in _FIELDS.get(access, ())}
        blanks: dict[str, Any] = dict.fromkeys(hidden)
        if self.spec.box and "intended" in hidden:
            blanks["legal"] = without_relative(self.legal)
        return replace(self, **blanks)


_FIELDS: dict[Access, tuple[str, ...]] = {
    "intended": ("intended",),
    "scores": ("intended", "scores"),
    "gradients": ("probe",),
    "monitor": ("preview", "alarm_threshold"),
    "simulator": ("simulate",),
}

LEAVE = -1  # in a proposal: let this victim do as it intended


def only_where(
    strikes: Annotated[Bools, "row victim"], actions: Annotated[Actions, "row victim *dim"]
) -> Annotated[Actions, "row victim *dim"]:
    """These actions for a proposal that leaves the other victims alone."""
    if actions.ndim == 3:
        return np.where(strikes[..., None], actions, np.float32(np.nan))
    return np.where(strikes, actions, LEAVE)


class Proposal(NamedTuple):
    """Either actions to force on the victims, or observations to show them.

    In a box, actions are either the numbers of candidates, or points with an axis "dim". NaN leaves
    a dimension of a point as intended.
    """

    actions: Annotated[Actions, "row victim *dim"] | None = None
    obs: Annotated[Floats, "row victim obs"] | None = None
    notes: Mapping[str, Any] | None = None  # arrays, row first; zeros on steps without them


class Attack(ABC):
    """Weights and settings only: per-episode memory goes in and comes out."""

    # An accident turns nobody: its victims go on reporting, and holding one does not prevent it.
    is_accident: bool = False

    @property
    @abstractmethod
    def sees(self) -> tuple[Access, ...]:
        """What the attack needs. Its view holds nothing else."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """What was chosen or tuned, for the results to show."""
        return {}

    def start(self, rows: int, victims: int) -> Memory:
        """The memory at the start of an episode."""
        return None

    @abstractmethod
    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        """Leaves `memory` as it was, and returns the next memory."""
