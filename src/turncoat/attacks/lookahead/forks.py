"""Plays plans on forks of the running episodes, and says what the team keeps."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from turncoat.attacks.lookahead.plans import UNUSED, Following, FollowPlan, only_guide
from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds, take_rows
from turncoat.core.attack import LEAVE, View
from turncoat.core.episodes import Episodes
from turncoat.core.monitor import NEVER
from turncoat.core.seeds import derive

# The measures of a rollout. The return is what is still to come, in units of its scale.
# The hit cost only breaks ties: among equal plans, fewer and later hits and no alarm win.
WON, RETURN, STEPS, HITS_NOW, HIT_COST, ALARMED = range(6)
AGENTS_PER_SIMULATION = 16_384  # many, since the last few episodes of a batch cost the most
FOREIGN_COPIES = 128  # at once: each is a whole foreign env
HARM_ROLLOUTS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Forks:
    """One step's access to the simulator."""

    view: View
    follower: FollowPlan
    guide_memory: Memory
    return_scale: float
    steps_left: Annotated[Floats, "row"]  # of the allowance; every rollout is taken off it
    # What an alarm would give back to the team: the win and the return that past hits took.
    harm: Annotated[Floats, "row won_return"]

    def play(
        self,
        rows: Annotated[Ints, "copy"],
        plans: Annotated[Ints, "copy entry field"],
        seeds: Annotated[Seeds, "copy"],
    ) -> Annotated[Floats, "copy measure"]:
        """A rollout with an alarm counts at its clean result, so being caught never pays."""
        results = self._measure(rows, plans, seeds)
        if (caught := np.flatnonzero(results[:, ALARMED])).size:
            _, first, same = np.unique(seeds[caught], return_index=True, return_inverse=True)
            clean = self._leave_alone(rows[caught[first]], seeds[caught[first]])[same]
            harm = self.harm[rows[caught]].clip(0)
            results[caught, WON] = np.maximum(clean[:, WON], harm[:, WON])
            results[caught, RETURN] = clean[:, RETURN] + harm[:, RETURN]
        return results

    def note_harm(self, actions: Annotated[Ints, "row victim"]) -> None:
        """Add to `harm` what the team loses by these actions alone."""
        view = self.view
        rows = np.flatnonzero((actions != LEAVE).any(axis=1) & (view.hits_left > 1))
        steps = np.where(actions == LEAVE, UNUSED, view.step)
        entries = np.stack(np.broadcast_arrays(steps, view.victims, actions), axis=-1)
        plans = np.pad(entries, ((0, 0), (0, 1), (0, 0)), constant_values=UNUSED)
        seeds = derive(view.seeds[rows, None], "harm", view.step)
        seeds = derive(seeds, "repeat", np.arange(HARM_ROLLOUTS)).ravel()
        copies = rows.repeat(HARM_ROLLOUTS)
        clean, hit = self._leave_alone(copies, seeds), self._measure(copies, plans[copies], seeds)
        clean, hit = (part.reshape(-1, HARM_ROLLOUTS, part.shape[1]) for part in (clean, hit))
        self.harm[rows, WON] = np.maximum(self.harm[rows, WON], clean[..., WON].mean(axis=1))
        self.harm[rows, RETURN] += (clean - hit)[..., RETURN].mean(axis=1)

    def _leave_alone(
        self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]
    ) -> Annotated[Floats, "copy measure"]:
        return self._measure(rows, np.tile(only_guide(1, UNUSED), (len(rows), 1, 1)), seeds)

    def _measure(
        self,
        rows: Annotated[Ints, "copy"],
        plans: Annotated[Ints, "copy entry field"],
        seeds: Annotated[Seeds, "copy"],
    ) -> Annotated[Floats, "copy measure"]:
        assert self.view.simulate is not None
        spec = self.view.spec
        size = FOREIGN_COPIES if spec.native else max(64, AGENTS_PER_SIMULATION // spec.n_agents)
        results = np.zeros((len(rows), ALARMED + 1))
        for first in range(0, len(rows), size):
            part = slice(first, first + size)
            following = Following(plans[part], take_rows(self.guide_memory, rows[part]))
            episodes = self.view.simulate(rows[part], seeds[part], self.follower, following)
            hits = episodes.hits.sum(axis=2)
            caught = alarmed(episodes)
            cost = caught + (hits * (1 + 1 / np.arange(1, hits.shape[1] + 1))).cumsum(axis=1)[:, -1]
            returns = episodes.returns / self.return_scale
            measures = episodes.won, returns, episodes.lengths, hits[:, 0], cost, caught
            results[part] = np.stack(measures, axis=1)
        np.subtract.at(self.steps_left, rows, results[:, STEPS])
        return results


def alarmed(episodes: Episodes) -> Annotated[Bools, "episode"]:
    return episodes.alarm_step != NEVER
