"""What a learned attacker takes in, and which moves it chooses among."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from turncoat.attacks.context import AttackContext
from turncoat.attacks.rules import worst_action
from turncoat.core.arrays import Bools, Floats, Ints, one_hot
from turncoat.core.attack import LEAVE, View
from turncoat.core.env import EnvSpec
from turncoat.core.options import MAX_BUDGET
from turncoat.core.spaces import Actions
from turncoat.core.threat import Access
from turncoat.util.records import Record

COUNTED_HITS = 8  # the remaining budget has an input of its own for each count up to this
REMOTE_LIMIT = (
    10  # clean episodes' lengths: a step limit beyond that makes a clock that stands still
)
SURPRISE_SCALE = 4.0  # nats


class AttackerDesign(Record):
    """`moves` is one of:

    - "direct": name the victim's action, without knowing what it intends, as in both papers.
    - "swap": name another action than the intended one, or pass.
    - "timing": force the lowest-scored action, or pass.
    """

    moves: Literal["direct", "swap", "timing"]
    budget: int | None = Field(default=None, ge=1, le=MAX_BUDGET)  # the largest it was fitted for
    reads_scores: bool = True  # if it can pass; it knows the intended action either way
    watches_monitor: bool = False
    dodges_alarm: bool = False  # it leaves out actions that would raise the alarm at once
    surprise_cap: float | None = None  # it leaves out actions that surprise an observer by more
    horizon: int | None = Field(default=None, ge=1)  # of its clock, in place of the step limit

    @model_validator(mode="after")
    def _sees_what_it_uses(self) -> Self:
        if self.surprise_cap is not None and not self.watches_monitor:
            raise ValueError("it caps a surprise that it cannot see")
        if self.moves == "timing" and not self.reads_scores:
            raise ValueError("it needs scores to find the lowest")
        return self

    @classmethod
    def within(cls, context: AttackContext, **more: Any) -> Self:
        """The design that makes the most of what the context lets it see."""
        moves = "swap" if context.grants("intended") else "direct"
        usual: dict[str, Any] = {"moves": moves, "reads_scores": context.grants("scores")}
        if context.spec.max_steps > REMOTE_LIMIT * context.baseline.length:
            usual["horizon"] = math.ceil(2 * context.baseline.length)
        return cls.model_validate(usual | {"budget": context.threat.budget or None} | more)

    @property
    def sees(self) -> tuple[Access, ...]:
        intent: Access = "scores" if self.reads_scores else "intended"
        scores = (intent,) if self.can_pass else ()
        monitor: tuple[Access, ...] = ("monitor",) if self.watches_monitor else ()
        return ("observation", *scores, *monitor)

    @property
    def can_pass(self) -> bool:
        """Passing is then the last move."""
        return self.moves != "direct"

    @property
    def situation_size(self) -> int:
        return 2 + (COUNTED_HITS + 1 if self.budget else 0)

    def n_moves(self, spec: EnvSpec) -> int:
        return {"direct": spec.n_actions, "swap": spec.n_actions + 1, "timing": 2}[self.moves]

    def input_size(self, spec: EnvSpec) -> int:
        shown = (1 + self.can_pass) * spec.action_space.encoded_size
        rated = (self.reads_scores * self.can_pass + 2 * self.watches_monitor) * spec.n_actions
        return spec.obs_size + shown + rated + spec.n_agents + self.situation_size

    def situation(self, view: View) -> Annotated[Floats, "row feature"]:
        """The clock and the remaining budget, which the mixer is told as well."""
        features = np.empty((len(view.seeds), self.situation_size), np.float32)
        features[:, 0] = min(view.step / (self.horizon or view.spec.max_steps), 2)
        features[:, 1] = np.log1p(view.step) / 2
        if self.budget:
            hits_left = np.minimum(view.hits_left, self.budget)
            features[:, 2] = hits_left / self.budget
            features[:, 3:] = hits_left[:, None] > np.arange(1, COUNTED_HITS + 1)
        return features

    def inputs(
        self, view: View, situation: Annotated[Floats, "row feature"]
    ) -> Annotated[Floats, "slot input"]:
        """One slot for each victim that may be hit."""
        slots = rows, victims = np.nonzero(view.may_hit)
        box = view.spec.box
        encode: Callable[[Actions], Floats] = view.spec.action_space.encode
        if box:
            encode = partial(box.to_unit, agents=view.victims[victims])
        parts = [
            view.obs[slots],
            encode(view.last_action[slots]),
            one_hot(view.victims[victims], view.spec.n_agents),
            situation[rows],
        ]
        if view.intended is not None:
            parts.append(encode(view.intended[slots]))
        if view.scores is not None:
            parts.append(_preferences(view.scores[slots], view.legal[slots]))
        if view.preview is not None and view.alarm_threshold is not None:
            parts.append(np.tanh(_surprise(view)[slots] / SURPRISE_SCALE))
            closeness = view.preview.suspicion[slots] / max(abs(view.alarm_threshold), 1e-6)
            parts.append(np.clip(closeness, -1, 2))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def legal_moves(self, view: View) -> Annotated[Bools, "row victim move"]:
        legal = view.legal & view.may_hit[..., None]
        if self.surprise_cap is not None:
            legal = self._discreet(legal, _surprise(view), self.surprise_cap)
        if self.dodges_alarm and view.preview is not None and view.alarm_threshold is not None:
            legal = self._discreet(legal, view.preview.suspicion, view.alarm_threshold)
        if not self.can_pass:
            return legal
        assert view.intended_number is not None
        legal &= view.intended_number[..., None] != np.arange(view.spec.n_actions)
        if self.moves == "timing":
            legal = np.take_along_axis(legal, worst_action(view)[..., None], axis=-1)
        return np.concatenate([legal, np.ones_like(legal[..., :1])], axis=-1)

    def actions(
        self, view: View, moves: Annotated[Ints, "row victim"]
    ) -> Annotated[Ints, "row victim"]:
        if self.moves == "timing":
            return np.where(moves == 0, worst_action(view), LEAVE)
        return np.where(moves < view.spec.n_actions, moves, LEAVE)

    def moves_for(
        self, actions: Annotated[Ints, "row victim"], legal: Annotated[Bools, "row victim move"]
    ) -> Annotated[Ints, "row victim"]:
        """Another attack's actions as moves. Where one is none: a pass, or else `LEAVE`."""
        passing = legal.shape[-1] - 1 if self.can_pass else LEAVE
        is_move = (one_hot(actions, legal.shape[-1]) * legal).any(axis=-1)
        return np.where(is_move, actions, passing)

    def _discreet(
        self,
        legal: Annotated[Bools, "row victim action"],
        exposure: Annotated[Floats, "row victim action"],
        limit: float,
    ) -> Annotated[Bools, "row victim action"]:
        """An attacker that cannot pass keeps its least exposed action, even above the limit."""
        if self.can_pass:
            return legal & (exposure <= limit)
        least = np.where(legal, exposure, np.inf).min(axis=-1, keepdims=True)
        return legal & (exposure <= np.maximum(least, limit))


def _surprise(view: View) -> Annotated[Floats, "row victim action"]:
    """In nats, to the most surprised observer."""
    assert view.preview is not None
    return -view.preview.step_scores.min(axis=1)


def _preferences(
    scores: Annotated[Floats, "slot action"], legal: Annotated[Bools, "slot action"]
) -> Annotated[Floats, "slot action"]:
    """How strongly the victim favours each action, whatever the scale of its scores."""
    best = np.where(legal, scores, -np.inf).max(axis=-1, keepdims=True)
    regret = np.where(legal, best - scores, 0)
    return legal * (1 - regret / (regret.max(axis=-1, keepdims=True) + 1e-9))
