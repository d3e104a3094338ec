"""A population of attackers that keeps up with the team that it helps to harden."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from turncoat.attacks.learned import fit
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import Design
from turncoat.attacks.learned.kinds import sparse_objective
from turncoat.attacks.target import Target
from turncoat.core.attack import Attack
from turncoat.core.seeds import episode_seeds

LEARNING = 2  # attackers that learn at any time
RETIRED = 12  # snapshots that the team still meets, so that it does not forget old tricks
LIFETIME = 3.0  # of a learning attacker, in default fits
SNAPSHOTS_PER_LIFE = 4
CLEAN_SHARE, RETIRED_SHARE = 0.15, 0.25  # of the team's rounds
VARIETY = 0.1  # the attackers' exploration when they meet the team


class Population:
    """`target.team` is the team as it learns: its weights change in place."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._design = Design(moves="swap", budget=target.threat.budget)
        self._fit_steps = fit.default_steps(target)
        self._rng = np.random.default_rng(episode_seeds(target.seed, "population", 1))
        self._retired: deque[LearnedAttack] = deque(maxlen=RETIRED)
        self._born = 0
        self._learning = [self._newborn() for _ in range(LEARNING)]
        self._latest = [attacker.snapshot() for attacker in self._learning]
        self._rounds = 0

    def learn(self) -> None:
        """One round for one attacker. An old one makes way for a fresh one with no habits."""
        index = self._rounds % LEARNING
        self._rounds += 1
        attacker = self._learning[index]
        # The first generation dies at different ages, so that the population is never all young.
        lifetime = (
            LIFETIME
            * self._fit_steps
            * min(1, (index + 1) / LEARNING + (self._born > LEARNING + index))
        )
        stage = attacker.steps * SNAPSHOTS_PER_LIFE // lifetime
        attacker.play_round(attacker.steps / self._fit_steps)
        self._latest[index] = attacker.snapshot()
        if attacker.steps * SNAPSHOTS_PER_LIFE // lifetime > stage:
            self._retired.append(self._latest[index])
        if attacker.steps >= lifetime:
            self._learning[index] = self._newborn()

    def opposition(self) -> dict[str, Any]:
        """The attack and threat of the team's next round."""
        draw = self._rng.random()
        if draw < CLEAN_SHARE:
            return {}
        pool = self._retired if self._retired and draw > 1 - RETIRED_SHARE else self._latest
        chosen = pool[self._rng.integers(len(pool))]
        target = self._target
        hit_rate = (target.threat.budget or 0) / (target.baseline.length * target.spec.n_agents)
        attack: Attack = replace(chosen, exploration=VARIETY, random_hit_rate=hit_rate)
        return {"attack": attack, "threat": replace(target.threat, draws_budget=True)}

    def _newborn(self) -> fit.Sparring:
        self._born += 1
        target = replace(self._target, seed=int(self._rng.integers(2**62)))
        settings = fit.scaled_to(fit.SETTINGS, self._fit_steps, target)
        return fit.Sparring(target, self._design, sparse_objective(target), settings)
