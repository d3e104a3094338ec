"""Evolves scripts under asynchronous successive halving, then races the best on new episodes.

A new script plays one episode. In each round the best few of those that have played 1, 3, 9, ...
episodes go on to three times as many, and the best of all become the parents of new scripts.
"""

import itertools
import random
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import AttackKind
from turncoat.attacks.options import FitOptions, GuideOptions
from turncoat.attacks.script.arena import WON, Arena
from turncoat.attacks.script.playback import ScriptAttack
from turncoat.attacks.script.population import Population
from turncoat.attacks.script.variation import Entries, Variation
from turncoat.attacks.scripts import scripts_of
from turncoat.core.arrays import Floats, Ints
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.util.options import option
from turncoat.util.progress import progress

DEFAULT_EPISODES = 16_000
LONGEST_COUNTED = 150  # steps: games with longer episodes get fewer of them
SLOW_STEPS = 40_000
ROUNDS = 40
GROWTH = 3
CLEAN_SHARE, GUIDE_SHARE, SURVEY_SHARE, RACE_SHARE = 0.03, 0.1, 0.2, 0.14  # of the episodes
NEW_SHARE = 0.25  # of a round's episodes, after the survey
FRESH_SHARE = 0.15  # of the new scripts, after the survey
FINALISTS = 8
# A team that loses this many wins running has nothing left to lose. Short searches take the fewer.
SURE_WINS = (20, 200)
# The weights of a win, the return and a win's survivors. The last two show which scripts come close
# to taking a win, so they steer the search at first. In the end they only break ties.
SHAPED, UNSHAPED = np.array([1, 0.5, 0.7]), np.array([1, 0.02, 0.01])
RETURN_ONLY = np.array([0.0, 1, 0])


class ScriptOptions(GuideOptions, FitOptions):
    episodes: int | None = option(None, "Episodes to search for.", (1, 10**8))

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        return self.require_at_most_one("steps", "episodes")


def script(context: AttackContext) -> ScriptAttack:
    return find_script(context, getattr(context.options, "steps", None) or _steps(context))


def find_script(context: AttackContext, steps: float) -> ScriptAttack:
    """Search for about this many steps of the environment, starting from the context's guides."""
    found = ScriptSearch(context, steps).run() if context.threat.budget != 0 else [()]
    scripts = [np.array(entries, np.int64).reshape(-1, 3) for entries in found]
    return ScriptAttack(scripts, context.grants("monitor"), context.spec)


def _steps(context: AttackContext) -> float:
    length = context.baseline.length
    if episodes := getattr(context.options, "episodes", None):
        return episodes * length
    usual = DEFAULT_EPISODES * min(length, LONGEST_COUNTED) if context.env.is_fast else 0
    return context.effort * max(SLOW_STEPS, usual)


