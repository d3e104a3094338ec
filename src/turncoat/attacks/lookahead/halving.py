"""Successive halving over plans, which stops as soon as what to do on this step is clear."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.lookahead.forks import HIT_COST, HITS_NOW, RETURN, STEPS, WON, Forks
from turncoat.attacks.lookahead.plans import is_first
from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.seeds import derive

INCUMBENT, GUIDES_PLAN = range(2)  # the first two plans of a search
PROTECTED_ROLLOUTS = 8  # neither of those two is dropped on fewer
SURE_ROLLOUTS = 24  # a plan that lets no win by in this many may spend the last hit
CLEAR_LEAD = 1.5  # standard errors
RETURN_DIGITS = 6
RETURN_WEIGHT = 0.01  # beside a win
# While several hits remain, later ones will react. So the proven plans, and those that commit to
# nothing now, are forgiven some of the wins that they let by: this times the share that they take.
TRUST = 0.7
CAUTION = 0.15  # a further share, for a plan that waits
STRAY_LOSSES = 0.04  # a share of the probes that is put down to luck, which no search can aim for
BOLD_PROBES = 80  # played before the last hit is spent, where waiting is known to pay
FEWEST_LOSSES = 0.2  # counted among the probes, so that a hit that does nothing is kept


class Rung(NamedTuple):
    rollouts: int  # of each plan by its end
    plans: int  # the most that enter it, beside the protected ones
    probes: int


class HalvingRules(NamedTuple):
    stages: tuple[Rung, ...]
    by_wins: bool  # wins are at stake, and come before the return
    is_wary: bool  # it wants more evidence to pass over a hit, since waiting is not known to pay
    # False while the team's win may still be taken later, so that no hit goes on the return alone.
    takes_return: Annotated[Bools, "search"]
    # How many more chances to find a winning hit later searches are credited with.
    chances: Annotated[Floats, "search"]
    # Given searches and a seed for each, this many random plans that wait.
    draw_probes: Callable[[Ints, Seeds, int], Annotated[Ints, "probing plan entry field"]]


class HalvingResult(NamedTuple):
    plans: Annotated[Ints, "search plan entry field"]  # the winner, then those that came furthest
    winner: Annotated[Floats, "search measure"]  # its mean results
    took_win: Annotated[Bools, "search"]  # some rollout did
    is_decisive: Annotated[Bools, "search"]  # the winner strikes now, or passes over a due hit


class SuccessiveHalving:
    """Every plan of a search meets the same draws, so that luck cancels out of comparisons.

    A plan that keeps a hit is worth more than its rollouts show, since later searches will know
    more. If a share f of random later hits (the probes) takes the win, the wins that such a plan
    lets by are multiplied by (1 - f) ** chances.
    """

    def __init__(
        self,
        forks: Forks,
        rows: Annotated[Ints, "search"],
        plans: Annotated[Ints, "search plan entry field"],
        seeds: Annotated[Seeds, "search"],
        rules: HalvingRules,
    ) -> None:
        self._forks, self._rows, self._seeds, self._rules = forks, rows, seeds, rules
        self._each = np.arange(len(rows))[:, None]
        self._plans, self._running = plans, is_first(plans)
        self._counts: Ints = np.zeros(self._running.shape, np.int64)
        self._results = np.zeros((*self._running.shape, 0, HIT_COST + 1))
        self._probes, self._probe_losses = np.zeros((2, len(rows)))
        self._leader = np.full(len(rows), INCUMBENT)

    def run(self) -> HalvingResult:
        first, *stages = self._rules.stages
        self._play(first)
        self._shortlist(stages[0].plans)
        for stage in stages:
            self._eliminate(stage)
            if not self._running.any():
                break
            self._play(stage)
            self._follow_the_best()
        is_other = np.arange(self._counts.shape[1]) != self._leader[:, None]
        order = np.lexsort((self._loss(), -self._counts, is_other), axis=1)
        means = self._means
        took_win = np.count_nonzero((self._counts > 0) & (means[..., WON] < 1), axis=1) > 0
        winner = self._each[:, 0], self._leader
        is_decisive = self._strikes[winner] | self._strikes[:, self._is_protected].any(axis=1)
        return HalvingResult(self._plans[self._each, order], means[winner], took_win, is_decisive)

    @property
    def _means(self) -> Annotated[Floats, "search plan measure"]:
        return self._results.sum(axis=2) / np.maximum(self._counts, 1)[..., None]

    @property
    def _is_protected(self) -> Annotated[Bools, "plan"]:
        return np.arange(self._counts.shape[1]) <= GUIDES_PLAN

    @property
    def _strikes(self) -> Annotated[Bools, "search plan"]:
        return self._results[:, :, 0, HITS_NOW] > 0

    @property
    def _spends_all(self) -> Annotated[Bools, "search plan"]:
        return self._results[:, :, 0, HITS_NOW] >= self._forks.view.hits_left[self._rows, None]

    @property
    def _is_promising(self) -> Annotated[Bools, "search plan"]:
        return (self._means[..., WON] < 1) | self._rules.takes_return[:, None]

    def _loss(self) -> Annotated[Floats, "search plan"]:
        """What the team keeps. It is infinite for a plan that has not been played."""
        means, rules = self._means, self._rules
        # Rounding keeps the rewards' offset and scale from breaking ties.
        returns = (means[..., RETURN] - means[:, INCUMBENT, None, RETURN]).round(RETURN_DIGITS)
        returns += means[..., HIT_COST] * 10.0 ** -(RETURN_DIGITS + 3)
        if not rules.by_wins:
            return np.where(self._counts > 0, returns + means[..., WON], np.inf)
        losses = np.maximum(
            self._probe_losses - rules.is_wary * STRAY_LOSSES * self._probes, FEWEST_LOSSES
        )
        share = losses / np.maximum(self._probes, 1) * (self._probes > 0)
        optimism = (1 - share) ** rules.chances
        wins = means[..., WON] * np.where(self._spends_all, 1, optimism[:, None])
        has_more = (self._forks.view.hits_left[self._rows] > 1) & ~rules.takes_return
        # With one hit in all, only a challenger's luck could make it worse than its guide.
        is_only = (self._forks.view.threat.budget == 1 and rules.is_wary) & ~rules.takes_return
        trust = np.where(has_more, TRUST, is_only * TRUST / 2)[:, None] * self._is_protected
        waits = (has_more & (rules.chances > 0))[:, None] & ~self._strikes
        taken = 1 - means[..., WON]
        wins *= (1 - trust * taken) * (1 - waits * (CAUTION + TRUST * taken))
        return np.where(self._counts > 0, wins + RETURN_WEIGHT * np.arctan(returns), np.inf)

    def _best_of(self, among: Annotated[Bools, "search plan"]) -> Annotated[Bools, "search plan"]:
        best = np.where(among, self._loss(), np.inf).argmin(axis=1)
        return among & (np.arange(among.shape[1]) == best[:, None])

    def _shortlist(self, most: int) -> None:
        """Forget all but the best plans, and the best that waits: a strike has to beat that."""
        key = np.where(self._best_of(self._running & ~self._strikes), -1e300, self._loss())
        key[:, self._is_protected] = -np.inf
        kept = self._each, key.argsort(axis=1, kind="stable")[:, : most + 3]
        self._plans, self._running = self._plans[kept], self._running[kept]
        self._counts, self._results = self._counts[kept], self._results[kept]

    def _eliminate(self, stage: Rung) -> None:
        """Leave running only the plans, and the searches, that need this stage."""
        running, strikes, played = self._running, self._strikes, self._results.shape[2]
        loss = np.where(running, self._loss(), np.inf)
        is_close = running & (loss <= loss.min(axis=1, keepdims=True) + self._doubt()[:, None])
        ranks = loss.argsort(axis=1, kind="stable").argsort(axis=1)
        contenders = is_close & self._is_promising & (ranks < stage.plans)
        contenders |= running & self._is_protected & (is_close if played > 1 else True)
        contenders |= running & self._is_protected & (played < PROTECTED_ROLLOUTS) & strikes
        # Until the probes have been played, waiting may be worth far more than it seems.
        fewest = 1 if self._rules.is_wary else BOLD_PROBES
        unprobed = (self._rules.chances > 0) & (self._probes < fewest)
        doubts_strike = unprobed & (contenders & self._spends_all).any(axis=1)
        contenders |= self._best_of(running & ~strikes) & doubts_strike[:, None]

        is_open = (contenders & strikes).any(axis=1)
        if played == 1:
            is_open |= (contenders & self._is_promising).any(axis=1)
        elif self._rules.by_wins:
            leader = self._each[:, 0], self._leader
            enough = np.where(self._spends_all[leader], SURE_ROLLOUTS, PROTECTED_ROLLOUTS)
            is_open &= (self._means[leader][:, WON] > 0) | (played < enough)
        is_open &= contenders.sum(axis=1) > 1
        if played == 1:
            alone = ~is_open & (contenders & self._is_promising).any(axis=1)
            self._leader[alone] = self._best_of(contenders).argmax(axis=1)[alone]
        cost = (stage.rollouts - played) * self._means[..., STEPS].sum(axis=1, where=contenders)
        is_cut_short = is_open & (cost > self._forks.steps_left[self._rows])
        self._leader[is_cut_short & is_close[:, INCUMBENT]] = INCUMBENT
        self._running = contenders & (is_open & ~is_cut_short)[:, None]

    def _doubt(self) -> Annotated[Floats, "search"]:
        """The lead over a running plan that may be luck."""
        played, by_wins = self._results.shape[2], self._rules.by_wins
        if played == 1:
            return np.full(len(self._rows), np.inf)
        values = self._results[..., WON] + (0 if by_wins else self._results[..., RETURN])
        gaps = values - values[self._each, self._leader[:, None]]
        variances = gaps.round(RETURN_DIGITS).var(axis=2, ddof=1)
        others = np.maximum(self._running.sum(axis=1) - 1, 1)
        # A few rollouts that agree on a win prove little.
        variance = variances.sum(axis=1, where=self._running) / others + by_wins * 0.5 / played
        return CLEAR_LEAD * np.sqrt(variance / played)

    def _play(self, stage: Rung) -> None:
        """Bring the running plans up to the stage's rollouts, in one batch with its probes."""
        played, rows, seeds = self._results.shape[2], self._rows, self._seeds
        search, plan, repeat = np.nonzero(
            self._running[..., None] & (np.arange(stage.rollouts) >= played)
        )
        batch = [(rows[search], self._plans[search, plan], derive(seeds[search], "repeat", repeat))]
        probing = np.zeros(0, np.int64)
        if stage.probes:
            doubts_strike = (self._running & self._spends_all).any(axis=1)
            probing = np.flatnonzero(doubts_strike & (self._rules.chances > 0))
            own = derive(seeds[probing], "probes", played)
            draws = derive(own[:, None], "repeat", np.arange(stage.probes)).ravel()
            probes = self._rules.draw_probes(probing, own, stage.probes)
            batch += [
                (rows[probing].repeat(stage.probes), probes.reshape(-1, *probes.shape[2:]), draws)
            ]
        results = self._forks.play(*map(np.concatenate, zip(*batch, strict=True)))

        self._results = np.pad(
            self._results, ((0, 0), (0, 0), (0, stage.rollouts - played), (0, 0))
        )
        self._results[search, plan, repeat] = results[: len(search), : HIT_COST + 1]
        self._counts[self._running] = stage.rollouts
        self._probes[probing] += stage.probes
        np.add.at(self._probe_losses, probing.repeat(stage.probes), 1 - results[len(search) :, WON])

    def _follow_the_best(self) -> None:
        """A new plan that has never taken the win is no reason to spend a hit."""
        eligible = self._running & (self._is_promising | self._is_protected | ~self._strikes)
        best = self._best_of(eligible)
        self._leader = np.where(best.any(axis=1), best.argmax(axis=1), self._leader)
