"""What a learning attacker explores with, beside ε: the attacks that others found, and waiting.

Random exploration meets a good attack too seldom to learn from it. Nor does it show what waiting
is worth: an ε-greedy attacker keeps a hit for later mostly in episodes that it is playing at
random, so a kept hit looks wasted, and it settles for the first hit that does any harm.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.script import ScriptAttack, find_script
from turncoat.attacks.scripts import STEP, Script, scripts_of
from turncoat.core.arrays import Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.seeds import uniform
from turncoat.core.threat import Access, Threat, within_budget

SEARCH_SHARE = 0.15  # of a fit's length, spent beforehand on a search for scripts
SEARCH_BUDGET = 4  # for that search, where a penalty takes the place of a budget
KEPT_SCRIPTS = 3
GUIDED_SHARE, WAITING_SHARE = 0.3, 0.25  # of the episodes, each drawn by itself
HANDOVER_SHARE = 0.3  # of the guided episodes, in which the attacker takes over at a random step


class Guides(NamedTuple):
    scripts: Sequence[Script] = ()  # the best first
    attacks: Sequence[Attack] = ()  # that look at the episode, and need no more than the design

    @classmethod
    def of(cls, context: AttackContext, design: AttackerDesign, steps: float) -> "Guides":
        """A brief search picks among the guides' scripts, or else finds some."""
        searches = context.guides or (design.moves == "swap" and not design.watches_monitor)
        if design.moves == "timing" or context.threat.budget == 0 or not searches:
            return cls()
        budget = context.threat.budget or SEARCH_BUDGET
        search = replace(
            context.under(budget=budget, draws_budget=False),
            monitor=context.monitor if design.watches_monitor else None,
        )
        found = find_script(search, SEARCH_SHARE * steps).scripts
        if context.threat.budget is None:  # nothing would stop their spare entries
            found = [script[:budget] for script in found]
        scripts = [*found[:1], *scripts_of(context.guides)[:1], *found[1:KEPT_SCRIPTS]]
        access = Threat(access=design.sees)
        attacks = [
            guide
            for guide in context.guides
            if not isinstance(guide, ScriptAttack) and all(map(access.allows, guide.sees))
        ]
        return cls([script for script in scripts if len(script)], attacks)


@dataclass(frozen=True, eq=False)
class GuidedExplorer(Attack):
    """Some episodes wait for a random step, and some follow a guide. The rest are `attack`'s."""

    attack: LearnedAttack
    guides: Guides
    length: float  # of a clean episode

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.attack.sees

    def start(self, rows: int, victims: int) -> Memory:
        return tuple(each.start(rows, victims) for each in (self.attack, *self.guides.attacks))

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        design, (scripts, attacks) = self.attack.design, self.guides
        own, own_memory = self.attack.propose(view, memory[0])
        assert own.notes is not None
        guided, which, waits, wait, hands_over, handover = uniform(view.seeds, "guide", 0, (6,)).T
        may_wait = bool(design.budget and (design.can_pass or scripts or attacks))
        waiting = may_wait & (waits < WAITING_SHARE) & (view.step < wait * self.length - 1)
        following = (guided < GUIDED_SHARE) & (
            (hands_over > HANDOVER_SHARE) | (view.step < handover * self.length)
        )

        # The better scripts are drawn more often. A guide that looks gets as much as the best.
        chosen = [*attacks, *(ScriptAttack([script]) for script in scripts)]
        weights = np.append(np.ones(len(attacks)), 1 / np.arange(1, len(scripts) + 1)).cumsum()
        drawn = np.searchsorted(weights, which * weights.max(initial=0))
        shown = replace(
            view, started=view.started & ~waiting, may_hit=view.may_hit & ~waiting[:, None]
        )
        advice, steered, memories = np.full(view.may_hit.shape, LEAVE), waiting.copy(), []
        for index, guide in enumerate(chosen):
            rows = following & (drawn == index) & ~waiting
            if index < len(attacks):
                proposal, kept = guide.propose(shown.limited_to(guide.sees), memory[1 + index])
                memories.append(kept)
            elif view.step <= scripts[index - len(attacks)][:, STEP].max():
                proposal, _ = guide.propose(view, None)
            else:
                continue
            if proposal.actions is not None:
                advice[rows] = view.as_numbers(proposal.actions)[rows]
                steered |= rows

        moves = design.moves_for(advice, own.notes["legal"])
        if design.can_pass:
            passing = design.n_moves(view.spec) - 1
            lots = uniform(view.seeds, "guide's lots", view.step, moves.shape[1:])
            moves = np.where(within_budget(moves != passing, view.hits_left, lots), moves, passing)
        moves = np.where(steered[:, None], moves, own.notes["moves"])
        notes = {**own.notes, "moves": moves}
        return Proposal(design.actions(view, moves), notes=notes), (own_memory, *memories)
