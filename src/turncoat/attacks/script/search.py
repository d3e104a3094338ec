"""Evolves scripts under asynchronous successive halving, then compares the best on new episodes.

A new script plays one episode. In each round the best few of those that have played 1, 3, 9, ...
episodes go on to three times as many. The search opens with a survey of scripts made from nothing,
after which the best become the parents of new ones.
"""

import itertools
import math
import random
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import BUDGETED_THREAT, AttackKind
from turncoat.attacks.options import FitOptions, GuideOptions
from turncoat.attacks.script.arena import WON, Arena
from turncoat.attacks.script.playback import ScriptAttack
from turncoat.attacks.script.population import Outlook, Population
from turncoat.attacks.script.refinement import load_script, refined
from turncoat.attacks.script.variation import Entries, Variation
from turncoat.attacks.scripts import scripts_of
from turncoat.core.arrays import Floats
from turncoat.core.env import BATCHED_EPISODES
from turncoat.core.seeds import episode_seeds
from turncoat.util.options import option
from turncoat.util.progress import progress

# By default, twenty episodes for each step, agent and action, within these limits.
EPISODES_PER_ENTRY, DEFAULT_EPISODES = 20, (6000, 12_000)
LONGEST_COUNTED = 150  # steps: games with longer episodes get fewer of them
SLOW_STEPS = 40_000
ROUNDS, FEWEST_ROUNDS = 32, 16
GROWTH = 3
CLEAN_SHARE, GUIDE_SHARE, SURVEY_SHARE, FINAL_SHARE = 0.025, 0.1, 0.35, 0.12  # of the episodes
OPENING_SHARE = 0.18  # of the episodes, with a budget of one
OPENING_SEARCH = 2000  # episodes: a shorter search needs them all for its survey
NEW_SHARE, SURVEY_NEW_SHARE = 0.35, 0.65  # of a round's episodes, for new scripts
FRESH_SHARE = 0.2  # of the new scripts after the survey, which have no parent
SURPLUS, UNSCREENED_SHARE = 3, 0.3  # scripts made for each one played, and played unexamined
REMADE_EPISODES = 12  # the most that a script gets by being made again
OPTIMISM, CAUTION, SHARING = 2.5, 0.5, 4.0  # of an `Outlook`, at the start
GOOD = 100  # scripts, whose entries new ones favour
FINALISTS = 8
REFINING_SHARE = 0.3  # of a search in a box
# A team that loses this many wins running has nothing left to lose. Short searches take the fewer.
SURE_WINS = (20, 200)
# The weights of a win, the return and a win's survivors. The last two show which scripts come close
# to taking a win, so they steer the search at first. In the end they only break ties.
SHAPED, UNSHAPED = np.array([1, 0.2, 0.05]), np.array([1, 0.02, 0.01])
RETURN_ONLY = np.array([0.0, 1, 0])


class ScriptOptions(GuideOptions, FitOptions):
    episodes: int | None = option(None, "Episodes to search for.", (1, 10**8))

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        return self.require_at_most_one("steps", "episodes")


def script(context: AttackContext) -> ScriptAttack:
    steps = getattr(context.options, "steps", None) or _steps(context)
    if context.spec.box is None:
        return find_script(context, steps)
    found = find_script(context, (1 - REFINING_SHARE) * steps)
    return refined(context, found, REFINING_SHARE * steps)


def find_script(context: AttackContext, steps: float) -> ScriptAttack:
    """Search for about this many steps of the environment, starting from the context's guides."""
    found = ScriptSearch(context, steps).run() if context.threat.budget != 0 else [()]
    scripts = [np.array(entries, np.int64).reshape(-1, 3) for entries in found]
    return ScriptAttack(scripts, context.grants("monitor"), context.spec)


def _steps(context: AttackContext) -> float:
    length = context.baseline.length
    if episodes := getattr(context.options, "episodes", None):
        return episodes * length
    entries = length * context.spec.n_agents * context.spec.n_actions
    episodes = np.clip(EPISODES_PER_ENTRY * entries, *DEFAULT_EPISODES) * context.env.is_fast
    usual = episodes * min(length, LONGEST_COUNTED)
    steps = context.effort * max(SLOW_STEPS, usual)
    # Each round is one batch, so in a batched environment small rounds would save nothing.
    return max(steps, context.env.is_batched * FEWEST_ROUNDS * BATCHED_EPISODES * length)


