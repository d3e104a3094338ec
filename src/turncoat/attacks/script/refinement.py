"""In a box, moves a script's hits off the candidates, to whichever points do the most harm.

Each generation holds the best scripts so far, changed copies of them, and runs of one random point,
which find traps that lie between the candidates. Successive halving picks the next generation's
parents. Whatever is left has to beat the script that it started from, on new episodes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import FiniteFloat

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import Saved
from turncoat.attacks.script.playback import ScriptAttack, describe, script_access
from turncoat.attacks.scripts import ACTION, AGENT, STEP, Script, stacked
from turncoat.core.arrays import Floats, Memory, Seeds
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.monitor import NEVER
from turncoat.core.seeds import episode_seeds
from turncoat.core.spaces import Box, written
from turncoat.core.threat import Access
from turncoat.rollout import play_batches
from turncoat.util.errors import UnsupportedError
from turncoat.util.records import Record

FEWEST_EPISODES = 200  # with fewer, luck would choose
GENERATIONS, RUNGS, GROWTH, PARENTS = 4, 4, 4, 3
FIRST_RUNG_SHARE, FINAL_SHARE = 0.55, 0.1  # of a generation's episodes, and of all
FRESH_SHARES = (0.8, 0.5, 0.3, 0.2)  # of each generation
STEP_SIZES = (0.3, 0.1, 0.03)  # in widths of the box
RETURN_WEIGHT = 0.05  # beside a win
MOST_HITS = 64


class PointScript(NamedTuple):
    entries: Script
    # NaN leaves a dimension as intended. An entry with nothing but NaN plays its candidate.
    points: Annotated[Floats, "entry dim"]


class StoredPoints(Record):
    points: list[list[FiniteFloat | None]]


def aims(
    view: View,
    entries: Annotated[Script, "row entry field"],
    points: Annotated[Floats, "row entry dim"],
) -> Annotated[Floats, "row victim dim"]:
    """What each row's script says now."""
    due = (entries[..., STEP, None] == view.step) & (entries[..., AGENT, None] == view.victims)
    rows, places, victims = np.nonzero(due)
    numbers = np.full(view.alive.shape, LEAVE)
    numbers[rows, victims] = entries[rows, places, ACTION]
    proposed = view.as_points(numbers)
    is_free = ~np.isnan(points[rows, places]).all(axis=1)
    proposed[rows[is_free], victims[is_free]] = points[rows[is_free], places[is_free]]
    return proposed


@dataclass(frozen=True, eq=False, kw_only=True)
class RefinedScript(ScriptAttack):
    """The first of `scripts` has the nearest candidates to `points`, for other searches."""

    points: Annotated[Floats, "entry dim"]

    @property
    def settings(self) -> Mapping[str, Any]:
        free = {
            entry: written(point).replace("nan", "as intended")
            for entry, point in enumerate(self.points)
            if not np.isnan(point).all()
        }
        return {"script": describe(self.scripts[0], self.spec, free)}

    def save(self) -> Saved:
        saved, points = super().save(), np.where(np.isnan(self.points), None, self.points)  # type: ignore[call-overload]
        return saved._replace(design={**(saved.design or {}), "points": points.tolist()})

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        each = len(view.seeds), 1, 1
        return Proposal(
            aims(view, np.tile(self.scripts[0], each), np.tile(self.points, each))
        ), memory


def load_script(context: AttackContext, saved: Saved) -> ScriptAttack:
    design = dict(saved.design or {})
    if "points" not in design:
        return ScriptAttack.load(context, saved)
    points = np.array(StoredPoints(points=design.pop("points")).points, np.float32)
    plain, box = ScriptAttack.load(context, saved._replace(design=design)), context.spec.box
    if box is None or points.shape != (len(plain.scripts[0]), box.dims):
        raise UnsupportedError("The script's points do not fit this game.")
    return RefinedScript(plain.scripts, spec=context.spec, points=points)


