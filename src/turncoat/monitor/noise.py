"""Noise injection: a few random actions in the episodes that predictors learn from."""

from dataclasses import dataclass

import numpy as np

from turncoat.core.arrays import Memory
from turncoat.core.attack import Attack, Proposal, View, only_where
from turncoat.core.env import EnvSpec
from turncoat.core.seeds import derive, uniform
from turncoat.core.threat import Access

ACTIONS_PER_EPISODE = 2
HIGHEST_PROBABILITY = 0.1
BURST_ACTIONS_PER_EPISODE, LONGEST_BURST = 8, 12


def noise_for(spec: EnvSpec, length: float) -> Attack:
    """For episodes of about this length."""
    actions = BURST_ACTIONS_PER_EPISODE if spec.box else ACTIONS_PER_EPISODE
    probability = min(actions / length / spec.n_agents, HIGHEST_PROBABILITY)
    return BurstInjection(probability) if spec.box else NoiseInjection(probability)


@dataclass(frozen=True)
class NoiseInjection(Attack):
    probability: float  # for each agent and step

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation",)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        when = uniform(view.seeds, "when", view.step, view.victims.shape)
        actions = view.spec.action_space.draw(view.legal, view.seeds, "what", view.step)
        return Proposal(only_where(when < self.probability, actions)), None


@dataclass(frozen=True)
class BurstInjection(Attack):
    """For a box: one wrong aim, held for several steps.

    A continuous action is best forecast by the last one. Without bursts to learn from, observers
    would be surprised by a traitor's first hit, and expect all the others.
    """

    probability: float  # for each agent and step

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation", "intended")

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        box = view.spec.box
        assert box is not None and view.intended is not None
        length_draw, phase = uniform(view.seeds, "bursts", 0, (2,)).T
        length = ((LONGEST_BURST + 1) ** length_draw).astype(int)
        seeds = derive(view.seeds, "burst", (view.step + (phase * length).astype(int)) // length)
        when, kind, which, share = uniform(seeds, "how", 0, (4, len(view.victims))).swapaxes(0, 1)
        # A third are relative to the intended action, and a sixth are any point.
        numbers = np.where(kind < 1 / 3, box.negated + 2 * which, 1 + (box.negated - 1) * which)
        aims = box.points(numbers.astype(int), view.intended, view.victims)
        aims = np.where(kind[..., None] > 5 / 6, box.draw(view.legal, seeds, "what", 0), aims)
        aims = view.intended + np.minimum(3 * share, 1)[..., None] * (aims - view.intended)
        return Proposal(only_where(when < self.probability, aims.astype(np.float32))), None