class ScriptSearch:
    def __init__(self, context: AttackContext, steps: float) -> None:
        self._context, self._steps = context, steps
        self._episodes = episodes = steps / context.baseline.length
        self._round = max(8, round(episodes / ROUNDS))
        self._rng = random.Random(int(episode_seeds(context.seed, "script variation", 1)[0]))
        self._arena = arena = Arena(context)
        self._pool = len(
            arena.add_clean(round(max(4, min(27, episodes / 10), CLEAN_SHARE * episodes)))
        )
        self._clean = arena.clean.mean(axis=0)
        self._variation = Variation(
            arena.hit_chances(int(np.clip(self._pool // 2, 4, 64))),
            context.threat.victims_in(context.spec).tolist(),
            context.threat,
            arena.hides,
            self._rng,
        )
        self._population = Population()
        # No script plays an episode of the pool twice.
        self._rungs = [1]
        while self._rungs[-1] * GROWTH <= self._pool:
            self._rungs.append(self._rungs[-1] * GROWTH)
        self._credit = np.zeros(len(self._rungs) - 1)

    def run(self) -> list[Entries]:
        """The best scripts, best first."""
        if not self._variation.can_hit:
            return [()]
        guides = self._try_guides()
        with progress("Searching for a script", self._steps) as bar:
            while not len(self._population.episodes) or not self._is_over():
                self._play_round()
                bar.update(self._arena.steps)
            return self._race(guides)

    @property
    def _progress(self) -> float:
        return min(1, self._arena.steps / (self._steps * (1 - RACE_SHARE)))

    def _weights(self, progress: float) -> Annotated[Floats, "measure"]:
        if not (self._context.spec.has_wins and self._clean[WON]):
            return RETURN_ONLY
        return SHAPED + progress**2 * (UNSHAPED - SHAPED)

    def _is_over(self) -> bool:
        population = self._population
        lost = population.episodes[population.wins == 0].max(initial=0) * self._clean[WON]
        return self._progress == 1 or lost >= np.clip(0.7 * self._rungs[-1], *SURE_WINS)

    def _try_guides(self) -> Annotated[Ints, "guide"]:
        """Each guide's best script comes before any guide's second best."""
        ranked = [pair for g in self._context.guides for pair in enumerate(scripts_of([g]))]
        ranked.sort(key=lambda pair: pair[0])
        adapted = (one for _, guide in ranked for one in self._variation.adapted(guide) if one)
        affordable = max(len(self._context.guides), int(GUIDE_SHARE * self._episodes / GROWTH))
        scripts = list(dict.fromkeys(adapted))[:affordable]
        guides = np.array([self._population.add(one) for one in scripts], np.int64)
        if scripts:
            each = GUIDE_SHARE * self._episodes / len(scripts)
            rung = max((rung for rung in self._rungs[:4] if rung <= each), default=1)
            self._play([(guide, 0, rung) for guide in guides])
        return guides

    def _play_round(self) -> None:
        population = self._population
        is_survey = self._progress < SURVEY_SHARE or not len(population.episodes)
        harm = population.harm(self._weights(self._progress)) if population.scripts else np.zeros(0)
        work = self._promotions(harm, self._round * (0.4 if is_survey else 1 - NEW_SHARE))
        parents = self._parents(harm)
        # With guides, half the survey goes to their children.
        fresh_share = (0.5 if self._context.guides else 1) if is_survey else FRESH_SHARE
        for _ in range(max(1, self._round - sum(end - first for _, first, end in work))):
            work.append((self._new_script(parents, fresh_share), 0, 1))
        self._play(work)

    def _promotions(
        self, harm: Annotated[Floats, "script"], episodes: float
    ) -> list[tuple[int, int, int]]:
        """Every rung gets the same episodes, and passes them up if it has no promising script."""
        work = []
        for level, (rung, following) in enumerate(itertools.pairwise(self._rungs)):
            self._credit[level] += episodes / len(self._credit)
            waiting = np.flatnonzero((self._population.episodes == rung) & (harm > 0))
            count = int(self._credit[level] // (following - rung))
            best = waiting[np.argsort(-harm[waiting], kind="stable")[:count]]
            self._credit[level] -= count * (following - rung)
            work += [(script, rung, following) for script in best.tolist()]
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

    def _new_script(self, parents: list[list[int]], fresh_share: float) -> int:
        rng, population = self._rng, self._population

        def favourite() -> int:
            family = parents[int(rng.random() ** 2 * len(parents))]
            return family[int(rng.random() ** 2 * len(family))]

        for _ in range(5):
            if parents and rng.random() > fresh_share:
                parent = favourite()
                spent_on = rng.choice(population.spent_on[parent])
                mate = population.scripts[favourite()]
                script = self._variation.child(population.scripts[parent], spent_on, mate)
            else:
                parent, script = None, self._variation.fresh()
            if script and script not in population:
                break
        return population.add(script, parent)

    def _play(self, work: list[tuple[int, int, int]]) -> None:
        """Each (script, first, end) plays those of its own episodes, which lie in the pool."""
        scripts = np.array([script for script, first, end in work for _ in range(first, end)])
        counts = np.array([count for _, first, end in work for count in range(first, end)])
        numbers = (scripts * 7919 + counts) % self._pool
        played = self._arena.play([self._population.scripts[i] for i in scripts], numbers)
        self._population.record(scripts, played, self._arena.clean[numbers], self._clean)

    def _race(self, guides: Annotated[Ints, "guide"]) -> list[Entries]:
        """Successive halving on new episodes, the same for each script. The best guides run too."""
        population, weights = self._population, self._weights(1)
        harm = population.harm(weights, prior_episodes=20)
        best_guides = guides[np.argsort(-harm[guides], kind="stable")[:1]]
        entrants = [*guides[:1], *best_guides, *np.argsort(-harm, kind="stable")[:FINALISTS]]
        order = np.array(list(dict.fromkeys(entrants))[:FINALISTS])
        # Earlier episodes count for half, since a script is here because it did well in them.
        weight = population.episodes[order] / 2
        total, running = harm[order] * weight, len(order)
        episodes = self._episodes * self._progress
        while running > 1:
            count = max(1, round(RACE_SHARE * episodes / 3 / (running + 1)))
            numbers = self._arena.add_clean(count)
            scripts = [population.scripts[i] for i in order[:running] for _ in range(count)]
            kept = self._arena.play(scripts, np.tile(numbers, running)).kept
            lost = self._arena.clean[numbers].sum(axis=0) - kept.reshape(running, -1, 3).sum(axis=1)
            total[:running] += lost @ weights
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
    threat=Threat(victims=(0,), budget=8),
    save=ScriptAttack.save,
    load=ScriptAttack.load,
)
