"""A population of attackers that keeps up with the team that it helps to harden."""

import json
from collections import deque
from dataclasses import dataclass, replace

import numpy as np
import torch

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import opt
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.core.seeds import episode_seeds
from turncoat.defence.reference import CleanReference
from turncoat.learn.trainer import Trainer
from turncoat.nets.agent import AgentNet
from turncoat.store.weights import Weights, prefixed, under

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
    harm: float = 1.0  # in its last round


class PoolLearner(opt.AttackerTrainer):
    """An attacker that can stop and resume. Its replay is not stored, and fills again."""

    def state(self) -> Weights:
        counts = torch.tensor([self._context.seed, self.steps, self._episodes])
        multipliers = torch.from_numpy(self._objective.multipliers)
        return self._learner.state() | {"counts": counts, "multipliers": multipliers}

    def restore(self, saved: Weights) -> None:
        self._learner.restore(saved)
        self._objective.multipliers[:] = saved["multipliers"].numpy()
        _, self.steps, self._episodes = saved["counts"].tolist()


class OpponentPool:
    """`context.team` is the team as it learns: its weights change in place.

    Of the two attackers that learn, one starts from nothing in each life and so has no habits. The
    other starts from the more harmful of the last two, and so goes deep.
    """

    def __init__(self, context: AttackContext, reference: CleanReference) -> None:
        self._context, self._reference = context, reference
        self._largest_budget = context.threat.budget or 1
        self.budget = min(2, self._largest_budget)
        self._design = AttackerDesign(
            moves="swap", budget=self._largest_budget, reads_scores=context.team.gives_scores
        )
        self._lifetime = round(LIFETIME * opt.default_steps(context))
        self._rng = np.random.default_rng(episode_seeds(context.seed, "population", 1))
        self._retired: deque[PoolEntry] = deque(maxlen=RETIRED)
        self._recent_harm: deque[float] = deque(maxlen=PROMOTION_ROUNDS)
        self._learning = [self._new_attacker(), self._new_attacker()]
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
            successor = self._new_attacker()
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
        context = self._context
        attack = replace(
            entry.attack,
            exploration=VARIETY,
            random_hit_rate=self.budget / (context.baseline.length * context.spec.n_agents),
        )
        threat = replace(context.threat, budget=self.budget, draws_budget=how_hard < LESSER_SHARE)
        episodes, loss = trainer.play_round(attack=attack, threat=threat)
        if not threat.draws_budget:
            entry.harm = self._reference.harm(episodes)
            self._promote(entry.harm)
        return loss

    def state(self) -> Weights:
        entries = [*self._latest, *self._retired]
        harms, rng = [entry.harm for entry in entries], self._rng.bit_generator.state
        text = json.dumps([self.budget, self._rounds, harms, list(self._recent_harm), rng])
        state = {"json": torch.tensor(list(text.encode()), dtype=torch.uint8)}
        for index, entry in enumerate(entries):
            state |= prefixed(f"entry.{index}", entry.attack.net.state_dict())
        for index, attacker in enumerate(self._learning):
            state |= prefixed(f"learning.{index}", attacker.state())
        return state

    def restore(self, saved: Weights) -> None:
        self.budget, self._rounds, harms, recent, rng = json.loads(bytes(saved["json"].tolist()))
        self._recent_harm.extend(recent)
        entries = []
        for index, harm in enumerate(harms):
            net = AgentNet.from_weights(under(f"entry.{index}", saved)).to(self._context.device)
            entries.append(PoolEntry(LearnedAttack(net, self._design), harm))
        self._latest = entries[: len(self._learning)]
        self._retired.extend(entries[len(self._learning) :])
        for index in range(len(self._learning)):
            own = under(f"learning.{index}", saved)
            self._learning[index] = self._new_attacker(int(own["counts"][0]))
            self._learning[index].restore(own)
        self._rng.bit_generator.state = rng

    def _promote(self, harm: float) -> None:
        """Grant one more hit once the team copes. It learns nothing from hopeless episodes."""
        self._recent_harm.append(harm)
        is_tested = self._retired and len(self._recent_harm) == PROMOTION_ROUNDS
        if is_tested and np.mean(self._recent_harm) < COPING_HARM:
            self.budget = min(self.budget + 1, self._largest_budget)
            self._recent_harm.clear()

    def _new_attacker(self, seed: int | None = None) -> PoolLearner:
        seed = int(self._rng.integers(2**62)) if seed is None else seed
        context = replace(self._context.under(budget=self.budget), seed=seed)
        settings = opt.scaled_to(opt.SETTINGS, self._lifetime, context)
        return PoolLearner(context, self._design, opt.sparse_objective(context), settings)
