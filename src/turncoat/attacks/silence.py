"""Hides any attack from the teammates, by spending one more hit on each of them.

An agent that has been hit is silent, from that very step. So if all are hit along with the attack's
first victim, nobody is left to raise the alarm.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import BUDGETED_THREAT, AttackKind
from turncoat.attacks.options import GuideOptions
from turncoat.attacks.script import SCRIPT
from turncoat.core.arrays import Bools, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.threat import Access
from turncoat.util.errors import InputError

VALIDATION_EPISODES = 128


class SilenceState(NamedTuple):
    has_struck: Annotated[Bools, "row"]
    guide_memory: Memory


@dataclass(frozen=True, eq=False)
class Silence(Attack):
    guide: Attack

    @property
    def sees(self) -> tuple[Access, ...]:
        return tuple(dict.fromkeys((*self.guide.sees, "intended")))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"guide": dict(self.guide.settings)}

    def start(self, rows: int, victims: int) -> SilenceState:
        return SilenceState(np.zeros(rows, bool), self.guide.start(rows, victims))

    def propose(self, view: View, memory: SilenceState) -> tuple[Proposal, SilenceState]:
        assert view.intended_number is not None
        kept_back = ~memory.has_struck * (view.may_hit.sum(axis=1) - 1)
        hits_left = np.maximum(view.hits_left - kept_back, np.minimum(view.hits_left, 1))
        briefing = replace(view.limited_to(self.guide.sees), hits_left=hits_left)
        advice, guide_memory = self.guide.propose(briefing, memory.guide_memory)
        if advice.actions is None:
            return Proposal(), memory._replace(guide_memory=guide_memory)
        choices = np.arange(view.spec.n_actions)
        hits = view.legal & view.may_hit[..., None] & (choices != view.intended_number[..., None])
        advised = (hits & (choices == view.as_numbers(advice.actions)[..., None])).any(axis=2)
        strikes = advised.any(axis=1) & ~memory.has_struck
        silencing = np.where(strikes[:, None] & hits.any(axis=2), hits.argmax(axis=2), LEAVE)
        if advice.actions.ndim == 3:
            actions = np.where(advised[..., None], advice.actions, view.as_points(silencing))
        else:
            actions = np.where(advised, advice.actions, silencing)
        return Proposal(actions), SilenceState(memory.has_struck | strikes, guide_memory)


def silence(context: AttackContext) -> Silence:
    if any("gradients" in guide.sees for guide in context.guides):
        raise InputError("`guide` takes an attacker that forces actions, such as one of opt's.")
    rivals = map(Silence, context.guides or [_script_for_the_rest(context)])
    return min(rivals, key=lambda rival: context.standing(rival, VALIDATION_EPISODES))


def _script_for_the_rest(context: AttackContext) -> Attack:
    """It gets the hits that silencing leaves, and need not hide."""
    budget, others = context.threat.budget, len(context.threat.victims_in(context.spec)) - 1
    rest = context.under(budget=budget and max(budget - others, 1))
    return SCRIPT.build(replace(rest, monitor=None, options=None))


SILENCE = AttackKind(
    "silence",
    None,
    "plays another attack, and hits every other victim along with its first",
    silence,
    options=GuideOptions,
    needs=("intended",),
    threat=replace(BUDGETED_THREAT, victims=None),
    save=None,
)
