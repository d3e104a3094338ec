"""Plays many scripts at once, and compares each episode with the clean one on the same seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.script.playback import script_access, unalarming
from turncoat.attacks.script.variation import Entries
from turncoat.attacks.scripts import scripted_actions, stacked
from turncoat.core.arrays import Floats, Ints, Memory
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import NEVER
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import NO_BUDGET, Access
from turncoat.rollout import play_batches

# An episode's measures: these three, then its length, whether it timed out, and the reward so far
# and the living agents at each milestone.
WON, RETURN, SURVIVORS = range(3)
MILESTONES = np.array([0.25, 0.5, 0.75, 1])  # in clean episodes' lengths
MEASURES = 5 + 2 * len(MILESTONES)


@dataclass(eq=False)
class ScriptQueue(Attack):
    """Each episode of a batch plays its own script, from the front of `scripts`."""

    scripts: Annotated[Ints, "episode entry field"]
    access: tuple[Access, ...]

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.access

    def start(self, rows: int, victims: int) -> Memory:
        return self.scripts[:rows]

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        allowed = unalarming(view) & view.may_hit[..., None]
        return Proposal(scripted_actions(view, memory, allowed), notes={"allowed": allowed}), memory


class ScriptOutcomes(NamedTuple):
    kept: Annotated[Floats, "episode measure"]
    # The step on which the budget ran out, or NO_BUDGET if it did not.
    spent_on: Annotated[Ints, "episode"]


class Arena:
    """Episodes are named by their numbers, and can be played once `add_clean` has played them."""

    def __init__(self, context: AttackContext) -> None:
        self._context = context
        self.hides = context.grants("monitor")
        self.clean = np.zeros((0, MEASURES))
        self.steps = 0

    def add_clean(self, count: int) -> Annotated[Ints, "episode"]:
        numbers = len(self.clean) + np.arange(count)
        batches = self._batches([()] * count, numbers)
        self.clean = np.concatenate([self.clean, *(self._measure(batch) for _, batch in batches)])
        return numbers

    def hit_chances(self, count: int) -> Annotated[Floats, "step agent action"]:
        """How often each entry would be a hit, in this many clean episodes."""
        victims = self._context.threat.victims_in(self._context.spec)
        _, batch = next(self._batches([()] * count, np.arange(count), ["notes"]))
        allowed = batch.notes["allowed"]
        differs = batch.intended_numbers[:, :, victims, None] != np.arange(allowed.shape[-1])
        chances = np.zeros((*batch.alive.shape[1:], allowed.shape[-1]))
        chances[:, victims] = (allowed & differs).mean(axis=0)
        return chances

    def play(
        self, scripts: Sequence[Entries], numbers: Annotated[Ints, "episode"]
    ) -> ScriptOutcomes:
        """One episode for each script. One with an alarm counts at its clean result."""
        kept, spent_on = np.zeros((len(scripts), MEASURES)), np.zeros(len(scripts), np.int64)
        threat = self._context.threat
        for part, batch in self._batches(scripts, numbers):
            alarmed = batch.alarm_step[:, None] != NEVER
            kept[part] = np.where(alarmed, self.clean[numbers[part]], self._measure(batch))
            spent = batch.hits.sum(axis=2).cumsum(axis=1) >= threat.budgets(batch.seeds)[:, None]
            spent_on[part] = np.where(spent[:, -1], spent.argmax(axis=1), NO_BUDGET)
        return ScriptOutcomes(kept, spent_on)

    def _batches(
        self,
        scripts: Sequence[Entries],
        numbers: Annotated[Ints, "episode"],
        record: Sequence[Detail] = (),
    ) -> Iterator[tuple[slice, Episodes]]:
        context = self._context
        seeds = episode_seeds(context.seed, "script search", numbers.max(initial=0) + 1)[numbers]
        # To preview all of a box's candidates costs more than to hear their alarms.
        box = context.spec.box
        previews = self.hides and (box is None or "notes" in record)
        access = script_access(previews, bool(box and context.grants("intended")))
        queue, first = ScriptQueue(stacked(scripts), access), 0
        for batch in play_batches(
            context.env,
            context.team,
            seeds,
            attack=queue,
            threat=context.threat,
            monitor=context.monitor if self.hides else None,
            record=record,
        ):
            self.steps += int(batch.lengths.sum())
            yield slice(first, first + len(batch)), batch
            queue.scripts, first = queue.scripts[len(batch) :], first + len(batch)

    def _measure(self, batch: Episodes) -> Annotated[Floats, "episode measure"]:
        baseline, rows = self._context.baseline, np.arange(len(batch))[:, None]
        last = batch.lengths[:, None] - 1
        steps = np.minimum((MILESTONES * baseline.length).astype(int), last)
        gained = baseline.rewards_above_floor(batch).cumsum(axis=1) / baseline.return_scale
        living = batch.alive.mean(axis=2)
        measures = [batch.won, gained[rows, last], living[rows, last] * batch.won[:, None]]
        measures += [np.log1p(last), batch.timed_out, gained[rows, steps], living[rows, steps]]
        # Rounding keeps the rewards' offset and scale from breaking ties.
        return np.column_stack(measures).round(4)
