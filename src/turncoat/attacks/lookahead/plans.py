"""Plans, and the attack that follows one.

A plan is a script, with one more entry at its end: from that entry's step on, the guide decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.script.playback import script_access, unalarming
from turncoat.attacks.scripts import STEP, Script, scripted_actions, stacked
from turncoat.core.arrays import Bools, Ints, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.seeds import derive, scramble
from turncoat.core.threat import Access

UNUSED = -1  # the step of an unused entry
HAND_OVER = -1  # the index of the entry that hands over


def as_plans(scripts: Sequence[Script], entries: int) -> Annotated[Ints, "plan entry field"]:
    """With room for this many entries at least. None of them hands over."""
    table = stacked(scripts)
    room = max(entries - table.shape[1], 0) + 1
    return np.pad(table, ((0, 0), (0, room), (0, 0)), constant_values=UNUSED)


def only_guide(entries: int, step: int) -> Annotated[Ints, "entry field"]:
    """The plan that hands over on this step. With `UNUSED`, the plan that does nothing."""
    plan = np.full((entries, 3), UNUSED)
    plan[HAND_OVER] = step, 0, 0
    return plan


def from_step(
    plans: Annotated[Ints, "... entry field"], step: int
) -> Annotated[Ints, "... entry field"]:
    """What is left of the plans."""
    plans = plans.copy()
    steps = plans[..., STEP]
    starts = steps[..., HAND_OVER]
    starts[starts != UNUSED] = np.maximum(starts[starts != UNUSED], step)
    steps[steps < step] = UNUSED
    return plans


def is_first(plans: Annotated[Ints, "row plan entry field"]) -> Annotated[Bools, "row plan"]:
    """False for a plan that has the same entries as an earlier one of its row."""
    codes = (plans + 1).astype(np.uint64) @ derive(np.zeros(1, np.uint64), "fields", np.arange(3))
    digests = scramble(codes).sum(axis=-1, where=plans[..., STEP] != UNUSED)
    order = digests.argsort(axis=1, kind="stable")
    ordered = np.take_along_axis(digests, order, axis=1)
    first = np.ones(digests.shape, bool)
    np.put_along_axis(first, order[:, 1:], ordered[:, 1:] != ordered[:, :-1], axis=1)
    return first


class Following(NamedTuple):
    plans: Annotated[Ints, "row entry field"]
    guide_memory: Memory


@dataclass(frozen=True, eq=False)
class FollowPlan(Attack):
    guide: Attack | None = None
    hides: bool = False  # it drops any entry that would raise the alarm at once
    is_final: bool = False  # the plans won't change, so the guide ignores rows that never call it
    sees_intended: bool = False  # which some of a box's candidates need

    @property
    def sees(self) -> tuple[Access, ...]:
        own = script_access(self.hides, self.sees_intended)
        return tuple(dict.fromkeys((*own, *(self.guide.sees if self.guide else ()))))

    def propose(self, view: View, memory: Following) -> tuple[Proposal, Following]:
        scripts, starts = memory.plans[:, :HAND_OVER], memory.plans[:, HAND_OVER, STEP, None]
        quiet = unalarming(view)
        actions = scripted_actions(view, scripts, quiet & view.may_hit[..., None])
        if view.preview is not None:
            # Whoever is hit falls silent, so hitting every observer at once goes unheard.
            bold = scripted_actions(view, scripts, view.legal & view.may_hit[..., None])
            is_heard = np.count_nonzero(view.preview.step_scores, axis=(2, 3)) > 0
            is_heard[:, view.victims] &= bold == LEAVE
            actions = np.where(is_heard.any(axis=1, keepdims=True), actions, bold)
        calls_guide = view.may_hit & (starts != UNUSED)
        if self.guide and (calls_guide.any() or not self.is_final):
            # A guide that knows no monitor then chooses among the quiet actions.
            legal = np.where(quiet.any(axis=2, keepdims=True), quiet, view.legal)
            may_hit = calls_guide if self.is_final else view.may_hit
            briefing = replace(view, legal=legal, may_hit=may_hit).limited_to(self.guide.sees)
            advice, guide_memory = self.guide.propose(briefing, memory.guide_memory)
            memory = memory._replace(guide_memory=guide_memory)
            if advice.actions is not None:
                advised = view.as_numbers(advice.actions)
                guided = calls_guide & (starts <= view.step) & (actions == LEAVE)
                guided &= (quiet & (advised[..., None] == np.arange(quiet.shape[2]))).any(2)
                actions = np.where(guided, advised, actions)
        return Proposal(actions), memory
