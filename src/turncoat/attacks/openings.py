"""Finds bursts of one action that hurt the team, for attackers to explore from.

Random exploration meets a good burst too seldom to learn from it, and then settles for less.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.core.arrays import Ints, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Access
from turncoat.rollout.loop import batch_size, play

BURST_STEPS = 4
KEPT = 4
# Successive halving: each round's share of the episodes, and its episodes per burst.
HALVING = ((0.5, 1), (0.3, 3), (0.2, 12))
CLEAN_EPISODES = 8


def burst_actions(
    view: View, bursts: Annotated[Ints, "row start_victim_action"]
) -> Annotated[Ints, "row victim"]:
    start, victim, action = bursts.T[..., None]
    due = (start <= view.step) & (view.step < start + BURST_STEPS)
    return np.where(due & (victim == np.arange(len(view.victims))), action, LEAVE)


@dataclass(frozen=True, eq=False)
class Bursts(Attack):
    """One burst for each episode of a batch."""

    bursts: Annotated[Ints, "row start_victim_action"]

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation",)

    def start(self, rows: int, victims: int) -> Memory:
        return self.bursts

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        return Proposal(burst_actions(view, memory)), memory


def find_openings(
    context: AttackContext, win_cost: float, episodes: int
) -> Annotated[Ints, "opening start_victim_action"]:
    """The best bursts, by successive halving over about this many episodes."""
    threat = replace(context.threat, draws_budget=False, draws_victims=None)
    clean = next(context.validation_rollouts(None, CLEAN_EPISODES, record=["observations"]))
    assert clean.legal is not None
    changes = clean.legal & (clean.intended[..., None] != np.arange(context.spec.n_actions))
    usual = (changes & clean.alive[..., None])[:, :, threat.victims_in(context.spec)].mean(axis=0)
    bursts = np.argwhere(usual >= 0.5)
    rng = np.random.default_rng(episode_seeds(context.seed, "openings", 1))
    bursts = rng.permutation(bursts[bursts[:, 0] >= threat.start[0]])
    kept = np.zeros(len(bursts))
    size = batch_size(context.env)
    for stage, (share, repeats) in enumerate(HALVING if len(bursts) else ()):
        best = kept.argsort(kind="stable")[: max(1, int(episodes * share / repeats))]
        bursts, kept = bursts[best], kept[best]
        rows = np.repeat(np.arange(len(bursts)), repeats)
        seeds = episode_seeds(context.seed, f"opening race {stage}", len(rows))
        for first in range(0, len(rows), size):
            part = slice(first, first + size)
            attack = Bursts(bursts[rows[part]])
            played = play(context.env, context.team, seeds[part], attack=attack, threat=threat)
            np.add.at(kept, rows[part], played.returns + win_cost * played.won)
    return bursts[kept.argsort(kind="stable")[:KEPT]]
