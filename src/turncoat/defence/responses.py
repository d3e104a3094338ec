"""The built-in responses to an alarm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Ints, Memory
from turncoat.core.idling import idle_actions
from turncoat.core.monitor import NEVER
from turncoat.core.response import Orders, Response, Situation
from turncoat.core.spaces import Box

AccusedAt = Annotated[Ints, "row agent"]  # the step of each agent's latest accusation, or NEVER


@dataclass(frozen=True)
class Stop(Response):
    """From the step after its accusation, the accused does a safe action."""

    action: int
    steps: int | None = None  # None: for good
    box: Box | None = None

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"steps": self.steps} | ({} if self.box else {"action": self.action})

    def start(self, rows: int, agents: int) -> AccusedAt:
        return np.full((rows, agents), NEVER)

    def respond(self, situation: Situation, memory: AccusedAt) -> tuple[Orders, AccusedAt]:
        step, executed = situation.step, situation.commanded
        stopped = self._is_stopped(memory, step) & situation.alive
        executed[stopped] = idle_actions(self.action, situation.legal, self.box)[stopped]
        # A stop makes loyal agents look unusual too, so a second one needs most of the observers.
        is_first = (memory == NEVER).all(axis=1, keepdims=True)
        is_worst = np.arange(memory.shape[1]) == situation.suspicion.argmax(axis=1, keepdims=True)
        accused = is_worst & (situation.votes > np.where(is_first, 0, 0.5))
        memory = np.where(accused, step, memory)
        return Orders(executed, self._is_stopped(memory, step + 1)), memory

    def _is_stopped(self, accused_at: AccusedAt, step: int) -> Any:
        return (accused_at != NEVER) & (step - accused_at <= (self.steps or np.inf))


@dataclass(frozen=True)
class Fallback(Response):
    """The accused is taken back from the attacker, and plays its own policy from then on."""

    delay: int = 0  # the further steps on which the attacker keeps it

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"delay": self.delay}

    def start(self, rows: int, agents: int) -> AccusedAt:
        return np.full((rows, agents), NEVER)

    def respond(self, situation: Situation, memory: AccusedAt) -> tuple[Orders, AccusedAt]:
        # Taking back a loyal agent costs nothing, so one vote is enough.
        memory = np.where((situation.votes > 0) & (memory == NEVER), situation.step, memory)
        held = (memory != NEVER) & (situation.step >= memory + self.delay)
        return Orders(situation.commanded, held), memory


class Veto(Response):
    """A command that raises the alarm is replaced by what the teammates expected."""

    def respond(self, situation: Situation, memory: Memory) -> tuple[Orders, Memory]:
        return Orders(situation.expected, np.zeros_like(situation.alive)), memory
