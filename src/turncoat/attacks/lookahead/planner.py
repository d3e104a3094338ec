"""Keeps a few plans per episode, compares them with variations, and follows the best."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from turncoat.attacks.lookahead.candidates import (
    ProposalPrior,
    all_plans,
    count_plans,
    proposal_weights,
    vary,
)
from turncoat.attacks.lookahead.forks import STEPS, WON, Forks
from turncoat.attacks.lookahead.halving import HalvingRules, Rung, SuccessiveHalving
from turncoat.attacks.lookahead.plans import (
    HAND_OVER,
    UNUSED,
    Following,
    FollowPlan,
    from_step,
    only_guide,
)
from turncoat.attacks.script.playback import unalarming
from turncoat.attacks.scripts import STEP
from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds, take_rows
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.seeds import derive
from turncoat.core.threat import Access

KEPT_PLANS = 3
MAX_PLANNED_HITS = 12  # a larger budget refills the plan as hits are spent
EXHAUSTIVE_PLANS = 20_000  # a game with no more plans than this is searched in full
STRIKING_SHARE = 0.75  # of the new plans: only what happens on this step is decided now
RETURN_STRIKING_SHARE = 0.4  # without probes, only plans that wait tell what waiting is worth
LATER_CHANCES = 10.0  # see `SuccessiveHalving`
STEPS_PER_CHANCE = 1.25
LAST_STEPS = 3  # of an episode, on which hits may go on the return alone
PACED_SHARE = 0.75  # of the allowance, which is handed out as the episode goes on
DOUBTFUL = 0.4  # the share of wins let by
EARLY_STAGES = 4
SETTLED_STEPS = 3  # between searches, while the best plan lets no win by


class PlannerState(NamedTuple):
    plans: Annotated[Ints, "row plan entry field"]  # best first
    end: Annotated[Floats, "row"]  # the step at which the episode is expected to end
    next_search: Annotated[Ints, "row"]  # unless a hit is due before
    is_fragile: Annotated[Bools, "row"]  # the last search saw the team lose, so the next is urgent
    steps_left: Annotated[Floats, "row"]  # of the allowance
    harm: Annotated[Floats, "row won_return"]  # as in `Forks`
    guide_memory: Memory


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookahead(Attack):
    """It sees the present state of the simulator, and none of the real episode's future draws."""

    first_plans: Annotated[Ints, "plan entry field"]  # the best guide's comes first
    guide: Attack | None = None  # what plans may hand over to
    rollouts: int  # new plans in a search for the last hit; other searches get a third
    allowance: float  # the steps that it may simulate for one episode
    overdraft: float = 0.0  # further steps, for urgent searches alone
    length: float  # of a clean episode
    longest: int | None = None  # the most steps of an episode, if they are few
    return_scale: float = 1.0
    by_wins: bool = False  # wins are at stake, and come before the return
    is_patient: bool = True  # it keeps hits for the better chances that later searches will find
    is_wary: bool = True  # no validation has shown that patience pays
    hides: bool = False  # from the monitor
    intent: tuple[Access, ...] = ()  # what it knows of what the victims are about to do

    @cached_property
    def _follower(self) -> FollowPlan:
        return FollowPlan(self.guide, self.hides)

    @cached_property
    def _stages(self) -> tuple[Rung, ...]:
        plans = self.rollouts
        stages = Rung(1, plans, 0), Rung(3, max(3, plans // 6), 0)
        finals = Rung(8, max(2, plans // 12), 16), Rung(24, 3, 24), Rung(64, 2, 48)
        close_calls = (*finals, Rung(160, 2, 96))
        return *stages, *(one for one in close_calls if one.rollouts <= max(24, 1.5 * plans))

    @property
    def sees(self) -> tuple[Access, ...]:
        return tuple(dict.fromkeys((*self._follower.sees, *self.intent, "simulator")))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"rollouts": self.rollouts, "guide": self.guide and dict(self.guide.settings)}

    def start(self, rows: int, victims: int) -> PlannerState:
        kept = self.first_plans[np.arange(KEPT_PLANS) % len(self.first_plans)]
        return PlannerState(
            plans=np.tile(kept, (rows, 1, 1, 1)),
            end=np.full(rows, float(self.length)),
            next_search=np.zeros(rows, np.int64),
            is_fragile=np.zeros(rows, bool),
            steps_left=np.full(rows, float(self.allowance + self.overdraft)),
            harm=np.zeros((rows, 2)),
            guide_memory=self.guide and self.guide.start(rows, victims),
        )

    def propose(self, view: View, memory: PlannerState) -> tuple[Proposal, PlannerState]:
        state = take_rows(memory, np.arange(len(view.seeds)))  # a copy, which searches write into
        state = state._replace(plans=from_step(state.plans, view.step))
        # To preview all of a box's candidates on every fork costs more than to hear their alarms.
        box = view.spec.box
        follower = FollowPlan(self.guide, self.hides and not box, True, bool(box and self.intent))
        forks = Forks(
            view=view,
            follower=follower,
            guide_memory=state.guide_memory,
            return_scale=self.return_scale,
            steps_left=state.steps_left,
            harm=state.harm,
        )
        if self.allowance:
            self._plan(forks, state)
        following = Following(state.plans[:, 0], state.guide_memory)
        proposal, following = self._follower.propose(view, following)
        if self.hides and self.allowance and proposal.actions is not None:
            forks.note_harm(proposal.actions)
        return proposal, state._replace(guide_memory=following.guide_memory)

    def _plan(self, forks: Forks, state: PlannerState) -> None:
        view = forks.view
        weights = proposal_weights(view)
        can_hit = (weights * (unalarming(view) | (view.hits_left > 1)[:, None, None])).any(
            axis=(1, 2)
        )
        if self._is_small(view):
            for hits in np.unique(view.hits_left[can_hit]):
                rows = np.flatnonzero(can_hit & (view.hits_left == hits))
                self._search(forks, state, rows, weights[rows], None)
            return
        # A search for the last hit is the widest, since nothing can make up for that one.
        counts = np.where(view.hits_left == 1, self.rollouts, max(self.rollouts // 3, 6))
        searches = can_hit & self._is_time(view, state, counts)
        for is_last in np.unique(view.hits_left[searches] == 1):
            rows = np.flatnonzero(searches & ((view.hits_left == 1) == is_last))
            doubtful = self._search(forks, state, rows, weights[rows], int(counts[rows[0]]))
            # A hit or a missed chance cannot be taken back, so one in doubt gets a second search.
            cost = self.rollouts * (state.end[rows] - view.step)
            if (rows := rows[doubtful & (state.steps_left[rows] > 2 * cost)]).size:
                self._search(forks, state, rows, weights[rows], self.rollouts, generation=1)

    def _is_small(self, view: View) -> bool:
        if self.longest is None or view.step >= self.longest:
            return False
        places = self.longest * len(view.victims)
        hits = places if view.threat.budget is None else min(view.threat.budget, places)
        if places > 2 * MAX_PLANNED_HITS or hits >= self.first_plans.shape[1]:
            return False
        plans = count_plans(self.longest, len(view.victims), view.spec.n_actions, hits)
        return plans <= EXHAUSTIVE_PLANS and plans * self.longest <= self.allowance / 2

    def _is_time(
        self, view: View, state: PlannerState, counts: Annotated[Ints, "row"]
    ) -> Annotated[Bools, "row"]:
        """Search when a hit is due, and otherwise at a pace that makes the allowance last."""
        guides_plan = from_step(self.first_plans[:1], view.step).repeat(len(counts), axis=0)
        is_due = np.zeros(len(counts), bool)
        for plans in (state.plans[:, 0], guides_plan):
            proposal, _ = self._follower.propose(view, Following(plans, state.guide_memory))
            is_due |= np.any(proposal.actions != LEAVE, axis=1)
        ahead = np.maximum(state.end - view.step, 1)
        spare = state.steps_left - (counts + 2 * KEPT_PLANS) * ahead
        reserve = self.overdraft + PACED_SHARE * self.allowance * (ahead / (view.step + ahead)) ** 2
        reserve[is_due | state.is_fragile] = 0
        return (spare >= reserve) & (is_due | (view.step >= state.next_search))

    def _search(
        self,
        forks: Forks,
        state: PlannerState,
        rows: Annotated[Ints, "search"],
        weights: Annotated[Floats, "search victim action"],
        count: int | None,
        generation: int = 0,
    ) -> Annotated[Bools, "search"]:
        """Compare the kept plans with this many new ones, or with all that there are.

        It returns whether the winner makes a lasting choice, and may yet be far from the best.
        """
        view, entries = forks.view, state.plans.shape[2]
        ahead = np.maximum(state.end[rows] - view.step, 1)
        hits = np.minimum(view.hits_left[rows], entries - 1)
        prior = ProposalPrior(
            state.plans[rows], weights, unalarming(view)[rows], hits, np.maximum(ahead - 1, 1)
        )
        guide_leads = self.first_plans[0, HAND_OVER, STEP] != UNUSED
        guided_share = 0.0 if self.guide is None else 0.4 if guide_leads else 0.15

        def draw(searches: Ints, seeds: Seeds, waiting: int, striking: int = 0) -> Ints:
            own, rng = take_rows(prior, searches), derive(seeds, "variations")
            return vary(own, view.victims, view.step, striking, waiting, guided_share, rng)

        seeds = derive(derive(view.seeds[rows], "search", view.step), "generation", generation)
        if count is None:
            steps = range(view.step, self.longest or 0)
            most = min(int(hits[0]), len(steps) * len(view.victims))
            every = all_plans(steps, view.victims, view.spec.n_actions, most, entries)
            new = np.broadcast_to(every, (len(rows), *every.shape))
        else:
            striking = round(count * (STRIKING_SHARE if self.by_wins else RETURN_STRIKING_SHARE))
            new = draw(np.arange(len(rows)), seeds, count - striking, striking)
        usual = [
            from_step(self.first_plans[0], view.step),
            only_guide(entries, UNUSED),
            only_guide(entries, view.step if self.guide else UNUSED),
            *from_step(self.first_plans[1:] if generation else self.first_plans[:0], view.step),
        ]
        kept, usual_plans = prior.parents, np.tile(usual, (len(rows), 1, 1, 1))
        plans = np.concatenate([kept[:, :1], usual_plans, kept[:, 1:], new], axis=1)

        can_wait = (ahead > LAST_STEPS) & self.by_wins & (count is not None)
        chances = np.minimum(LATER_CHANCES, (ahead - LAST_STEPS) / STEPS_PER_CHANCE)
        # Later hits can make up for an error, so only the last is worth a close call's cost.
        stages = self._stages if view.hits_left[rows[0]] == 1 else self._stages[:EARLY_STAGES]
        rules = HalvingRules(
            stages,
            self.by_wins,
            self.is_wary,
            ~can_wait,
            chances * can_wait * self.is_patient,
            draw,
        )
        ranked, winner, took_win, is_decisive = SuccessiveHalving(
            forks, rows, plans, seeds, rules
        ).run()
        state.plans[rows] = ranked[:, :KEPT_PLANS]
        state.end[rows] = view.step + winner[:, STEPS]
        state.is_fragile[rows] = took_win & self.by_wins & self.is_patient
        is_settled = self.by_wins & (winner[:, WON] == 0)
        state.next_search[rows] = view.step + np.where(is_settled, SETTLED_STEPS, 1)
        return is_decisive & ((winner[:, WON] > DOUBTFUL) | (not self.by_wins))
