"""Keeps a few plans per episode, races them against variations, and follows the winner."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from turncoat.attacks.lookahead.candidates import Prospect, all_plans, count_plans, vary
from turncoat.attacks.lookahead.plans import ACTION, HAND_OVER, NEVER, STEP, Following, FollowPlan
from turncoat.attacks.target import Target
from turncoat.core.arrays import Floats, Ints, Memory, Seeds, take_rows
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.episodes import Episodes
from turncoat.core.errors import InputError
from turncoat.core.seeds import derive
from turncoat.core.threat import Access
from turncoat.rollout.loop import AGENTS_PER_BATCH

MAX_PLANNED_HITS = 12  # a larger budget refills the plan as hits are spent
KEPT_PLANS = 4
EXHAUSTIVE_PLANS = 20_000  # a game with no more plans than this is searched in full
EXTRA_FIRST_GENERATIONS = 2
DEFAULT_ROLLOUTS = 128
# Each round of a race: the share of the rollouts that it spends, and the rollouts per plan.
RACE = ((0.5, 1), (0.25, 2), (0.25, 8))
TOKEN_PRICE = 1e-6  # of the stake: among equal plans, fewer and later hits win
ALARM_PRICE = 2.0  # of the stake: being caught is worse than not attacking


class Thinking(NamedTuple):
    plans: Annotated[Ints, "row plan entry field"]  # best first
    end: Annotated[Ints, "row"]  # the step at which the episode is expected to end; 0 if unknown
    settled: Annotated[Ints, "row"]  # searches in a row in which the best plan never let a win by
    guide_memory: Memory


class Trial(NamedTuple):
    """Sums over each plan's rollouts."""

    team_keeps: Annotated[Floats, "row plan"]
    failures: Annotated[Floats, "row plan"]  # rollouts that the team won, or that raised the alarm
    steps: Annotated[Floats, "row plan"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookahead(Attack):
    """It sees the present state of the simulator, and none of the real episode's future draws."""

    stake: float = 1.0  # the size of a return, and what a win counts for on top of it
    rollouts: int = DEFAULT_ROLLOUTS  # per episode and step
    guide: Attack | None = None  # an attacker to improve on: plans may hand over to it
    sees_monitor: bool = False
    knows_intent: bool = False

    @cached_property
    def _follower(self) -> FollowPlan:
        return FollowPlan(self.guide, self.sees_monitor)

    @cached_property
    def _rehearser(self) -> FollowPlan:
        return FollowPlan(self.guide, self.sees_monitor, is_final=True)

    @property
    def sees(self) -> tuple[Access, ...]:
        intent: tuple[Access, ...] = ("scores",) if self.knows_intent else ()
        return tuple(dict.fromkeys((*self._follower.sees, *intent, "simulator")))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"rollouts": self.rollouts, "guided": self.guide is not None}

    def start(self, rows: int, victims: int) -> Thinking:
        plans = np.zeros((rows, KEPT_PLANS, MAX_PLANNED_HITS + 1, 3), np.int64)
        plans[..., STEP] = NEVER
        unknown = np.zeros(rows, np.int64)
        return Thinking(plans, unknown, unknown, self.guide and self.guide.start(rows, victims))

    def propose(self, view: View, memory: Thinking) -> tuple[Proposal, Thinking]:
        plans, end, settled = memory.plans.copy(), memory.end.copy(), memory.settled.copy()
        plans[(plans[..., STEP] < view.step) & (plans[..., ACTION] != HAND_OVER), STEP] = NEVER
        memory = memory._replace(plans=plans, end=end, settled=settled)
        options = view.legal & view.may_hit[..., None]
        if view.intended is not None:
            options &= view.intended[..., None] != np.arange(view.spec.n_actions)
        rows = np.flatnonzero(options.any(axis=(1, 2)))
        if rows.size and self._is_small(view):
            self._search_all(view, memory, rows)
        elif rows.size:
            # With the team as good as beaten, look again only when a hit is due, or now and then.
            due = (plans[rows, 0, :, STEP] <= view.step).any(axis=1)
            rows = rows[due | (settled[rows] == 0) | (view.step % 3 == 0)]
            unsearched = rows[end[rows] == 0]
            for generation, chosen in enumerate([rows] + [unsearched] * EXTRA_FIRST_GENERATIONS):
                if chosen.size:
                    self._search(view, memory, chosen, options[chosen], generation)
        proposal, following = self._follower.propose(
            view, Following(plans[:, 0], memory.guide_memory)
        )
        return proposal, memory._replace(guide_memory=following.guide_memory)

    def _is_small(self, view: View) -> bool:
        spec, victims = view.spec, len(view.victims)
        places = spec.max_steps * victims
        hits = places if view.threat.budget is None else min(view.threat.budget, places)
        return (
            places <= MAX_PLANNED_HITS * 2
            and hits <= MAX_PLANNED_HITS
            and count_plans(spec.max_steps, victims, spec.n_actions, hits) <= EXHAUSTIVE_PLANS
        )

    def _search_all(self, view: View, memory: Thinking, rows: Annotated[Ints, "search"]) -> None:
        steps, victims = range(view.step, view.spec.max_steps), len(view.victims)
        hits = int(min(view.hits_left[rows].max(), len(steps) * victims))
        plans = all_plans(steps, victims, view.spec.n_actions, hits, MAX_PLANNED_HITS + 1)
        self._race(view, memory, rows, np.broadcast_to(plans, (len(rows), *plans.shape)), 0)

    def _search(
        self,
        view: View,
        memory: Thinking,
        rows: Annotated[Ints, "search"],
        options: Annotated[np.ndarray, "search victim action"],
        generation: int,
    ) -> None:
        parents = memory.plans[rows]
        end = np.where(memory.end[rows] > 0, memory.end[rows], view.spec.max_steps // 3)
        prospect = Prospect(
            options,
            hits=np.minimum(view.hits_left[rows], MAX_PLANNED_HITS),
            horizon=np.maximum(end - view.step, 1),
        )
        rng = derive(derive(view.seeds[rows], "variations", view.step), "generation", generation)
        count = max(2, int(self.rollouts * RACE[0][0]) - KEPT_PLANS)
        fresh = vary(parents, prospect, view.step, count, self.guide is not None, rng)
        fresh[:, 0, :, STEP] = NEVER
        if self.guide:
            fresh[:, 0, -1] = view.step, 0, HAND_OVER
        self._race(view, memory, rows, np.concatenate([parents, fresh], axis=1), generation, 1)

    def _race(
        self,
        view: View,
        memory: Thinking,
        rows: Annotated[Ints, "search"],
        plans: Annotated[Ints, "search plan entry field"],
        generation: int,
        protected: int = 0,
    ) -> None:
        """Successive halving. The first `protected` plans reach the last round whatever happens."""
        seeds = derive(derive(view.seeds[rows], "rollouts", view.step), "generation", generation)
        each_row = np.arange(len(rows))[:, None]
        totals, runs = Trial(*np.zeros((3, *plans.shape[:2]))), 0
        for stage, (share, repeats) in enumerate(RACE):
            if stage:
                ranking = totals.team_keeps.copy()
                ranking[:, :protected] = -np.inf
                survivors = max(KEPT_PLANS, int(self.rollouts * share / repeats))
                kept = ranking.argsort(axis=1, kind="stable")[:, :survivors]
                plans, totals = (
                    plans[each_row, kept],
                    Trial(*(part[each_row, kept] for part in totals)),
                )
            stage_seeds = derive(seeds[:, None], "repeat", runs + np.arange(repeats))
            trial = self._try(view, memory, rows, plans, stage_seeds)
            totals, runs = Trial(*np.add(totals, trial)), runs + repeats
        best = totals.team_keeps.argsort(axis=1, kind="stable")[:, :KEPT_PLANS]
        memory.plans[rows, : best.shape[1]] = plans[each_row, best]
        winner = each_row[:, 0], best[:, 0]
        memory.end[rows] = view.step + np.ceil(totals.steps[winner] / runs)
        memory.settled[rows] = view.spec.has_wins & (totals.failures[winner] == 0)

    def _try(
        self,
        view: View,
        memory: Thinking,
        rows: Annotated[Ints, "search"],
        plans: Annotated[Ints, "search plan entry field"],
        seeds: Annotated[Seeds, "search repeat"],
    ) -> Trial:
        """Every plan of a row meets the same draws, so that luck cancels out of comparisons."""
        assert view.simulate is not None
        shape = (*plans.shape[:2], seeds.shape[1])
        size = max(64, 2 * AGENTS_PER_BATCH // view.spec.n_agents)
        results = []
        for first in range(0, np.prod(shape), size):
            search, plan, repeat = np.unravel_index(
                np.arange(first, min(first + size, np.prod(shape))), shape
            )
            following = Following(plans[search, plan], take_rows(memory.guide_memory, rows[search]))
            episodes = view.simulate(
                rows[search], seeds[search, repeat], self._rehearser, following
            )
            results.append(self._judge(episodes, view.alarm_threshold))
        return Trial(*np.concatenate(results, axis=1).reshape(3, *shape).sum(axis=-1))

    def _judge(self, episodes: Episodes, threshold: float | None) -> Annotated[Floats, "3 copy"]:
        caught = np.zeros(len(episodes), bool)
        if episodes.suspicion is not None and threshold is not None:
            caught = episodes.suspicion.max(axis=(1, 2, 3)) > threshold
        hits = episodes.hits.sum(axis=2)
        haste = hits @ (1 + 1 / np.arange(1, hits.shape[1] + 1))
        extras = episodes.won + ALARM_PRICE * caught + TOKEN_PRICE * haste
        return np.stack(
            [episodes.returns + self.stake * extras, episodes.won | caught, episodes.lengths]
        )


def lookahead(target: Target) -> Lookahead:
    if target.guide and "gradients" in target.guide.sees:
        raise InputError("--guide takes an attacker that forces actions, such as one of opt's.")
    return Lookahead(
        stake=target.baseline.stake,
        rollouts=target.options.rollouts or max(16, round(DEFAULT_ROLLOUTS * target.effort)),
        guide=target.guide,
        sees_monitor=target.grants("monitor"),
        knows_intent=target.grants("scores"),
    )
