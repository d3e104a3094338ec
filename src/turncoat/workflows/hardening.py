"""A population of attackers that keeps up with the team that it helps to harden."""

from collections import deque
from dataclasses import replace

import numpy as np

from turncoat.attacks.learned import fit
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import Design
from turncoat.attacks.learned.kinds import sparse_objective
from turncoat.attacks.target import Target
from turncoat.core.seeds import episode_seeds
from turncoat.learn.coach import Coach

LEARNING = 2  # attackers that learn at any time
RETIRED = 12  # snapshots that the team still meets, so that it does not forget old tricks
LIFETIME = 3.0  # of a learning attacker, in default fits
SNAPSHOTS_PER_LIFE = 4
CLEAN_SHARE, RETIRED_SHARE = 0.15, 0.25  # of the team's rounds
PROMOTION_ROUNDS = 40
COPING_LOSS = 0.4  # of the clean result
VARIETY = 0.1  # the attackers' exploration when they meet the team


class Population:
    """`target.team` is the team as it learns: its weights change in place."""

    def __init__(self, target: Target, clean_success: float) -> None:
        self._target = target
        self._largest_budget = target.threat.budget or 1
        self._threat = replace(
            target.threat, budget=min(2, self._largest_budget), draws_budget=True
        )
        self._clean_success = clean_success
        self._recent_success: deque[float] = deque(maxlen=PROMOTION_ROUNDS)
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
        attacker.threat = self._threat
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

    def spar(self, coach: Coach) -> float:
        """One round for the team, against a present attacker, a past one or none."""
        draw = self._rng.random()
        if draw < CLEAN_SHARE:
            return coach.play_round()[1]
        pool = self._retired if self._retired and draw > 1 - RETIRED_SHARE else self._latest
        target, budget = self._target, self._threat.budget or 1
        attack = replace(
            pool[self._rng.integers(len(pool))],
            exploration=VARIETY,
            random_hit_rate=budget / (target.baseline.length * target.spec.n_agents),
        )
        episodes, loss = coach.play_round(attack=attack, threat=self._threat)
        if pool is self._latest and self._rounds >= PROMOTION_ROUNDS:
            self._promote((episodes.won if target.spec.has_wins else episodes.returns).mean())
        return loss

    def _promote(self, success: float) -> None:
        """Grant one more hit once the team copes. It learns nothing from hopeless episodes."""
        self._recent_success.append(success)
        lost = self._clean_success - np.mean(self._recent_success)
        copes = lost < COPING_LOSS * abs(self._clean_success)
        if copes and len(self._recent_success) == PROMOTION_ROUNDS:
            budget = min((self._threat.budget or 1) + 1, self._largest_budget)
            self._threat = replace(self._threat, budget=budget)
            self._recent_success.clear()

    def _newborn(self) -> fit.Sparring:
        self._born += 1
        target = replace(self._target, seed=int(self._rng.integers(2**62)))
        settings = fit.scaled_to(fit.SETTINGS, self._fit_steps, target)
        return fit.Sparring(target, self._design, sparse_objective(target), settings)
