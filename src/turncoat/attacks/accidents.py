"""Commands that go wrong by chance, with no attacker behind them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import AttackKind
from turncoat.attacks.options import AccidentOptions
from turncoat.attacks.rules import random_action
from turncoat.core.arrays import Ints
from turncoat.core.attack import Attack, Proposal, View, only_where
from turncoat.core.idling import idle_actions, idle_number
from turncoat.core.seeds import uniform
from turncoat.core.spaces import Actions
from turncoat.core.threat import Access, Threat

DEFAULT_RATE = 0.01
STUCK_STEPS = 4
VictimActions = Annotated[Actions, "row victim *dim"]


class AccidentState(NamedTuple):
    steps_left: Annotated[Ints, "row victim"]  # of the accident under way
    last_intended: VictimActions | None


def _idle(view: View, state: AccidentState) -> VictimActions:
    spec = view.spec
    legal = np.ones((len(view.legal), spec.n_agents, spec.n_actions), bool)
    legal[:, view.victims] = view.legal
    return idle_actions(idle_number(spec.action_names), legal, spec.box)[:, view.victims]


def _previous(view: View, state: AccidentState) -> VictimActions:
    """On the first step, no command has come yet."""
    return _idle(view, state) if state.last_intended is None else state.last_intended


def _same_again(view: View, state: AccidentState) -> VictimActions:
    return view.last_action if view.step else _idle(view, state)


@dataclass(frozen=True)
class Accident(Attack):
    """`rate` is about the share of the agents' steps that it affects."""

    instead: Callable[[View, AccidentState], VictimActions]
    steps: int
    rate: float

    is_accident = True

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation", "intended") if self.instead is _previous else ("observation",)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"probability": self.rate}

    def start(self, rows: int, victims: int) -> AccidentState:
        return AccidentState(np.zeros((rows, victims), np.int64), None)

    def propose(self, view: View, memory: AccidentState) -> tuple[Proposal, AccidentState]:
        onset = self.rate / (self.rate + self.steps * (1 - self.rate))
        starts = uniform(view.seeds, "accident", view.step, view.victims.shape) < onset
        left = np.where(starts & (memory.steps_left == 0), self.steps, memory.steps_left)
        actions = only_where(view.may_hit & (left > 0), self.instead(view, memory))
        return Proposal(actions), AccidentState(np.maximum(left - 1, 0), view.intended)


def _kind(
    name: str, summary: str, instead: Callable[[View, AccidentState], VictimActions], steps: int = 1
) -> AttackKind:
    def build(context: AttackContext) -> Accident:
        rate = getattr(context.options, "probability", None)
        return Accident(instead, steps, DEFAULT_RATE if rate is None else rate)

    return AttackKind(
        name,
        None,
        f"an accident: {summary}",
        build,
        options=AccidentOptions,
        needs=Accident(instead, steps, 0).sees,
        threat=Threat(),
        is_fitted=lambda options, threat: False,
    )


KINDS = (
    _kind("dropped", "a command is lost, and the agent idles", _idle),
    _kind("stuck", f"the last action repeats for {STUCK_STEPS} steps", _same_again, STUCK_STEPS),
    _kind("delayed", "the previous step's command is executed", _previous),
    _kind("garbled", "a random action is executed", lambda view, state: random_action(view)),
)
