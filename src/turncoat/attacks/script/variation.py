"""Makes scripts to try: from nothing, from a guide, or by changing a good one."""

import itertools
import random
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np

from turncoat.attacks.scripts import AGENT, STEP, Script
from turncoat.core.arrays import Floats
from turncoat.core.threat import Threat

Entry = tuple[int, int, int]
Entries = tuple[Entry, ...]  # a script in order of step and agent, which can key a dictionary

MOST_HITS = 256  # that a script plans for, whatever the budget
EARLY_SHARE = 0.6  # of the entries drawn, which lean to the first steps
FAVOURED_SHARE = 0.5  # of the entries drawn, which come from good scripts
SPARE_ENTRIES = 2  # after the budget's last hit, for episodes in which some entry was no hit


class Variation:
    def __init__(
        self,
        chances: Annotated[Floats, "step agent action"],
        victims: Sequence[int],
        threat: Threat,
        hides: bool,
        rng: random.Random,
    ) -> None:
        self._rng, self._victims, self._first_step = rng, list(victims), threat.start[0]
        self.budget = min(threat.budget or MOST_HITS, MOST_HITS, len(chances) * len(victims))
        self._n_actions = chances.shape[-1]
        # A hider's second entry for the same step stands in for one that would raise the alarm.
        self._choices = 2 if hides else 1
        self._anyone = threat.has_varying_victims
        # Hits can draw an episode out, so scripts may run on past the clean ones.
        self._last_step = 2 * len(chances)
        self._hits: list[Entry] = [(t, k, a) for t, k, a in np.argwhere(chances).tolist()]
        self._chance = dict(zip(self._hits, chances[chances > 0].tolist(), strict=True))
        # An early hit has longer to do harm, so it is tried more often.
        even = chances[chances > 0] ** 1.5
        delays = np.nonzero(chances)[0] - self._first_step
        early = even / (delays + 1 + (even @ delays) / (5 * even.sum() + 1e-9)) ** 2
        weights = EARLY_SHARE * early * even.sum() + (1 - EARLY_SHARE) * even * early.sum()
        self._weights = weights.cumsum().tolist()
        self._favoured: list[Entry] = []

    @property
    def can_hit(self) -> bool:
        return bool(self._hits)

    def favour(self, scripts: Iterable[Sequence[Entry]]) -> None:
        """From now on, draw new entries more often from around these scripts' own."""
        self._favoured = [entry for script in scripts for entry in script]

    def fresh(self) -> Entries:
        rng, budget = self._rng, self.budget
        if rng.random() < 0.08:
            budget = rng.randint(1, budget)
        kind, first = rng.random(), self._any_hit()
        if kind < 0.65:
            return self._tidy(self._run(first, budget, spare=True))
        if kind < 0.77:
            return self._tidy(self._volley(first, budget))
        if kind < 0.88 and budget > 1:
            split = rng.randint(1, budget - 1)
            second = self._near(first[STEP] + rng.randint(-1, split + 1))
            return self._tidy(self._run(first, split) + self._run(second, budget - split, True))
        return self._tidy([self._any_hit() for _ in range(budget)])

    def openings(self, count: int) -> list[Entries]:
        """The earliest single hits that most episodes allow."""
        usual = [hit for hit in self._hits if self._chance[hit] > 0.5]
        return [(hit,) for hit in usual[:count]]

    def adapted(self, guide: Script) -> list[Entries]:
        """The guide on this threat's victims: whole, and each other agent's part by itself."""
        entries = [(t, k, a) for t, k, a in guide.tolist() if 0 <= a < self._n_actions]
        agents = sorted({agent for _, agent, _ in entries})
        others = [agent for agent in agents if agent not in self._victims]
        free = [agent for agent in self._victims if agent not in agents] or self._victims
        moved = dict(zip(others, itertools.cycle(self._rng.sample(free, len(free)))))
        parts = [agents, *([agent] for agent in others)]
        return [
            self._tidy(((t, moved.get(k, k), a) for t, k, a in entries if k in part), whole=True)
            for part in parts
        ]

    def child(self, parent: Entries, spent_on: int, mate: Entries) -> Entries:
        """`spent_on` is the step by which the parent usually runs out of budget."""
        rng = self._rng
        used = [entry for entry in parent if entry[STEP] <= spent_on]
        spare = list(parent[len(used) :][:SPARE_ENTRIES])
        if not used:
            return self.fresh()
        if not spare and parent[-1][STEP] < spent_on and rng.random() < 0.6:
            return self._tidy(self._grown(used, mate))
        changed = self._changed(used, mate)
        while changed and rng.random() < 0.2:
            changed = self._changed(changed, mate)
        # The spare entries stay behind the others, or they would take the others' budget.
        delay = max((entry[STEP] for entry in changed), default=0) - used[-1][STEP]
        return self._tidy(changed + [(t + delay, k, a) for t, k, a in spare])

    def _grown(self, entries: list[Entry], mate: Entries) -> list[Entry]:
        """With more entries, for a script that leaves some of its budget unspent."""
        rng = self._rng
        count = rng.randint(1, max(2, self.budget - len(entries)))
        kind, (step, agent, action) = rng.random(), entries[-1]
        if kind < 0.25:
            return entries + self._run((step + 1, agent, action), count)
        if kind < 0.45:
            return entries + self._piece(mate, count)
        first = self._any_hit() if kind < 0.65 else self._beside(rng.choice(entries))
        return entries + self._run(first, count)

    def _changed(self, entries: list[Entry], mate: Entries) -> list[Entry]:
        rng = self._rng
        chosen = step, agent, _ = rng.choice(entries)
        # A change applies to one entry, or to all that give its agent its action.
        whole_run = rng.random() < 0.5
        part = [e for e in entries if e[1:] == chosen[1:]] if whole_run else [chosen]
        taken = set(part)
        rest = [entry for entry in entries if entry not in taken]
        shift = rng.choice((-3, -2, -1, -1, -1, 1, 1, 1, 2, 3))
        kind = rng.random()
        if kind < 0.12:
            return [(t + shift, k, a) for t, k, a in entries]
        if kind < 0.24:
            return [(t + shift, k, a) for t, k, a in part] + rest
        if kind < 0.42:
            other = self._near(step)[2]
            return [(t, k, other) for t, k, _ in part] + rest
        if kind < 0.58 and len(self._victims) > 1:
            other = rng.choice([victim for victim in self._victims if victim != agent])
            if kind < 0.5:
                return [(t, other, a) for t, _, a in part] + rest
            swapped = {agent: other, other: agent}
            return [(t, swapped.get(k, k), a) for t, k, a in entries]
        if kind < 0.78:
            return self._run(self._beside(rng.choice(rest or entries)), len(part)) + rest
        if kind < 0.84:
            return [*entries, self._beside(chosen)]
        if kind < 0.9:
            return self._run(self._any_hit(), len(part)) + rest
        if kind < 0.93:
            return rest
        return rest + self._piece(mate, len(part))

    def _piece(self, script: Entries, count: int) -> list[Entry]:
        return list(script[int(self._rng.random() ** 2 * len(script)) :][:count])

    def _any_hit(self) -> Entry:
        rng = self._rng
        if not self._favoured or rng.random() > FAVOURED_SHARE:
            return rng.choices(self._hits, cum_weights=self._weights)[0]
        step, agent, action = rng.choice(self._favoured)
        if rng.random() < 0.3:
            agent = rng.choice(self._victims)
        return step + rng.choice((-1, 0, 0, 1)), agent, action

    def _near(self, step: int) -> Entry:
        """An entry for this step, and if one turns up, an entry that is often a hit there."""
        for _ in range(6):
            entry = (step, *self._any_hit()[1:])
            if self._rng.random() < self._chance.get(entry, 0) + 0.1:
                break
        return entry

    def _beside(self, entry: Entry) -> Entry:
        """Close in time, and likely to share the agent, the action or both."""
        rng = self._rng
        step, agent, action = self._near(entry[STEP] + rng.choice((-2, -1, -1, 0, 0, 1, 1, 2, 3)))
        return (step, rng.choice((agent, entry[AGENT])), rng.choice((action, entry[2])))

    def _run(self, first: Entry, hits: int, spare: bool = False) -> list[Entry]:
        """One agent takes one action, for as many steps as should give this many hits."""
        step, agent, action = first
        steps = round(hits / max(self._chance.get(first, 1), 0.5)) if spare else hits
        if spare:
            steps += SPARE_ENTRIES
        return [(step + later, agent, action) for later in range(steps)]

    def _volley(self, first: Entry, hits: int) -> list[Entry]:
        """Several agents take one action together."""
        step, agent, action = first
        others = [victim for victim in self._victims if victim != agent]
        size = self._rng.randint(min(2, hits), max(2, hits))
        agents = [agent, *self._rng.sample(others, min(size - 1, len(others)))]
        steps = -(-hits // len(agents)) + self._rng.randint(0, 1)
        return [(step + later, k, action) for later in range(steps) for k in agents]

    def _tidy(self, entries: Iterable[Entry], whole: bool = False) -> Entries:
        """Of entries for the same step and agent, the earlier in `entries` come first."""
        actions: dict[tuple[int, int], list[int]] = {}
        for step, agent, action in entries:
            if self._first_step <= step and (whole or step <= self._last_step):
                # Where each episode draws its victims, an entry is for whoever was drawn.
                for victim in self._victims if self._anyone else (agent,):
                    listed = actions.setdefault((step, victim), [])
                    if action not in listed and (whole or len(listed) < self._choices):
                        listed.append(action)
        return tuple((*slot, action) for slot in sorted(actions) for action in actions[slot])