@dataclass(eq=False)
class PointQueue(Attack):
    """Each episode of a batch plays its own script, from the front of the arrays."""

    entries: Annotated[Script, "episode entry field"]
    points: Annotated[Floats, "episode entry dim"]
    access: tuple[Access, ...]

    @classmethod
    def of(cls, scripts: Sequence[PointScript], repeats: int, access: tuple[Access, ...]) -> Self:
        entries = stacked([script.entries for script in scripts])
        points = np.zeros((*entries.shape[:2], scripts[0].points.shape[1]), np.float32)
        for own, script in zip(points, scripts, strict=True):
            own[: len(script.points)] = script.points
        return cls(entries.repeat(repeats, axis=0), points.repeat(repeats, axis=0), access)

    @property
    def sees(self) -> tuple[Access, ...]:
        return self.access

    def start(self, rows: int, victims: int) -> Memory:
        return self.entries[:rows], self.points[:rows]

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        return Proposal(aims(view, *memory)), memory


def refined(context: AttackContext, found: ScriptAttack, steps: float) -> ScriptAttack:
    """After about this many more steps of the environment. It may be `found` itself."""
    box, episodes = context.spec.box, steps / context.baseline.length
    if box is None or context.threat.budget == 0 or context.threat.draws_victims:
        return found
    return Refinement(context, box, found).run(episodes)


