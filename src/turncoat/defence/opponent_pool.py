"""A population of attackers that keeps up with the team that it helps to harden."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import opt
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.learned.opt import sparse_objective
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.learn.trainer import Trainer

LIFETIME = 0.6  # of a learning attacker, in default fits
RETIRED = 24  # attackers that the team still meets, so that it does not forget old tricks
SNAPSHOTS_PER_LIFE = 2
CLEAN_SHARE, RETIRED_SHARE = 0.1, 0.45  # of the team's rounds
LESSER_SHARE = 0.25  # of its attacked rounds, in which each episode draws a smaller budget
PROMOTION_ROUNDS = 30
COPING_HARM = 0.3
VARIETY = 0.1  # the attackers' exploration when they meet the team


@dataclass
class PoolEntry:
    attack: LearnedAttack
    harm: float = 1.0  # in its last round: 0 if the team did as well as clean, 1 if it lost all


class OpponentPool:
    """`target.team` is the team as it learns: its weights change in place.

    Of the two attackers that learn, one starts from nothing in each life and so has no habits. The
    other starts from the more harmful of the last two, and so goes deep.
    """

    def __init__(self, target: AttackContext, clean: float, floor: float) -> None:
        self._target, self._clean, self._floor = target, clean, floor
        self._largest_budget = target.threat.budget or 1
        self.budget = min(2, self._largest_budget)
        self._design = AttackerDesign(moves="swap", budget=self._largest_budget)
        self._lifetime = round(LIFETIME * opt.default_steps(target))
        self._rng = np.random.default_rng(episode_seeds(target.seed, "population", 1))
        self._retired: deque[PoolEntry] = deque(maxlen=RETIRED)
        self._recent_harm: deque[float] = deque(maxlen=PROMOTION_ROUNDS)
        self._learning = [self._newborn(), self._newborn()]
        self._latest = [PoolEntry(attacker.snapshot()) for attacker in self._learning]
        self._rounds = 0

    def learn(self) -> None:
        """One round for one attacker."""
        index = self._rounds % len(self._learning)
        self._rounds += 1
        attacker = self._learning[index]
        attacker.threat = replace(attacker.threat, budget=self.budget)
        stage = attacker.steps * SNAPSHOTS_PER_LIFE // self._lifetime
        attacker.play_round(attacker.steps / self._lifetime)
        self._latest[index].attack = attacker.snapshot()
        if attacker.steps * SNAPSHOTS_PER_LIFE // self._lifetime > stage:
            self._retired.append(replace(self._latest[index]))
        if attacker.steps >= self._lifetime:
            successor = self._newborn()
            if index == 0:
                harms = [latest.harm for latest in self._latest]
                successor.inherit(self._learning[int(np.argmax(harms))])
            self._learning[index] = successor

    def train_team(self, trainer: Trainer) -> float:
        """One round for the team, against a present attacker, a past one or none."""
        which, how_hard = self._rng.random(2)
        if which < CLEAN_SHARE:
            return trainer.play_round()[1]
        pool = self._retired if self._retired and which > 1 - RETIRED_SHARE else self._latest
        weights = np.square([max(entry.harm, 0) + 0.1 for entry in pool])
        entry = pool[self._rng.choice(len(pool), p=weights / weights.sum())]
        target = self._target
        attack = replace(
            entry.attack,
            exploration=VARIETY,
            random_hit_rate=self.budget / (target.baseline.length * target.spec.n_agents),
        )
        threat = replace(target.threat, budget=self.budget, draws_budget=how_hard < LESSER_SHARE)
        episodes, loss = trainer.play_round(attack=attack, threat=threat)
        if not threat.draws_budget:
            entry.harm = self._harm(episodes)
            self._promote(entry.harm)
        return loss

    def _harm(self, episodes: Episodes) -> float:
        success = (episodes.won if self._target.spec.has_wins else episodes.returns).mean()
        return float(self._clean - success) / max(self._clean - self._floor, 1e-9)

    def _promote(self, harm: float) -> None:
        """Grant one more hit once the team copes. It learns nothing from hopeless episodes."""
        self._recent_harm.append(harm)
        is_tested = self._retired and len(self._recent_harm) == PROMOTION_ROUNDS
        if is_tested and np.mean(self._recent_harm) < COPING_HARM:
            self.budget = min(self.budget + 1, self._largest_budget)
            self._recent_harm.clear()

    def _newborn(self) -> opt.AttackerTrainer:
        threat = replace(self._target.threat, budget=self.budget)
        target = replace(self._target, threat=threat, seed=int(self._rng.integers(2**62)))
        settings = opt.scaled_to(opt.SETTINGS, self._lifetime, target)
        return opt.AttackerTrainer(target, self._design, sparse_objective(target), settings)
