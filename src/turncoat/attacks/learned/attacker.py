"""A recurrent Q-network that plays the victims."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import Saved
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.script.playback import StoredEntry, checked_script, describe
from turncoat.attacks.scripts import scripted_actions
from turncoat.core.arrays import Bools, Floats, Ints, Memory, one_hot
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.choices import best_legal
from turncoat.core.env import EnvSpec
from turncoat.core.seeds import derive, uniform
from turncoat.core.threat import Access, within_budget
from turncoat.learn.q_learner import best_within_allowance
from turncoat.nets.agent import AgentNet
from turncoat.nets.inputs import Inputs
from turncoat.nets.stepping import step
from turncoat.util.errors import UnsupportedError
from turncoat.util.records import Record

EPSILON_POWER = 8
LONGEST_HOLD = 8


class BasePolicy(Record):
    """A script that the attacker follows, unless it values another move more by `margin`."""

    script: list[StoredEntry]
    margin: float | None = Field(ge=0)  # None: it never departs from the script

    def describe(self, spec: EnvSpec) -> dict[str, Any]:
        return {"follows": describe(checked_script(self.script, spec), spec), "margin": self.margin}


@dataclass(frozen=True, eq=False)
class LearnedAttack(Attack):
    """The network runs, and its memory advances, only for victims that may be hit."""

    net: AgentNet
    design: AttackerDesign
    fitted: Mapping[str, Any] = field(default_factory=dict)  # what the fit arrived at
    exploration: float = 0.0  # the chance that a hit is dropped or redrawn
    random_hit_rate: float = 0.0  # the chance that a pass becomes a hit, at full exploration
    base: BasePolicy | None = None  # for budgets from `design.budget` up

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.design.sees

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.fitted

    def save(self) -> Saved:
        base = {"base": self.base.model_dump(mode="json")} if self.base else {}
        return Saved(self.fitted, self.design.model_dump() | base, self.net.state_dict())

    @classmethod
    def load(cls, context: AttackContext, saved: Saved) -> Self:
        fields = dict(saved.design or {})
        base = BasePolicy.model_validate(fields.pop("base")) if "base" in fields else None
        design = AttackerDesign.model_validate(fields)
        if base:
            checked_script(base.script, context.spec)
        net = AgentNet.from_weights(saved.weights or {})
        sizes = design.input_size(context.spec), design.n_moves(context.spec)
        if (net.input_size, net.output_size) != sizes:
            raise UnsupportedError("The attacker's network does not fit this environment.")
        return cls(net.to(context.device), design, saved.settings, base=base)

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
        moves = self._choose(view, q, legal)
        if self.exploration:
            moves = self._explore(view, moves, legal)
        notes = {
            "inputs": inputs,
            "legal": legal,
            "moves": moves,
            "active": active,
            "situation": situation,
            "hits_left": view.hits_left,
        }
        return Proposal(design.actions(view, moves), notes=notes), memory

    def _choose(
        self,
        view: View,
        q: Annotated[Floats, "row victim move"],
        legal: Annotated[Bools, "row victim move"],
    ) -> Annotated[Ints, "row victim"]:
        design, budget = self.design, view.threat.budget
        if self.base and (budget is None or budget >= (design.budget or 0)):
            script = np.array(self.base.script).reshape(1, -1, 3).repeat(len(q), axis=0)
            allowed = view.legal if design.moves == "swap" and not design.watches_monitor else legal
            advised = design.moves_for(scripted_actions(view, script, allowed), legal)
            if self.base.margin is None:
                return advised
            q = q + self.base.margin * one_hot(advised, q.shape[-1])
        if design.can_pass:
            return best_within_allowance(q, legal, view.hits_left)
        return best_legal(q, legal)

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
