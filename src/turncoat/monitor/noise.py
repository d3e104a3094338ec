"""Noise injection: a few random actions in the episodes that predictors learn from."""

from dataclasses import dataclass
from typing import Self

from turncoat.core.arrays import Memory
from turncoat.core.attack import Attack, Proposal, View, only_where
from turncoat.core.seeds import uniform
from turncoat.core.threat import Access

ACTIONS_PER_EPISODE = 2
HIGHEST_PROBABILITY = 0.1


@dataclass(frozen=True)
class NoiseInjection(Attack):
    probability: float  # for each agent and step

    @classmethod
    def for_episodes(cls, length: float, agents: int) -> Self:
        return cls(min(ACTIONS_PER_EPISODE / length / agents, HIGHEST_PROBABILITY))

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation",)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        when = uniform(view.seeds, "when", view.step, view.victims.shape)
        actions = view.spec.action_space.draw(view.legal, view.seeds, "what", view.step)
        return Proposal(only_where(when < self.probability, actions)), None
