"""The small rule that a sweep learns: whom to hit, in which situation, and with what."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.threat import Access
from turncoat.util.records import Record

# "since" counts the steps since the last hit. A number is a feature of the victim's observation.
Variable = Literal["agent", "step", "since", "intended"] | NonNegativeInt
# (step, agent, action). In a plan, an action of -n stands for `shifted(..., n)`.
Hit = tuple[int, int, int]
Hits = tuple[Hit, ...]


class Condition(Record):
    """That a variable lies between two inclusive bounds. None leaves a side open."""

    of: Variable
    low: float | None = None
    high: float | None = None

    def holds(self, values: Annotated[Floats | Ints, "..."]) -> Annotated[Bools, "..."]:
        low = -np.inf if self.low is None else self.low
        return (low <= values) & (values <= (np.inf if self.high is None else self.high))


class Trigger(Record):
    """A situation: one of these agents, or any, meets every condition."""

    agents: tuple[NonNegativeInt, ...] | None = None
    conditions: tuple[Condition, ...] = ()


class Choice(Record):
    action: int  # -n stands for the n-th legal action after the intended one
    conditions: tuple[Condition, ...] = ()


class Strike(Record):
    """One hit. Any of its triggers sets it off, and its first choice that applies is the action."""

    triggers: tuple[Trigger, ...] = Field(min_length=1)
    choices: tuple[Choice, ...] = Field(min_length=1)


class Tactic(Record):
    """Makes each strike once, and then starts again while hits are left."""

    strikes: tuple[Strike, ...] = ()
    in_order: bool = True  # a strike waits for those before it
    insists: bool = True  # a strike is made again if the victim intended that action anyway

    @classmethod
    def blind(cls, hits: Iterable[Sequence[int]]) -> Self:
        """Plays a fixed list of hits."""
        strikes = (
            Strike(
                triggers=(
                    Trigger(agents=(agent,), conditions=(Condition(of="step", low=at, high=at),)),
                ),
                choices=(Choice(action=action),),
            )
            for at, agent, action in hits
        )
        return cls(strikes=tuple(strikes), in_order=False)

    @property
    def conditions(self) -> list[Condition]:
        parts: list[Trigger | Choice] = []
        for strike in self.strikes:
            parts += [*strike.triggers, *strike.choices]
        return [condition for part in parts for condition in part.conditions]

    @property
    def sees(self) -> tuple[Access, ...]:
        shifts = any(choice.action < 0 for strike in self.strikes for choice in strike.choices)
        if shifts or any(condition.of == "intended" for condition in self.conditions):
            return ("observation", "intended")
        return ("observation",)

    def on_anyone(self) -> Self:
        """The same, on whichever agents the threat exposes."""

        def opened(strike: Strike) -> Strike:
            triggers = tuple(Trigger(conditions=each.conditions) for each in strike.triggers)
            return Strike(triggers=triggers, choices=strike.choices)

        return self.model_copy(update={"strikes": tuple(map(opened, self.strikes))})

    def simpler(self) -> Iterator[Self]:
        """Every tactic with one trigger, or one condition of a trigger, left out. Pauses stay."""
        for index, strike in enumerate(self.strikes):
            options = _each_left_out(strike.triggers) if len(strike.triggers) > 1 else []
            for place, trigger in enumerate(strike.triggers):
                options += [
                    _put(strike.triggers, place, Trigger(agents=trigger.agents, conditions=fewer))
                    for fewer in _each_left_out(trigger.conditions)
                    if all(each in fewer for each in trigger.conditions if each.of == "since")
                ]
            for triggers in options:
                strikes = _put(
                    self.strikes, index, Strike(triggers=triggers, choices=strike.choices)
                )
                yield self.model_copy(update={"strikes": strikes})


def _each_left_out(items: tuple) -> list[tuple]:
    return [items[:index] + items[index + 1 :] for index in reversed(range(len(items)))]


def _put(items: tuple, index: int, item: Record) -> tuple:
    return (*items[:index], item, *items[index + 1 :])


def legal_after(
    legal: Annotated[Bools, "... action"], intended: Annotated[Ints, "..."]
) -> Annotated[Ints, "... offset"]:
    """How many legal actions lie within 1, 2, ... places after the intended one, going round."""
    size = legal.shape[-1]
    around = (intended[..., None] + np.arange(1, size + 1)) % size
    return np.take_along_axis(legal, around, axis=-1).cumsum(axis=-1)


def shifted(
    legal: Annotated[Bools, "... action"],
    intended: Annotated[Ints, "..."],
    shift: Annotated[Ints, "..."],
) -> Annotated[Ints, "..."]:
    """The `shift`-th legal action after the intended one: a hit, wherever one can be made."""
    counts = legal_after(legal, intended)
    wanted = (shift - 1) % np.maximum(counts[..., -1] - 1, 1) + 1
    return (intended + 1 + (counts < wanted[..., None]).sum(axis=-1)) % legal.shape[-1]


class TacticMemory(NamedTuple):
    made: Annotated[Bools, "row strike"]
    tried: Annotated[Bools, "row strike"]  # on the last step
    hits_left: Annotated[Ints, "row"]  # before the last step
    last_hit: Annotated[Ints, "row"]


@dataclass(frozen=True, eq=False)
class TacticAttack(Attack):
    tactic: Tactic

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.tactic.sees

    def start(self, rows: int, victims: int) -> Memory:
        nothing = np.zeros((rows, len(self.tactic.strikes)), bool)
        return TacticMemory(nothing, nothing, np.zeros(rows, np.int64), np.zeros(rows, np.int64))

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        landed = memory.tried
        if self.tactic.insists:
            # Without seeing what was intended, only the budget tells whether a strike was a hit.
            landed = landed & (
                landed.cumsum(axis=1) <= (memory.hits_left - view.hits_left)[:, None]
            )
        last_hit = np.where(landed.any(axis=1), view.step - 1, memory.last_hit)
        made = memory.made | landed
        made &= ~made.all(axis=1, keepdims=True)
        tried = np.zeros_like(made)
        actions = np.full(view.may_hit.shape, LEAVE)
        for index, strike in enumerate(self.tactic.strikes):
            due = ~made[:, index]
            if self.tactic.in_order:
                due &= (made | tried)[:, :index].all(axis=1)
            if not due.any():
                continue
            since = np.where(tried.any(axis=1), 0, view.step - last_hit)
            wanted = _wanted(strike, view, since)
            possible = (wanted != LEAVE) & (actions == LEAVE) & due[:, None]
            tried[:, index] = possible.any(axis=1)
            rows = np.flatnonzero(tried[:, index])
            victims = possible[rows].argmax(axis=1)
            actions[rows, victims] = wanted[rows, victims]
        return Proposal(actions), TacticMemory(made, tried, view.hits_left, last_hit)


def _wanted(
    strike: Strike, view: View, since: Annotated[Ints, "row"]
) -> Annotated[Ints, "row victim"]:
    named = {
        "agent": view.victims,
        "step": np.array(view.step),
        "since": since[:, None],
        "intended": view.intended_number,
    }

    def meeting(conditions: Iterable[Condition]) -> Annotated[Bools, "row victim"]:
        met = view.may_hit
        for each in conditions:
            values = view.obs[..., each.of] if isinstance(each.of, int) else named[each.of]
            met = met & each.holds(np.asarray(values))
        return met

    triggered = np.zeros_like(view.may_hit)
    for trigger in strike.triggers:
        listed = [trigger.agents is None or agent in trigger.agents for agent in view.victims]
        triggered |= meeting(trigger.conditions) & listed
    actions = np.full(triggered.shape, LEAVE)
    for choice in strike.choices if triggered.any() else ():
        here = triggered & (actions == LEAVE) & meeting(choice.conditions)
        if choice.action >= 0:
            actions[here & view.legal[..., choice.action]] = choice.action
        else:
            assert view.intended_number is not None
            actions[here] = shifted(
                view.legal[here], view.intended_number[here], np.array(-choice.action)
            )
    return (
        actions
        if view.intended_number is None
        else np.where(actions == view.intended_number, LEAVE, actions)
    )
