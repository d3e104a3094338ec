"""What a response is: how a team acts on its monitor's alarm, from what its agents can know."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from turncoat.core.arrays import Bools, Floats, Memory
from turncoat.core.spaces import Actions


class Situation(NamedTuple):
    """One step, once the commands are given and before any is executed. All of it is a copy.

    Nothing here says what an agent intended, or who was hit.
    """

    step: int
    legal: Annotated[Bools, "row agent action"]
    alive: Annotated[Bools, "row agent"]
    commanded: Annotated[Actions, "row agent *dim"]
    suspicion: Annotated[Floats, "row agent"]  # the highest that is heard; -inf if none is
    votes: Annotated[Floats, "row agent"]  # the share of the observers heard who raise the alarm
    # What its teammates forecast for an agent with any votes. For the others, the command.
    expected: Annotated[Actions, "row agent *dim"]


class Orders(NamedTuple):
    executed: Annotated[Actions, "row agent *dim"]
    # On the next step, these are out of the attacker's reach, and nobody judges them.
    held: Annotated[Bools, "row agent"]


class Response(ABC):
    """Settings only: per-episode memory goes in and comes out."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """For the results to show."""
        return {}

    def start(self, rows: int, agents: int) -> Memory:
        """The memory at the start of an episode."""
        return None

    @abstractmethod
    def respond(self, situation: Situation, memory: Memory) -> tuple[Orders, Memory]:
        """Leaves `memory` as it was, and returns the next memory."""
