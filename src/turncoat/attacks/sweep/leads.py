"""Turns one deadly replay into a tactic for any episode: vary, fit, play the fit, and mend it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turncoat.attacks.sweep.induction import examples_of, fit_tactic
from turncoat.attacks.sweep.plans import other_actions_at, shuffled, variations
from turncoat.attacks.sweep.replays import Plan, ReplayedEpisode, Replayer
from turncoat.attacks.sweep.splitter import Bias
from turncoat.attacks.sweep.tactic import Tactic

ROUNDS = 8
ROUND_STEPS, ROUND_EPISODES = 3000, 120  # a round's variations get the larger of the two
ALIKE = 0.6  # the share of a lead's damage that counts as deadly too
NEARLY_ALWAYS = 0.95
PATIENCE = 2  # rounds without progress
BIASES = (  # the simplest first, since the first of equals is kept
    Bias(varies_action=False, caution=1),
    Bias(caution=1),
    Bias(sees_step=False, noise=0.05),
    Bias(caution=4, noise=0.2),
    Bias(sees_intended=True),
)


class Tried(NamedTuple):
    tactic: Tactic
    damage: float  # its mean, on seeds that it was not fitted to
    rate: float  # how often it was deadly there


def trimmed(replayer: Replayer, lead: ReplayedEpisode) -> ReplayedEpisode:
    """Without the hits that add next to nothing."""
    enough = lead.damage * (0.8 if lead.lost > 0 else 0.97)
    while len(lead.hits) > 1:
        hits, half = lead.hits, len(lead.hits) // 2
        fewer = [hits[:half], hits[half:], *itertools.combinations(hits, len(hits) - 1)]
        replays = replayer.replay([(lead.seed, each) for each in dict.fromkeys(fewer)])
        kept = [each for each in replays if each.damage >= enough and each.lost >= lead.lost]
        if not kept:
            break
        lead = min(kept, key=lambda each: (len(each.hits), -each.damage))
    return lead


class LeadStudy:
    """`until` is the share of the search's allowance by which it must be done."""

    def __init__(
        self,
        replayer: Replayer,
        lead: ReplayedEpisode,
        known: Sequence[ReplayedEpisode],
        until: float,
        rng: np.random.Generator,
    ) -> None:
        self._replayer, self._lead, self._until, self._rng = replayer, lead, until, rng
        self._size, self._deadly = len(lead.hits), ALIKE * lead.damage
        self._n_actions = replayer.context.spec.n_blind_actions
        self._round = max(ROUND_EPISODES, int(ROUND_STEPS / replayer.length))
        self._round = max(4, min(self._round, replayer.left(until) // 4))
        self._played: set[Plan] = set()
        self._varied: set[int] = set()
        self._mistakes: set[Plan] = set()
        self.replays = [lead, *known]

    def run(self) -> list[Tried]:
        """The best tactic that needs only observations, and the best of all."""
        best: dict[bool, Tried] = {}  # by whether it needs only observations
        failures: list[ReplayedEpisode] = []
        stale = 0
        for turn in range(ROUNDS):
            self._mend(failures)
            self._vary()
            count = min(8 * 2 ** min(turn, 3), self._round // 4 + 1)
            seeds = self._replayer.good_seeds(count)
            if not seeds:
                break
            before = sum(each.damage for each in best.values())
            fitted = self._fit()
            if turn == 0:
                fitted += [Tactic.blind(self._lead.hits), Tactic.blind(self._lead.shifts)]
            tactics = dict.fromkeys([*fitted, *(each.tactic for each in best.values())])
            best, failures = self._race(list(tactics), seeds)
            own = best[True]
            if own.rate >= NEARLY_ALWAYS and turn:
                break
            improved = sum(each.damage for each in best.values()) > before + 0.1 * self._deadly
            stale = 0 if improved else stale + 1
            elsewhere = any(each.seed != self._lead.seed for each in self._worked())
            if stale >= PATIENCE or (turn and not elsewhere):
                break
            if self._replayer.left(self._until) < self._round:
                break
        return list(best.values())

    def _worked(self) -> list[ReplayedEpisode]:
        return [r for r in self.replays if r.damage >= self._deadly and len(r.hits) == self._size]

    def _play(self, plans: list[Plan]) -> None:
        new = [plan for plan in dict.fromkeys(plans) if plan not in self._played]
        self._played.update(new)
        self.replays += self._replayer.replay(new)

    def _near(self, replay: ReplayedEpisode, most: int) -> list[Plan]:
        steps = self._replayer.clean([replay.seed])[0].length
        victims = self._replayer.victims.tolist()
        groups = variations(replay.hits, replay.shifts, victims, self._n_actions, steps)
        mixed = itertools.zip_longest(*(shuffled(group, self._rng) for group in groups))
        lists = filter(None, itertools.chain.from_iterable(mixed))
        return [(replay.seed, hits) for hits in itertools.islice(lists, most)]

    def _vary(self) -> None:
        """Change deadly replays in one hit at a time, to see what about each hit matters."""
        plans: list[Plan] = []
        most = self._round // 2 if self._varied else self._round * min(self._size, 2)
        for replay in [self._lead, *sorted(self._worked(), key=lambda each: -each.damage)]:
            if replay.seed not in self._varied and len(plans) < most:
                plans += self._near(replay, most // 2 if self._varied else most)
                self._varied.add(replay.seed)
        self._play(plans)

    def _mend(self, failures: list[ReplayedEpisode]) -> None:
        """Look for a deadly list on the seeds where the best tactic failed."""
        timings: dict[Plan, ReplayedEpisode] = {}
        for failure in failures:
            if len(failure.hits) != self._size:
                failure = self._lead._replace(seed=failure.seed)
            timings[failure.seed, tuple((*hit[:2], 0) for hit in failure.hits)] = failure
        plans: list[Plan] = []
        for seed, hits in timings:
            lists = other_actions_at(hits, self._n_actions, self._round // 4 + 1, self._rng)
            plans += [(seed, each) for each in lists if len(plans) < self._round]
        self._play(plans)
        mended = {each.seed for each in self._worked()}
        left = {each.seed: each for each in reversed(timings.values()) if each.seed not in mended}
        self._play(
            [plan for r in [*left.values()][-2:] for plan in self._near(r, self._round // 2)]
        )

    def _fit(self) -> list[Tactic]:
        examples = examples_of(self.replays, self._mistakes, self._size, self._deadly, self._rng)
        features = self._replayer.features
        return [fit_tactic(examples, features, self._n_actions, bias, self._rng) for bias in BIASES]

    def _race(
        self, tactics: list[Tactic], seeds: list[int]
    ) -> tuple[dict[bool, Tried], list[ReplayedEpisode]]:
        """The best of each kind, and every replay on the seeds where the plain one failed."""
        best: dict[bool, Tried] = {}
        played: dict[Tactic, list[ReplayedEpisode]] = {}
        for tactic in tactics:
            replays = played[tactic] = self._replayer.follow(tactic, seeds, self._size)
            self.replays += replays
            self._mistakes.update((r.seed, r.hits) for r in replays if r.damage < self._deadly)
            damages = np.array([each.damage for each in replays])
            tried = Tried(tactic, float(damages.mean()), float((damages >= self._deadly).mean()))
            is_plain = "intended" not in tactic.sees
            if is_plain not in best or tried.damage > best[is_plain].damage:
                best[is_plain] = tried
        failed = {r.seed for r in played[best[True].tactic] if r.damage < self._deadly}
        replays = [*played[best[True].tactic], *itertools.chain(*played.values())]
        return best, [each for each in replays if each.seed in failed]
