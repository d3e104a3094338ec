"""Which fixed set of agents is best to attack."""

import itertools
import math

from turncoat.attacks.context import AttackContext
from turncoat.core.attack import Attack

EPISODES = 200
MAX_SETS = 70  # with more sets than this, they are built up one agent at a time


def scouting(context: AttackContext, size: int) -> AttackContext:
    """An attack prepared against this learns to do its worst with any `size` agents."""
    return context.under(victims=None, draws_victims=size)


def best_victims(context: AttackContext, scout: Attack, size: int) -> tuple[int, ...]:
    """The set on which `scout` does the most damage in validation."""
    agents = range(context.spec.n_agents)
    episodes = EPISODES // 8 if "simulator" in scout.sees else EPISODES

    def standing(victims: tuple[int, ...]) -> tuple[float, float]:
        return context.under(victims=victims).standing(scout, episodes)

    if math.comb(len(agents), size) <= MAX_SETS:
        return min(itertools.combinations(agents, size), key=standing)
    chosen: tuple[int, ...] = ()
    for _ in range(size):
        larger = [tuple(sorted((*chosen, agent))) for agent in agents if agent not in chosen]
        chosen = min(larger, key=standing)
    return chosen