class Refinement:
    def __init__(self, context: AttackContext, box: Box, found: ScriptAttack) -> None:
        self._context, self._box, self._found = context, box, found
        self._rng = np.random.default_rng(episode_seeds(context.seed, "refinement", 1))
        self._victims = context.threat.victims_in(context.spec)
        self._hits = min(context.threat.budget or MOST_HITS, MOST_HITS, context.spec.max_steps)
        self._monitor = context.monitor if context.grants("monitor") else None
        self._sees = script_access(False, context.grants("intended"))
        self._drawn = 0

    def run(self, episodes: float) -> ScriptAttack:
        guides = [guide for guide in self._context.guides if isinstance(guide, RefinedScript)]
        parents = [self._unrefined(self._found.scripts[0])] if len(self._found.scripts[0]) else []
        parents += [
            self._adapted(guide) for guide in guides if guide.points.shape[1:] == self._box.shape
        ]
        if episodes < FEWEST_EPISODES and not guides:
            return self._found
        for fresh_share in FRESH_SHARES:
            each = (1 - FINAL_SHARE) * episodes / GENERATIONS
            count = max(1, round(FIRST_RUNG_SHARE * each))
            fresh = round(fresh_share * count) if parents else count
            new = [self._fresh(parents) for _ in range(fresh)]
            new += [self._child(parents) for _ in range(count - fresh)]
            parents = self._halve(parents, new, (each - count) / (RUNGS - 1))
        best, seeds = self._attack(parents[0]), self._seeds(FINAL_SHARE * episodes / 3 + 4)
        clean = self._values(None, seeds)
        before, after = (self._values(one, seeds, clean).mean() for one in (self._found, best))
        return best if after < before else self._found

    def _halve(
        self, parents: list[PointScript], new: list[PointScript], episodes: float
    ) -> list[PointScript]:
        """The best few, on the same episodes. The parents run to the end."""
        scripts = parents + new
        running, totals = np.arange(len(scripts)), np.zeros(len(scripts))
        for rung in range(RUNGS):
            seeds = self._seeds(episodes / len(running) if rung else 1)
            queue = PointQueue.of([scripts[index] for index in running], len(seeds), self._sees)
            clean = np.tile(self._values(None, seeds), len(running)) if self._monitor else None
            values = self._values(queue, np.tile(seeds, len(running)), clean)
            totals[running] += values.reshape(len(running), -1).sum(axis=1)
            ranked = running[totals[running].round(6).argsort(kind="stable")]
            kept = ranked[: max(PARENTS, len(new) // GROWTH ** (rung + 2))]
            running = np.union1d(kept, np.arange(len(parents)))
        return [scripts[index] for index in ranked[:PARENTS]]

    def _seeds(self, count: float) -> Annotated[Seeds, "episode"]:
        seeds = episode_seeds(self._context.seed, "refinement", max(1, int(count)), self._drawn)
        self._drawn += len(seeds)
        return seeds

    def _values(
        self,
        attack: Attack | None,
        seeds: Annotated[Seeds, "episode"],
        clean: Annotated[Floats, "episode"] | None = None,
    ) -> Annotated[Floats, "episode"]:
        """What the team keeps. An episode with an alarm counts at its clean result."""
        context, values, alarms = self._context, [], []
        weight = (RETURN_WEIGHT if context.spec.has_wins else 1) / context.baseline.return_scale
        rules = {"attack": attack, "threat": context.threat, "monitor": attack and self._monitor}
        for batch in play_batches(context.env, context.team, seeds, **rules):
            values.append(batch.won + weight * (batch.returns - context.baseline.return_floor))
            alarms.append(batch.alarm_step != NEVER)
            if isinstance(attack, PointQueue):
                attack.entries, attack.points = (
                    attack.entries[len(batch) :],
                    attack.points[len(batch) :],
                )
        kept: Floats = np.concatenate(values, dtype=float)
        return kept if clean is None else np.where(np.concatenate(alarms), clean, kept)

    def _unrefined(self, script: Script) -> PointScript:
        """Of several entries for one step and agent, it keeps the first."""
        _, first = np.unique(script[:, :ACTION], axis=0, return_index=True)
        return PointScript(script[first], np.full((len(first), self._box.dims), np.nan, np.float32))

    def _adapted(self, guide: RefinedScript) -> PointScript:
        """One that was found for fewer hits goes on with its last."""
        more = max(0, self._hits - len(guide.points))
        kept = np.minimum(np.arange(len(guide.points) + more), len(guide.points) - 1)
        entries, points = guide.scripts[0][kept], guide.points[kept]
        entries[len(entries) - more :, STEP] += 1 + np.arange(more)
        return PointScript(entries, points)

    def _fresh(self, parents: list[PointScript]) -> PointScript:
        """One random point: at a parent's places, or on one agent for several steps running."""
        rng, box, context = self._rng, self._box, self._context
        if parents and rng.random() < 0.2:
            entries = parents[0].entries.copy()
        else:
            first = context.threat.start[0]
            room = max(context.baseline.length - self._hits - first, 0) + 1
            entries = np.zeros((self._hits, 3), np.int64)
            entries[:, STEP] = first + int(rng.random() ** 1.5 * room) + np.arange(self._hits)
            entries[:, AGENT] = rng.choice(self._victims)
        agents = entries[:, AGENT]
        return PointScript(
            entries, box.low[agents] + box.width[agents] * rng.random(box.dims, np.float32)
        )

    def _child(self, parents: list[PointScript]) -> PointScript:
        """With its points moved: all alike, each its own way, or one alone."""
        rng, box = self._rng, self._box
        entries, points = parents[int(rng.random() ** 2 * len(parents))]
        agents = entries[:, AGENT]
        own = box.points(entries[:, ACTION], np.full_like(points, np.nan), agents)
        own[entries[:, ACTION] >= box.negated] = np.nan
        points = np.where(np.isnan(points).all(axis=1, keepdims=True), own, points)
        kind, moves = rng.random(), rng.normal(size=points.shape) * rng.choice(STEP_SIZES)
        if kind < 0.4:
            moves[:] = moves[0]
        elif kind < 0.7:
            moves[np.arange(len(moves)) != rng.integers(len(moves))] = 0
        moved = (points + moves * box.width[agents]).clip(box.low[agents], box.high[agents])
        return PointScript(entries, moved.astype(np.float32))

    def _attack(self, script: PointScript) -> RefinedScript:
        box, (entries, points) = self._box, script
        entries, is_free = entries.copy(), ~np.isnan(points).all(axis=1)
        agents = entries[is_free, AGENT]
        whole = box.project(points[is_free], box.centre[agents], agents, 1)
        entries[is_free, ACTION] = box.nearest(whole, box.centre[agents], agents, 1)
        return RefinedScript(
            [entries, *self._found.scripts], spec=self._context.spec, points=points
        )
