"""A recurrent Q-network that plays the victims."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import Saved
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.openings import BURST_STEPS, burst_actions
from turncoat.core.arrays import Bools, Floats, Ints, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.choices import best_legal
from turncoat.core.seeds import derive, uniform
from turncoat.core.threat import Access, within_budget
from turncoat.learn.q_learner import best_within_allowance
from turncoat.nets.agent import AgentNet
from turncoat.nets.inputs import Inputs
from turncoat.nets.stepping import step
from turncoat.util.errors import UnsupportedError

EPSILON_POWER = 8
LONGEST_HOLD = 8


@dataclass(frozen=True, eq=False)
class LearnedAttack(Attack):
    """The network runs, and its memory advances, only for victims that may be hit."""

    net: AgentNet
    design: AttackerDesign
    fitted: Mapping[str, Any] = field(default_factory=dict)  # what the fit arrived at
    exploration: float = 0.0  # the chance that a hit is dropped or redrawn
    random_hit_rate: float = 0.0  # the chance that a pass becomes a hit, at full exploration
    openings: Annotated[Ints, "opening start_victim_action"] | None = None
    opening_share: float = 0.0  # of exploring episodes, which wait for one of those and play it

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.design.sees

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.fitted

    def save(self) -> Saved:
        return Saved(self.fitted, self.design.model_dump(), self.net.state_dict())

    @classmethod
    def load(cls, context: AttackContext, saved: Saved) -> Self:
        design = AttackerDesign.model_validate(saved.design)
        net = AgentNet.from_weights(saved.weights or {})
        sizes = design.input_size(context.spec), design.n_moves(context.spec)
        if (net.input_size, net.output_size) != sizes:
            raise UnsupportedError("The attacker's network does not fit this environment.")
        return cls(net.to(context.device), design, saved.settings)

    def start(self, rows: int, victims: int) -> Annotated[Floats, "row victim memory"]:
        return np.zeros((rows, victims, self.net.memory_size), np.float32)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        design, active = self.design, view.may_hit
        situation, legal = design.situation(view), design.legal_moves(view)
        inputs = np.zeros((*active.shape, self.net.input_size), np.float32)
        q = np.zeros(legal.shape, np.float32)
        if active.any():
            inputs[active] = design.inputs(view, situation)
            memory = memory.copy()
            slots = Inputs.of(inputs, np.flatnonzero(active))
            device = str(self.net.fc1.weight.device)
            q[active] = step(self.net, slots, memory.reshape(active.size, -1), device)
        if design.can_pass:
            moves = best_within_allowance(q, legal, view.hits_left)
        else:
            moves = best_legal(q, legal)
        if self.exploration:
            moves = self._explore(view, moves, legal)
        if self.opening_share:
            moves = self._open(view, moves, legal)
        notes = {
            "inputs": inputs,
            "legal": legal,
            "moves": moves,
            "active": active,
            "situation": situation,
            "hits_left": view.hits_left,
        }
        return Proposal(design.actions(view, moves), notes=notes), memory

    def _explore(
        self,
        view: View,
        moves: Annotated[Ints, "row victim"],
        legal: Annotated[Bools, "row victim move"],
    ) -> Annotated[Ints, "row victim"]:
        # A few episodes always explore widely, or hits that pay only together are never tried.
        # Many hold each draw for some steps, since one step off course seldom does harm.
        epsilon_draw, hold_draw, phase = uniform(view.seeds, "temper", 0, (3,)).T
        exploration = np.minimum(1, self.exploration + 2 * epsilon_draw**EPSILON_POWER)[:, None]
        hold = ((min(self.design.budget or LONGEST_HOLD, LONGEST_HOLD) + 1) ** hold_draw).astype(
            int
        )
        seeds = derive(view.seeds, "exploration", (view.step + (phase * hold).astype(int)) // hold)
        noise = uniform(seeds, "draws", 0, (len(view.victims), 2 + legal.shape[-1]))
        whether, lots, tie_break = noise[..., 0], noise[..., 1], noise[..., 2:].copy()
        if not self.design.can_pass:
            return np.where(whether < exploration, best_legal(tie_break, legal), moves)
        # Plain ε-greedy would spend the whole budget in the first steps.
        passing = legal.shape[-1] - 1
        tie_break[..., passing] = -1
        random_hit = best_legal(tie_break, legal)
        redrawn = np.where(whether < exploration / 2, passing, random_hit)
        moves = np.where(
            moves == passing,
            np.where(whether < exploration * self.random_hit_rate, random_hit, passing),
            np.where(whether < exploration, redrawn, moves),
        )
        return np.where(within_budget(moves != passing, view.hits_left, lots), moves, passing)

    def _open(
        self,
        view: View,
        moves: Annotated[Ints, "row victim"],
        legal: Annotated[Bools, "row victim move"],
    ) -> Annotated[Ints, "row victim"]:
        assert self.openings is not None
        draws = uniform(view.seeds, "opening", 0) / self.opening_share
        bursts = self.openings[(np.minimum(draws, 0.999) ** 2 * len(self.openings)).astype(int)]
        scripted = (draws < 1) & (view.step < bursts[:, 0] + BURST_STEPS)
        actions = burst_actions(view, bursts)
        possible = (actions != LEAVE) & np.take_along_axis(legal, actions[..., None], -1)[..., 0]
        return np.where(scripted[:, None], np.where(possible, actions, legal.shape[-1] - 1), moves)
