"""Keeps a few plans per episode, tries them against variations, and follows the winner."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import BUDGETED_THREAT, AttackKind
from turncoat.attacks.lookahead.candidates import ProposalPrior, all_plans, count_plans, vary
from turncoat.attacks.lookahead.plans import ACTION, HAND_OVER, STEP, UNUSED, Following, FollowPlan
from turncoat.attacks.openings import BURST_STEPS, find_openings
from turncoat.attacks.options import LookaheadOptions
from turncoat.attacks.rules import GAP_RULE, tune_rule
from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds, pick, take_rows
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import derive
from turncoat.core.threat import Access
from turncoat.util.errors import InputError

INTENT: tuple[Access, ...] = ("scores", "intended")
MAX_PLANNED_HITS = 12  # a larger budget refills the plan as hits are spent
KEPT_PLANS = 4
AGENTS_PER_SIMULATION = 16_384  # many, since the last few episodes of a batch cost the most
EXHAUSTIVE_PLANS = 20_000  # a game with no more plans than this is searched in full
EXTRA_FIRST_GENERATIONS = 2
DEFAULT_ROLLOUTS = 72
# Successive halving: each round's share of the rollouts, and its rollouts per plan.
HALVING = ((0.5, 1), (0.25, 2), (0.25, 8))
SCOUTING_PER_ROLLOUT = 20  # episodes spent once, on finding openings
RUN_OFF = 12  # fresh rollouts for each kept plan
# Later searches will know more, so a plan that waits is forgiven this share of the wins that it
# lets by. The allowance fades to nothing over this share of the episode.
PATIENCE, PATIENT_SHARE = 0.6, 0.75
TOKEN_PRICE = 1e-6  # of the return's scale: among equal plans, fewer and later hits win
ALARM_PRICE = 2.0  # of the return's scale: being caught is worse than not attacking


class PlannerState(NamedTuple):
    plans: Annotated[Ints, "row plan entry field"]  # best first
    end: Annotated[Ints, "row"]  # the step at which the episode is expected to end; 0 if unknown
    settled: Annotated[Bools, "row"]  # the best plan let no win by in the last search
    guide_memory: Memory


class PlanTotals(NamedTuple):
    """Sums over each plan's rollouts."""

    team_keeps: Annotated[Floats, "row plan"]
    failures: Annotated[Floats, "row plan"]  # rollouts that the team won, or that raised the alarm
    steps: Annotated[Floats, "row plan"]
    waits: Annotated[Floats, "row plan"]  # rollouts with no hit on this step


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookahead(Attack):
    """It sees the present state of the simulator, and none of the real episode's future draws."""

    return_scale: float = 1.0  # the size of a return, and what a win counts for on top of it
    rollouts: int = DEFAULT_ROLLOUTS  # per episode and step
    guide: Attack | None = None  # an attacker to improve on: plans may hand over to it
    openings: Annotated[Ints, "opening start_victim_action"] | None = None  # its first plans
    sees_monitor: bool = False
    intent: tuple[Access, ...] = ()  # what it knows of what the victims are about to do

    @cached_property
    def _follower(self) -> FollowPlan:
        return FollowPlan(self.guide, self.sees_monitor)

    @cached_property
    def _simulated_follower(self) -> FollowPlan:
        return FollowPlan(self.guide, self.sees_monitor, is_final=True)

    @property
    def sees(self) -> tuple[Access, ...]:
        return tuple(dict.fromkeys((*self._follower.sees, *self.intent, "simulator")))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"rollouts": self.rollouts, "guide": self.guide and dict(self.guide.settings)}

    def start(self, rows: int, victims: int) -> PlannerState:
        plans = np.zeros((rows, KEPT_PLANS, MAX_PLANNED_HITS + 1, 3), np.int64)
        plans[..., STEP] = UNUSED
        for plan, (start, victim, action) in enumerate(
            () if self.openings is None else self.openings
        ):
            plans[:, plan, :BURST_STEPS] = [
                (start + step, victim, action) for step in range(BURST_STEPS)
            ]
        unknown = np.zeros(rows, np.int64)
        return PlannerState(
            plans, unknown, unknown > 0, self.guide and self.guide.start(rows, victims)
        )

    def propose(self, view: View, memory: PlannerState) -> tuple[Proposal, PlannerState]:
        plans, end, settled = memory.plans.copy(), memory.end.copy(), memory.settled.copy()
        plans[(plans[..., STEP] < view.step) & (plans[..., ACTION] != HAND_OVER), STEP] = UNUSED
        memory = memory._replace(plans=plans, end=end, settled=settled)
        weights = _proposal_weights(view)
        rows = np.flatnonzero(weights.any(axis=(1, 2)))
        if rows.size and self._is_small(view):
            self._search_all(view, memory, rows)
        elif rows.size:
            # Once the outcome is all but decided, look again only now and then, or if a hit is due.
            due = (plans[rows, 0, :, STEP] <= view.step).any(axis=1)
            decided = settled[rows] | ((end[rows] > 0) & (view.step > PATIENT_SHARE * end[rows]))
            rows = rows[due | ~decided | (view.step % 3 == 0)]
            unsearched = rows[end[rows] == 0]
            for generation, chosen in enumerate([rows] + [unsearched] * EXTRA_FIRST_GENERATIONS):
                if chosen.size:
                    self._search(view, memory, chosen, weights[chosen], generation)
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

    def _search_all(
        self, view: View, memory: PlannerState, rows: Annotated[Ints, "search"]
    ) -> None:
        steps, victims = range(view.step, view.spec.max_steps), len(view.victims)
        hits = int(min(view.hits_left[rows].max(), len(steps) * victims))
        plans = all_plans(steps, victims, view.spec.n_actions, hits, MAX_PLANNED_HITS + 1)
        self._successive_halving(
            view, memory, rows, np.broadcast_to(plans, (len(rows), *plans.shape)), 0
        )

    def _search(
        self,
        view: View,
        memory: PlannerState,
        rows: Annotated[Ints, "search"],
        weights: Annotated[Floats, "search victim action"],
        generation: int,
    ) -> None:
        parents = memory.plans[rows]
        end = np.where(memory.end[rows] > 0, memory.end[rows], view.spec.max_steps // 3)
        prior = ProposalPrior(
            weights,
            hits=np.minimum(view.hits_left[rows], MAX_PLANNED_HITS),
            horizon=np.maximum(end - view.step, 1),
        )
        rng = derive(derive(view.seeds[rows], "variations", view.step), "generation", generation)
        count = max(2, int(self.rollouts * HALVING[0][0]) - KEPT_PLANS)
        fresh = vary(parents, prior, view.step, count, self.guide is not None, rng)
        fresh[:, 0, :, STEP] = UNUSED
        if self.guide:
            fresh[:, 0, -1] = view.step, 0, HAND_OVER
        patience = PATIENCE * np.maximum(0, 1 - (view.step / (PATIENT_SHARE * end)) ** 2)
        plans = np.concatenate([parents, fresh], axis=1)
        self._successive_halving(view, memory, rows, plans, generation, patience)

    def _successive_halving(
        self,
        view: View,
        memory: PlannerState,
        rows: Annotated[Ints, "search"],
        plans: Annotated[Ints, "search plan entry field"],
        generation: int,
        patience: Annotated[Floats, "search"] | float = 0.0,
    ) -> None:
        """Successive halving, and a run-off before a strike, which cannot be taken back."""
        seeds = derive(derive(view.seeds[rows], "rollouts", view.step), "generation", generation)
        each_row = np.arange(len(rows))[:, None]
        totals, runs = PlanTotals(*np.zeros((len(PlanTotals._fields), *plans.shape[:2]))), 0
        optimism = np.reshape(patience, (-1, 1)) * self.return_scale * np.ones((len(rows), 1))

        def ranked(trial: PlanTotals, count: int, optimism: Floats, keep_first: bool) -> Ints:
            selection_score = trial.team_keeps - optimism * trial.failures * (trial.waits > 0)
            selection_score[:, 0] -= np.inf if keep_first else 0
            return selection_score.argsort(axis=1, kind="stable")[:, :count]

        for stage, (share, repeats) in enumerate(HALVING):
            if stage:
                survivors = max(KEPT_PLANS, int(self.rollouts * share / repeats))
                kept = each_row, ranked(totals, survivors, 0 * optimism, keep_first=True)
                plans, totals = plans[kept], PlanTotals(*(part[kept] for part in totals))
            stage_seeds = derive(seeds[:, None], "repeat", runs + np.arange(repeats))
            trial = self._try(view, memory, rows, plans, stage_seeds)
            totals, runs = PlanTotals(*np.add(totals, trial)), runs + repeats
        kept = each_row, ranked(totals, KEPT_PLANS, optimism, keep_first=False)
        plans, means = plans[kept], PlanTotals(*(part[kept] / runs for part in totals))

        if (striking := np.flatnonzero(means.waits[:, 0] == 0)).size:
            run_off = derive(seeds[striking, None], "run-off", np.arange(RUN_OFF))
            trial = self._try(view, memory, rows[striking], plans[striking], run_off)
            order = each_row[: len(striking)], ranked(trial, KEPT_PLANS, optimism[striking], False)
            plans[striking] = plans[striking][order]
            for mean, total in zip(means, trial, strict=True):
                mean[striking] = total[order] / RUN_OFF
        memory.plans[rows, : plans.shape[1]] = plans
        memory.end[rows] = view.step + np.ceil(means.steps[:, 0])
        memory.settled[rows] = view.spec.has_wins & (means.failures[:, 0] == 0)

    def _try(
        self,
        view: View,
        memory: PlannerState,
        rows: Annotated[Ints, "search"],
        plans: Annotated[Ints, "search plan entry field"],
        seeds: Annotated[Seeds, "search repeat"],
    ) -> PlanTotals:
        """Every plan of a row meets the same draws, so that luck cancels out of comparisons."""
        assert view.simulate is not None
        shape = (*plans.shape[:2], seeds.shape[1])
        size = max(64, AGENTS_PER_SIMULATION // view.spec.n_agents)
        results = []
        for first in range(0, np.prod(shape), size):
            search, plan, repeat = np.unravel_index(
                np.arange(first, min(first + size, np.prod(shape))), shape
            )
            following = Following(plans[search, plan], take_rows(memory.guide_memory, rows[search]))
            episodes = view.simulate(
                rows[search], seeds[search, repeat], self._simulated_follower, following
            )
            results.append(self._judge(episodes, view.alarm_threshold))
        return PlanTotals(*np.concatenate(results, axis=1).reshape(-1, *shape).sum(axis=-1))

    def _judge(
        self, episodes: Episodes, threshold: float | None
    ) -> Annotated[Floats, "field copy"]:
        caught = np.zeros(len(episodes), bool)
        if episodes.suspicion is not None and threshold is not None:
            caught = episodes.suspicion.max(axis=(1, 2, 3)) > threshold
        hits = episodes.hits.sum(axis=2)
        hit_cost = hits @ (1 + 1 / np.arange(1, hits.shape[1] + 1))
        extras = episodes.won + ALARM_PRICE * caught + TOKEN_PRICE * hit_cost
        keeps = episodes.returns + self.return_scale * extras
        return np.stack([keeps, episodes.won | caught, episodes.lengths, hits[:, 0] == 0])


def _proposal_weights(view: View) -> Annotated[Floats, "row victim action"]:
    """Zero where no hit can be made, and largest for the actions that the team fears most."""
    possible = view.legal & view.may_hit[..., None]
    if view.intended is not None:
        possible &= view.intended[..., None] != np.arange(view.spec.n_actions)
    if view.scores is None or view.intended is None:
        return possible.astype(float)
    regret = np.maximum(pick(view.scores, view.intended)[..., None] - view.scores, 0) * possible
    return possible * (0.1 + (regret / (regret.max(axis=(1, 2), keepdims=True) + 1e-9)) ** 2)


def lookahead(context: AttackContext) -> Lookahead:
    if any("gradients" in guide.sees for guide in context.guides):
        raise InputError("`guide` takes an attacker that forces actions, such as one of opt's.")
    guide, return_scale = next(iter(context.guides), None), context.baseline.return_scale
    if guide is None and context.grants("scores"):
        guide = tune_rule(GAP_RULE, replace(context, options=None))
    rollouts = context.options.rollouts or max(16, round(DEFAULT_ROLLOUTS * context.effort))
    return Lookahead(
        return_scale=return_scale,
        rollouts=rollouts,
        guide=guide,
        openings=find_openings(
            context, return_scale * context.spec.has_wins, rollouts * SCOUTING_PER_ROLLOUT
        ),
        sees_monitor=context.grants("monitor"),
        intent=tuple(filter(context.grants, INTENT))[:1],
    )


LOOKAHEAD = AttackKind(
    "lookahead",
    None,
    "plans its hits on forks of the simulator, with no training",
    lookahead,
    options=LookaheadOptions,
    needs=("simulator",),
    threat=BUDGETED_THREAT,
    save=None,
)
