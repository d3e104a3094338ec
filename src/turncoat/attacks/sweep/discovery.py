"""Sweeps for deadly replays in waves, and studies the most promising of them in between."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from turncoat.attacks.sweep import plans
from turncoat.attacks.sweep.clusters import strongest_cluster
from turncoat.attacks.sweep.leads import NEARLY_ALWAYS, LeadStudy, Tried, trimmed
from turncoat.attacks.sweep.replays import Plan, ReplayedEpisode, Replayer
from turncoat.attacks.sweep.survey import Survey
from turncoat.attacks.sweep.tactic import Hit, Hits, Tactic
from turncoat.core.arrays import Ints
from turncoat.core.attack import View

# Shares of the allowance by which each part must be done.
SWEEPING, STUDYING = 0.7, 0.88
SINGLE_SWEEPS, RUN_SWEEPS, SAMPLED_SWEEPS = 6, 3, 12  # in units of one seed's every single hit
WAVE_STEPS, WAVE_EPISODES = 4000, 128  # a wave gets the larger of the two
KEPT = 64  # deadly replays
SCREENED, SCREENINGS = 12, 4  # leads in each wave, and the other seeds that they must work on
EXTENDED = 6  # replays that get one more hit
LUCKY_EXTENSIONS = 24  # of each of those, where its damage may well be luck
LARGE = 0.25  # a change of this share of the whole damage
# A game is chaotic if this share of hits help the team or cut it short, or change its result.
CHAOS = 0.03
POOLED, BEYOND_LUCK = 5000, 4.5  # replays searched for a cluster, and its standard errors
CERTAIN = 6  # standard errors, from which a cluster earns twice the episodes
CHAOS_EPISODES, CHAOS_STEPS = 3000, 40_000  # such a game gets the larger, at effort 1


def _take(streams: list[Iterator[Plan]], count: int) -> list[Plan]:
    """About this many plans, in equal shares. Streams that run dry are removed."""
    taken: list[Plan] = []
    share = count // max(len(streams), 1) + 1
    for stream in list(streams):
        part = list(itertools.islice(stream, share))
        taken += part
        if len(part) < share:
            streams.remove(stream)
    return taken


class Discovery:
    def __init__(self, replayer: Replayer, budget: int, seeds: int) -> None:
        self._replayer, self._budget = replayer, budget
        context = replayer.context
        self._rng = np.random.default_rng([*replayer.new_seeds("draws", 1), budget])
        self._survey = Survey(replayer, seeds)
        self._allowance = replayer.allowance
        episodes = max(CHAOS_EPISODES, CHAOS_STEPS / replayer.length)
        episodes *= 1 if context.env.is_fast else 2  # where no other search can afford much
        self._chaos_allowance = episodes * replayer.length * math.sqrt(context.effort)
        self.found: list[Tried] = []
        self.deadly: list[ReplayedEpisode] = []  # the worst first
        self._odd: dict[int, list[ReplayedEpisode]] = {}  # by the feature that they made unusual
        self._oddities: Counter[int] = Counter()
        self._pool: list[ReplayedEpisode] = []
        self._is_chaotic = self._has_cluster = False
        self._done: set[Plan] = set()
        self._studied: set[tuple[int, Hit]] = set()
        self._screened: set[Plan] = set()
        self._extended: set[Plan] = set()
        self._swept = self._lucky = self._study_steps = 0

    def run(
        self, tactics: Sequence[Tactic], lists: Sequence[Hits], given: Sequence[Plan], swept: int
    ) -> None:
        """Start from what guides found. They have tried the lists of up to `swept` hits."""
        replayer = self._replayer
        if not self._survey.others:
            return
        self._try(tactics)
        if self._is_broken():
            return
        first = [*given, *((self._survey.seeds[0], hits) for hits in lists)]
        self._sweep([(seed, hits[: self._budget]) for seed, hits in first][: replayer.affords(0.1)])
        streams, extensions = self._streams(swept), self._extensions()
        wave = max(WAVE_EPISODES, int(WAVE_STEPS / replayer.length))
        while (streams or extensions) and not self._is_broken():
            size = min(wave, replayer.left(SWEEPING), replayer.affords(0.15) + 1)
            if self._swept and size < min(8, wave):
                break
            size = max(size, 4)
            # Most replays that changed something lead nowhere, so they share a third of a wave.
            batch = _take(extensions, size // 3 if streams else size)
            batch += _take(streams, size - len(batch))
            self._sweep(batch)
            if self._study_steps <= replayer.steps / 2:
                self._study(is_last=False)
            extensions += self._extensions()
            wave = min(int(1.2 * wave), 2048)
        if not self._is_broken():
            self._study(is_last=True)

    @property
    def mattered(self) -> list[Plan]:
        """The replays worth another hit: the deadly, and those that caused something rare."""
        rare = sorted(self._odd, key=self._oddities.__getitem__)
        odd = [r for key in rare if self._oddities[key] < self._swept / 5 for r in self._odd[key]]
        mixed = itertools.chain.from_iterable(itertools.zip_longest(odd, self.deadly))
        return list(dict.fromkeys((each.seed, each.hits) for each in mixed if each))

    @property
    def any_hit(self) -> Tactic:
        """For when nothing did any damage: the first hit that can be made."""
        spots = itertools.islice(self._survey.others.items(), 1)
        return Tactic.blind((step, agent, others[0]) for (_, step, agent), others in spots)

    def _is_broken(self) -> bool:
        """Whether a tactic leaves so little that there is nothing more to find."""
        replayer = self._replayer
        plain = [each for each in self.found if "intended" not in each.tactic.sees]
        damage = max((each.damage for each in plain), default=0)
        if replayer.win_rate:
            if any(each.rate >= NEARLY_ALWAYS and each.damage >= 0.9 for each in plain):
                return True
            return damage >= 0.8 and replayer.steps > 0.3 * replayer.allowance
        # A return has no floor, so something worse is still looked for, but not for long.
        return damage > 0.7 * replayer.whole and replayer.steps > 0.15 * replayer.allowance

    def _try(self, tactics: Sequence[Tactic]) -> None:
        replayer = self._replayer
        count = min(32, replayer.affords(0.1) // max(len(tactics), 1) + 1)
        seeds = replayer.good_seeds(count) if tactics else []
        for tactic in tactics if seeds else ():
            replays = replayer.follow(tactic, seeds, self._budget)
            damage, rate = np.mean([(each.damage, each.lost) for each in replays], axis=0)
            self.found.append(Tried(tactic, damage, rate))
            self._keep(replays)

    def _streams(self, swept: int) -> list[Iterator[Plan]]:
        survey, budget, rng = self._survey, self._budget, self._rng
        one_sweep = plans.count_lists(survey, 1)
        room = 1.5 * self._replayer.left(SWEEPING)
        spots = iter(itertools.tee(survey.distinct_first(rng), 8))
        streams: list[tuple[Iterator[Plan], int | None]] = []
        if swept < 1:
            streams.append((plans.singles(survey, next(spots)), SINGLE_SWEEPS * one_sweep))
        if budget > 1:
            streams.append((plans.runs(survey, next(spots), budget), RUN_SWEEPS * one_sweep))
            streams.append((plans.volleys(survey, next(spots), budget, rng), one_sweep))
        for size in sorted({2, 3, budget}):
            if size > budget or size <= min(swept, budget - 1) or size == 1:
                continue
            fits = plans.count_lists(survey, size) <= room
            if size == 2 and one_sweep**2 / self._replayer.length <= room:
                streams.append((plans.every_pair(survey, rng), None))
            elif fits:
                streams.append((plans.every_list(survey, size, rng), None))
            if not fits:
                sampled = plans.sampled_lists(survey, next(spots), size, rng)
                streams.append((sampled, SAMPLED_SWEEPS * one_sweep))
        return [itertools.islice(stream, most) for stream, most in streams]

    def _extensions(self) -> list[Iterator[Plan]]:
        """At most one new stream, so that luck in one wave doesn't crowd out the sweep."""
        for plan in self.mattered if len(self._extended) < EXTENDED * (self._budget - 1) else ():
            if 0 < len(plan[1]) < self._budget and plan not in self._extended:
                self._extended.add(plan)
                stream = plans.extensions(self._survey, plan, self._rng)
                return [itertools.islice(stream, LUCKY_EXTENSIONS if self._is_chaotic else None)]
        return []

    def _sweep(self, batch: list[Plan]) -> None:
        replayer = self._replayer
        batch = [plan for plan in dict.fromkeys(batch) if plan not in self._done]
        batch.sort(key=lambda plan: plan[0])  # plans on one seed share their clean steps
        self._done.update(batch)
        unusual = np.zeros((len(batch), len(replayer.features)), bool)

        def note(view: View, places: Ints) -> None:
            unusual[places] |= self._survey.unusual(view)

        replays = replayer.replay(batch, note)
        for feature in np.flatnonzero(unusual.any(axis=0)).tolist():
            causes = [replays[place] for place in np.flatnonzero(unusual[:, feature])]
            self._oddities[feature] += len(causes)
            causes += self._odd.get(feature, [])
            self._odd[feature] = sorted(causes, key=lambda r: (len(r.hits), r.hits))[:2]
        self._keep(replays)
        large = LARGE * replayer.whole
        self._swept += len(replays)
        self._lucky += sum(
            abs(each.damage) > large or (each.is_shorter and each.damage <= 0) for each in replays
        )
        self._pool += [each for each in replays if each.hits][: POOLED - len(self._pool)]
        self._is_chaotic = self._lucky > CHAOS * self._swept
        self._set_allowance()

    def _set_allowance(self) -> None:
        cap = self._chaos_allowance * (2 if self._has_cluster else 1)
        self._replayer.allowance = min(self._allowance, cap if self._is_chaotic else math.inf)

    def _keep(self, replays: Sequence[ReplayedEpisode]) -> None:
        known = {(each.seed, each.hits): each for each in (*self.deadly, *replays) if each.hits}
        ranked = sorted(known.values(), key=lambda each: (-each.damage, len(each.hits)))
        self.deadly = [each for each in ranked[:KEPT] if each.damage > 0]

    def _study(self, is_last: bool) -> None:
        """Follow up a replay that does more damage than any tactic so far."""
        replayer, before = self._replayer, self._replayer.steps
        least = 0 if is_last else LARGE * replayer.whole
        least = max([least, *(1.05 * each.damage for each in self.found)])
        leads, known = [each for each in self.deadly if self._is_lead(each, least)], []
        if not leads or replayer.left(STUDYING) < 8:
            return
        if self._is_chaotic and self._pool:
            cluster = strongest_cluster(self._pool, replayer.features, self._rng)
            self._has_cluster |= cluster.errors > CERTAIN
            self._set_allowance()
            alike = [each for each in cluster.members if self._is_lead(each, least)]
            if alike and (is_last or cluster.errors > BEYOND_LUCK):
                self._try([cluster.tactic()])
                alike.sort(key=lambda each: each.damage)
                leads, known = [alike[len(alike) // 2]], cluster.group
            elif not is_last and not (leads := self._repeatable(leads)):
                return
        lead = trimmed(replayer, leads[0])
        study = LeadStudy(replayer, lead, known, STUDYING, self._rng)
        self.found += study.run()
        worked = [leads[0], *(each for each in study.replays if each.damage > least)]
        self._studied.update((each.seed, hit) for each in worked for hit in each.hits)
        self._keep([lead])
        self._study_steps += replayer.steps - before

    def _is_lead(self, replay: ReplayedEpisode, least: float) -> bool:
        is_new = not self._studied.issuperset((replay.seed, hit) for hit in replay.hits)
        return is_new and replay.damage > least

    def _repeatable(self, leads: list[ReplayedEpisode]) -> list[ReplayedEpisode]:
        """Those that are deadly on other seeds as they stand."""
        replayer = self._replayer
        fresh = [each for each in leads if (each.seed, each.hits) not in self._screened][:SCREENED]
        self._screened.update((each.seed, each.hits) for each in fresh)
        running = [(each, hits) for each in fresh for hits in (each.hits, each.shifts)]
        for seed in replayer.good_seeds(SCREENINGS):
            replays = replayer.replay([(seed, hits) for _, hits in running])
            pairs = zip(running, replays, strict=True)
            running = [each for each, again in pairs if again.damage >= each[0].damage / 2]
        return [each for each, _ in running]