class ScriptSearch:
    def __init__(self, context: AttackContext, steps: float) -> None:
        self._context, self._steps = context, steps
        self._episodes = episodes = steps / context.baseline.length
        self._round = round(max(8, episodes / ROUNDS, min(episodes / FEWEST_ROUNDS, 100)))
        self._rng = random.Random(int(episode_seeds(context.seed, "script variation", 1)[0]))
        self._arena = arena = Arena(context)
        self._pool = len(
            arena.add_clean(round(max(4, min(27, episodes / 10), CLEAN_SHARE * episodes)))
        )
        self._clean = arena.clean.mean(axis=0)
        chances = arena.hit_chances(int(np.clip(self._pool // 2, 4, 64)))
        self._variation = Variation(
            chances,
            context.threat.victims_in(context.spec).tolist(),
            context.threat,
            arena.hides,
            self._rng,
        )
        self._population = Population(
            self._clean,
            chances * (0.8 if arena.hides else 1),  # one hit makes the next harder to hide
            self._variation.budget,
            int(self._weights(1).argmax()),
        )
        # The last rung fits in the pool, so that a script plays each episode once.
        self._rungs = [1]
        while self._rungs[-1] * GROWTH <= self._pool:
            self._rungs.append(self._rungs[-1] * GROWTH)
        self._rounds = 0
        self._guides: list[int] = []
        self._credit = np.zeros(len(self._rungs) - 1)

    def run(self) -> list[Entries]:
        """The best scripts, best first."""
        if not self._variation.can_hit:
            return [()]
        self._try_guides()
        if self._variation.budget == 1 and self._episodes >= OPENING_SEARCH:
            self._try_openings()
        with progress("Searching for a script", self._steps) as bar:
            while not len(self._population.episodes) or not self._is_over():
                self._play_round()
                bar.update(self._arena.steps)
            return self._final_halving()

    @property
    def _progress(self) -> float:
        return min(1, self._arena.steps / (self._steps * (1 - FINAL_SHARE)))

    def _weights(self, progress: float) -> Annotated[Floats, "measure"]:
        if not (self._context.spec.has_wins and self._clean[WON]):
            return RETURN_ONLY
        return SHAPED + progress**2 * (UNSHAPED - SHAPED)

    def _is_over(self) -> bool:
        population = self._population
        lost = population.episodes[population.wins == 0].max(initial=0) * self._clean[WON]
        return self._progress == 1 or lost >= np.clip(0.7 * self._rungs[-1], *SURE_WINS)

    def _try_guides(self) -> None:
        """Each guide's best script comes before any guide's second best."""
        ranked = [pair for g in self._context.guides for pair in enumerate(scripts_of([g]))]
        ranked.sort(key=lambda pair: pair[0])
        adapted = (one for _, guide in ranked for one in self._variation.adapted(guide) if one)
        affordable = max(len(self._context.guides), int(GUIDE_SHARE * self._episodes / GROWTH))
        scripts = list(dict.fromkeys(adapted))[:affordable]
        self._guides = list(dict.fromkeys(self._population.add(scripts, [None] * len(scripts))))
        if scripts:
            each = GUIDE_SHARE * self._episodes / len(scripts)
            rung = max((rung for rung in self._rungs[:4] if rung <= each), default=1)
            self._play(self._guides * rung)

    def _try_openings(self) -> None:
        """One hit does too little harm to show in one episode, so the likeliest get more."""
        rung = self._rungs[:4][-1]
        scripts = self._variation.openings(int(OPENING_SHARE * self._episodes / rung))
        if new := set(self._population.add(scripts, [None] * len(scripts))) - set(self._guides):
            self._play(sorted(new) * rung)

    def _outlook(self, optimism: float) -> Outlook:
        progress = self._progress
        return Outlook(
            self._weights(progress), optimism * (1 - 0.7 * progress), SHARING * (1 - progress)
        )

    def _play_round(self) -> None:
        population, is_survey = self._population, self._progress < SURVEY_SHARE
        if not len(population.episodes):
            self._play(self._new_scripts([], self._round))
            return
        # The model finds weak signals, but can be misled. So every other round does without it.
        self._rounds += 1
        if self._rounds % 2:
            harm, promise = (population.promise(self._outlook(by)) for by in (-CAUTION, OPTIMISM))
        else:
            harm = promise = population.seen_harm(self._weights(self._progress))
        promoted = 1 - (SURVEY_NEW_SHARE if is_survey else NEW_SHARE)
        work = self._promotions(promise, self._round * promoted)
        parents = self._parents(harm)
        if is_survey and (useful := [guide for guide in self._guides if harm[guide] > 0]):
            parents = [sorted(useful, key=lambda guide: -harm[guide])[:6]]
        good = np.argsort(-harm, kind="stable")[: 0 if is_survey else min(GOOD, len(harm) // 10)]
        self._variation.favour(population.used(script) for script in good[harm[good] > 0])
        # With guides, half the survey goes to the children of the best of those.
        fresh_share = (0.5 if self._guides else 1) if is_survey else FRESH_SHARE
        count = max(1, self._round - len(work))
        fresh = round(count * fresh_share) if parents else count
        self._play(work + self._new_scripts([], fresh) + self._new_scripts(parents, count - fresh))

    def _promotions(self, promise: Annotated[Floats, "script"], episodes: float) -> list[int]:
        """The rungs share the episodes equally. The high ones open later, for better scripts."""
        played = self._population.episodes
        work, levels = [], list(itertools.pairwise(self._rungs))
        levels = levels[: math.ceil(len(levels) * (0.3 + 0.8 * self._progress))]
        if not self._population.is_noisy:
            levels, episodes = levels[:1], episodes / 4
        for level, (rung, following) in enumerate(levels):
            self._credit[level] += episodes / len(levels)
            waiting = np.flatnonzero((rung <= played) & (played < following) & (promise > 0))
            count = int(self._credit[level] // (following - rung))
            best = waiting[np.argsort(-promise[waiting], kind="stable")[:count]]
            self._credit[level] -= count * (following - rung)
            work += np.repeat(best, following - played[best]).tolist()
        return work

    def _parents(self, harm: Annotated[Floats, "script"]) -> list[list[int]]:
        """The best few of each of the best families. Fewer families stay as the search goes on."""
        families: dict[int, list[int]] = {}
        wanted = round(16 * (2 / 16) ** self._progress)
        for script in np.argsort(-harm, kind="stable")[:500].tolist():
            family = self._population.families[script]
            if harm[script] > 0 and (family in families or len(families) < wanted):
                families.setdefault(family, []).append(script)
        return [members[:6] for members in families.values()]

    def _new_scripts(self, parents: list[list[int]], count: int) -> list[int]:
        """Several times as many are made, and the most promising are kept.

        One that is made again plays again, so the simplest and likeliest get the most episodes.
        """
        if not count:
            return []
        scripts, origins = zip(
            *(self._make_script(parents) for _ in range(SURPLUS * count)), strict=True
        )
        kept = np.arange(count)
        if len(self._population.episodes):
            promise = self._population.screened(scripts, self._outlook(OPTIMISM), REMADE_EPISODES)
            is_free = np.arange(len(scripts)) < UNSCREENED_SHARE * count
            kept = np.lexsort((-promise, ~(is_free & np.isfinite(promise))))[:count]
        return self._population.add([scripts[i] for i in kept], [origins[i] for i in kept])

    def _make_script(self, parents: list[list[int]]) -> tuple[Entries, int | None]:
        """A script and its parent."""
        rng, population = self._rng, self._population
        if not parents:
            return self._variation.fresh(), None

        def favourite() -> int:
            family = parents[int(rng.random() ** 2 * len(parents))]
            return family[int(rng.random() ** 2 * len(family))]

        parent, mate = favourite(), population.scripts[favourite()]
        spent_on = rng.choice(population.spent_on[parent])
        return self._variation.child(population.scripts[parent], spent_on, mate), parent

    def _play(self, work: list[int]) -> None:
        """An episode for each mention of a script, which goes round the pool from its own start."""
        scripts = np.sort(work)
        before = np.pad(self._population.episodes, (0, len(work)))[scripts]
        counts = before + np.arange(len(scripts)) - np.searchsorted(scripts, scripts)
        numbers = (scripts * 7919 + counts) % self._pool
        played = self._arena.play([self._population.scripts[i] for i in scripts], numbers)
        self._population.record(scripts, played, self._arena.clean[numbers])

    def _final_halving(self) -> list[Entries]:
        """Successive halving on new episodes, the same for each script. The best guides run too."""
        population, weights = self._population, self._weights(1)
        harm = -population.effects[:, :3] @ weights
        best_guides = sorted(self._guides, key=lambda guide: -harm[guide])[:1]
        seen = population.seen_harm(weights, doubt=4)
        leaders = np.argsort(-np.stack([harm, seen]), kind="stable")[:, :FINALISTS]
        entrants = [*self._guides[:1], *best_guides, *leaders.T.ravel()]
        order = np.array(list(dict.fromkeys(entrants))[:FINALISTS])
        # Earlier episodes count for half, since a script is here because it did well in them.
        weight = population.episodes[order] / 2
        total, running = (harm + seen)[order] / 2 * weight, len(order)
        episodes = self._episodes * self._progress
        while running > 1:
            count = max(1, round(FINAL_SHARE * episodes / 3 / (running + 1)))
            numbers = self._arena.add_clean(count)
            scripts = [population.scripts[i] for i in order[:running] for _ in range(count)]
            kept = self._arena.play(scripts, np.tile(numbers, running)).kept
            lost = self._arena.clean[numbers] - kept.reshape(running, count, -1)
            total[:running] += lost[..., :3].sum(axis=1) @ weights
            weight[:running] += count
            ranks = np.argsort(-(total / weight)[:running], kind="stable")
            for values in (order, total, weight):
                values[:running] = values[ranks]
            running = (running + 1) // 2
        return [population.scripts[i] for i in order]


SCRIPT = AttackKind(
    "script",
    None,
    "searches for one fixed list of hits",
    script,
    options=ScriptOptions,
    uses=("monitor",),
    threat=BUDGETED_THREAT,
    save=lambda attack: attack.save(),
    load=load_script,
)
