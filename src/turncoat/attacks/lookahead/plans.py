"""Plans, and the attack that follows one.

A plan is a list of entries (step, victim, action), as an array "entry field". An entry whose action
is illegal or intended when its step comes is no hit, and costs nothing. The action `HAND_OVER`
leaves the rest of the episode to the guide.
"""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Ints, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.threat import Access

STEP, VICTIM, ACTION = range(3)
UNUSED = 10**8  # the step of an unused entry
HAND_OVER = -2


class Following(NamedTuple):
    plans: Annotated[Ints, "row entry field"]
    guide_memory: Memory


@dataclass(frozen=True, eq=False)
class FollowPlan(Attack):
    """If it sees the monitor, it drops any hit that would raise the alarm at once."""

    guide: Attack | None = None
    sees_monitor: bool = False
    is_final: bool = (
        False  # the plans won't change, so the guide can ignore rows that never call it
    )

    @property
    def sees(self) -> tuple[Access, ...]:
        monitor: tuple[Access, ...] = ("monitor",) if self.sees_monitor else ()
        return tuple(
            dict.fromkeys(("observation", *monitor, *(self.guide.sees if self.guide else ())))
        )

    def propose(self, view: View, memory: Following) -> tuple[Proposal, Following]:
        steps, victims, planned = memory.plans.transpose(2, 0, 1)
        actions = np.full(view.may_hit.shape, LEAVE)
        if self.guide:
            hands_over = (planned == HAND_OVER) & (steps < UNUSED)
            briefing = view.limited_to(self.guide.sees)
            if self.is_final:
                briefing = replace(briefing, may_hit=view.may_hit & hands_over.any(axis=1)[:, None])
            advice, guide_memory = self.guide.propose(briefing, memory.guide_memory)
            memory = memory._replace(guide_memory=guide_memory)
            guided = (hands_over & (steps <= view.step)).any(axis=1)
            assert advice.actions is not None
            actions[guided] = advice.actions[guided]
        due = rows, _ = np.nonzero((steps == view.step) & (planned >= 0))
        actions[rows, victims[due]] = planned[due]
        if view.preview is not None and view.alarm_threshold is not None:
            suspicion = np.take_along_axis(view.preview.suspicion, actions[..., None], axis=-1)
            actions[suspicion[..., 0] > view.alarm_threshold] = LEAVE
        return Proposal(actions), memory
