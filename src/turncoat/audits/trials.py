"""A trial is one attack under one threat. It plays more episodes, as jobs, whenever it is asked to.

Selection episodes make every choice, and reported episodes give every figure. The two share no
seed, and all trials play the same seeds in the same order, so any two can be paired.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np

from turncoat.analysis.criterion import BreakCriterion, Margin
from turncoat.attacks.config import resolve_attack
from turncoat.attacks.options import AttackConfig
from turncoat.audits import tasks
from turncoat.audits.suite import SIMULATOR, AccessLevel, Preset, SuiteEntry, level_of
from turncoat.audits.tasks import TrialResult
from turncoat.core.arrays import Floats
from turncoat.core.env import BATCHED_EPISODES
from turncoat.core.monitor import NEVER
from turncoat.core.seeds import episode_seeds
from turncoat.jobs import tasks as shared_tasks
from turncoat.jobs.keys import Job, make_job
from turncoat.jobs.parcels import content_of, typed_form
from turncoat.jobs.runner import SOON, Runner
from turncoat.jobs.stage import DEFENCE, Responding, Stage
from turncoat.jobs.tasks import GUIDE, PackedAttack
from turncoat.store.subject import Subject
from turncoat.util.progress import silently

SELECTION, REPORTED = "audit selection", "audit"
FIRST_SHARE = 8  # a trial starts with this fraction of its episodes
FEWEST_EPISODES = 16
JOB_EPISODES, PLANNED_JOB_EPISODES = 512, 32
# A planner's job on a fast simulator costs little more for twice the episodes.
PLANNED_EXTENSION = 48
TAPERED_EFFORT = 0.3
MOST_GUIDES, MOST_BARE_GUIDES = 6, 3

Victims = tuple[int | str, ...] | None  # agents, or one drawn role


class Sizes(NamedTuple):
    """The episodes that a trial is reported on if a verdict rests on it."""

    usual: int
    planned: int


@dataclass(eq=False)
class Trial:
    entry: SuiteEntry | None  # None for the clean team, and the random one
    budget: int
    victims: Victims
    stored: Job | None  # the job that fitted its attack
    runner: Runner
    job: Callable[..., Job]  # from a task, an identity, whether it is watched, and arguments
    is_watched: bool = False  # on its selection episodes too
    # By purpose, and whether the monitor watched: each job, with the episodes played by its end.
    _parts: dict[tuple[str, bool], list[tuple[Job, int]]] = field(default_factory=dict)
    _merged: dict[str, TrialResult] = field(default_factory=dict)  # by the key of its last job

    @property
    def name(self) -> str:
        return self.entry.name if self.entry else "none"

    @property
    def phase(self) -> str | None:
        return self.entry.phase if self.entry else None

    @property
    def hides(self) -> bool:
        return self.entry is not None and self.entry.hides

    @property
    def is_dear(self) -> bool:
        """It plans or takes gradients as it plays, so its episodes are few."""
        return self.phase == "plan"

    @property
    def plans(self) -> bool:
        return self.is_dear and self.entry is not None and self.entry.level == SIMULATOR

    @property
    def level(self) -> AccessLevel:
        card = self.played(SELECTION).card
        return level_of(card.sees, card.threat)

    @property
    def settings(self) -> dict[str, Any]:
        return self.played(SELECTION).card.settings

    def count(self, purpose: str) -> int:
        parts = self._best_parts(purpose)
        return parts[-1][1] if parts else 0

    def extend(self, purpose: str, episodes: int, watched: bool) -> None:
        """Starts the jobs that bring it to this many episodes, and does not wait for them."""
        if not watched and episodes <= self.count(purpose):
            return
        parts = self._parts.setdefault((purpose, watched), [])
        played, size = parts[-1][1] if parts else 0, JOB_EPISODES
        if self.is_dear:  # in two jobs at least, so that two cores share them
            most = PLANNED_JOB_EPISODES if self.plans else JOB_EPISODES
            jobs = max(2, math.ceil((episodes - played) / most))
            size = max(FEWEST_EPISODES, math.ceil((episodes - played) / jobs))
        for first in range(played, episodes, size):
            span = range(first, min(first + size, episodes))
            identity = [purpose, span.start, span.stop]
            job = self.job(tasks.play, identity, watched, purpose=purpose, episodes=span)
            parts.append((job, span.stop))
            self.runner.add(job)

    def played(self, purpose: str) -> TrialResult:
        """Waits for its jobs."""
        jobs, log = [job for job, _ in self._best_parts(purpose)], self.runner.log
        if (key := jobs[-1].key) not in self._merged:
            for job in jobs:
                self.runner.finish(job)
            parts = [TrialResult.read(log.result(job.key), log.files(job.key)) for job in jobs]
            self._merged[key] = TrialResult.merge(parts)
        return self._merged[key]

    def drop_unfinished(self) -> None:
        for parts in self._parts.values():
            done = [self.runner.log.has(job.key) for job, _ in parts]
            del parts[[*done, False].index(False) :]

    def _best_parts(self, purpose: str) -> list[tuple[Job, int]]:
        """The monitor changes no episode, so parts that it watched serve for everything."""
        both = (self._parts.get((purpose, watched), []) for watched in (True, False))
        return max(both, key=lambda parts: parts[-1][1] if parts else 0)


class Trials:
    """Every trial of one audit, and their comparison with clean play."""

    def __init__(
        self,
        subject: Subject,
        stage: Stage,
        runner: Runner,
        preset: Preset,
        criterion: BreakCriterion,
        victims: Victims,
        seed: int,
        strength: float = 1.0,
    ) -> None:
        self.subject, self.runner, self.preset, self.criterion = subject, runner, preset, criterion
        self.victims = victims  # all that the user's threat allows
        self.strength = strength
        self.is_costly = False  # see `sizing.is_costly`
        self._stronger: Trials | None = None  # whose findings guide these
        self.sizes = Sizes(preset.episodes, preset.planned_episodes)
        self.monitor: Job | None = None  # once there is one, it watches reported episodes
        self.threshold = np.inf
        self.all: list[Trial] = []
        self._stage, self._seed = stage, seed
        self._defence: Job | None = None
        self.bare: Trials | None = None  # on the same team without its response
        self.clean, self.random_team = (self._unattacked(at_random) for at_random in (False, True))

    def at_strength(self, strength: float) -> "Trials":
        """No trials yet, with the same clean play, sizes and monitor."""
        weaker = copy.copy(self)
        weaker.strength, weaker.all, weaker._stronger = strength, [], self
        return weaker

    def job(
        self, task: Callable[..., Any], label: str, identity: object, needs: Any, **more: Any
    ) -> Job:
        needs = {**needs, DEFENCE: self._defence}
        return make_job(task, label, self._stage, self._seed, identity, needs, **more)

    def defend(self, responding: Responding, monitor: Job) -> None:
        """In every job from here on, the team responds to this monitor."""
        rest = self.preset, self.criterion, self.victims, self._seed, self.strength
        self.bare = Trials(self.subject, self._stage, self.runner, *rest)
        self._stage, self._defence = self._stage.defended(responding), monitor

    def of(self, name: str) -> list[Trial]:
        """Those of one entry, on all the victims that the user's threat allows."""
        return [one for one in self.all if one.name == name and one.victims == self.victims]

    def fit(
        self,
        entry: SuiteEntry,
        budget: int,
        victims: Victims,
        first_guide: Job | None = None,
        effort: float = 1.0,
        restart: int = 0,
        urgency: int = SOON,
    ) -> Job | None:
        """The job that fits and stores the entry's attack, if it is of a kind that has one.

        A restart has a seed of its own and no guides, so that it may find something else.
        """
        packed, identity, is_fitted = self._pack(entry, budget, victims, effort)
        if not is_fitted:
            return None
        guides = {} if restart else self._guides(entry, budget, first_guide)
        needs = guides | {"monitor": self.monitor if entry.hides else None, DEFENCE: self._defence}
        label = _label(entry, budget, victims)
        seed = int(episode_seeds(self._seed, "restart", 1, restart)[0]) if restart else self._seed
        job = make_job(
            shared_tasks.attack, label, self._stage, seed, identity, needs, packed=packed
        )
        self.runner.add(job, urgency=urgency)
        return job

    def start(self, entry: SuiteEntry, budget: int, victims: Victims, stored: Job | None) -> Trial:
        """A new trial, which begins to play its first selection episodes."""
        packed, attack, _ = self._pack(entry, budget, victims)
        inputs = {"attack": stored} if stored else self._guides(entry, budget, None)
        label = _label(entry, budget, victims)

        def job(task: Callable[..., Any], identity: object, watched: bool, **more: Any) -> Job:
            needs = inputs | {"monitor": watched and self.monitor}
            more |= {"packed": packed, "hides": entry.hides}
            return self.job(task, label, [attack, entry.hides, identity], needs, **more)

        # A dear attack is watched at once, since playing it again for that would cost as much.
        is_watched = entry.hides or (entry.phase == "plan" and entry.level == SIMULATOR)
        trial = Trial(entry, budget, victims, stored, self.runner, job, is_watched)
        self.extend(trial, SELECTION, self.first(trial))
        self.all.append(trial)
        return trial

    def full(self, trial: Trial) -> int:
        usual, planned = self.sizes
        if not trial.plans:
            return max(planned, usual // 4) if trial.is_dear else usual
        # Planning under a monitor takes several times as long.
        return min(planned, max(FEWEST_EPISODES, planned // 3)) if trial.hides else planned

    def first(self, trial: Trial) -> int:
        full = self.full(trial)
        if self.subject.env.is_batched and not trial.is_dear:
            return min(full, max(BATCHED_EPISODES, full // FIRST_SHARE))
        return min(full, max(FEWEST_EPISODES, full // FIRST_SHARE))

    def next_look(self, trial: Trial, purpose: str) -> int:
        """The episodes after which a result that is still in doubt is looked at again."""
        count = trial.count(purpose)
        return count + max(count, PLANNED_EXTENSION * (trial.plans and self.subject.env.is_fast))

    def extend(self, trial: Trial, purpose: str, episodes: int) -> None:
        watched = self.monitor is not None and (purpose == REPORTED or trial.is_watched)
        episodes = max(episodes, trial.count(purpose))
        for reference in (self.clean, self.random_team):
            reference.extend(purpose, episodes, watched=False)
        trial.extend(purpose, episodes, watched)

    def values(
        self, trial: Trial, purpose: str, unseen: bool = False
    ) -> Annotated[Floats, "episode"]:
        """With `unseen`, an episode with an alarm counts at its clean result."""
        if not trial.count(purpose):
            self.extend(trial, purpose, self.first(trial))
        played = trial.played(purpose)
        values = self.criterion.values(played.outcomes)
        if not unseen:
            return values
        assert played.alarms is not None
        clean = self.criterion.values(self.clean.played(purpose).outcomes)[: len(values)]
        rang = played.alarms.alarm_steps(self.threshold) != NEVER
        return np.where(rang[: len(clean)], clean, values[: len(clean)])

    def margin(self, trial: Trial, purpose: str, unseen: bool = False) -> Margin:
        references = (one.played(purpose).outcomes for one in (self.clean, self.random_team))
        return self.criterion.margin(self.values(trial, purpose, unseen), *references)

    def standing(self, trial: Trial, unseen: bool = False) -> float:
        """Lower for a stronger attack, on the selection episodes."""
        return self.margin(trial, SELECTION, unseen).kept

    def drop_unfinished(self) -> None:
        """Keep what has been played, so that nothing is waited for any more."""
        for trial in (*self.all, self.clean, self.random_team):
            trial.drop_unfinished()
        self.all = [one for one in self.all if one.count(SELECTION) and one.count(REPORTED)]

    def _unattacked(self, at_random: bool) -> Trial:
        def job(task: Callable[..., Any], identity: object, watched: bool, **more: Any) -> Job:
            label, needs = (
                "random team" if at_random else "clean",
                {"monitor": watched and self.monitor},
            )
            return self.job(task, label, [label, identity], needs, at_random=at_random, **more)

        return Trial(None, 0, None, None, self.runner, job)

    def _pack(
        self, entry: SuiteEntry, budget: int, victims: Victims, effort: float = 1.0
    ) -> tuple[PackedAttack, object, bool]:
        """The attack as a job is told it, its identity, and whether it is to be fitted first."""
        attack = entry.name if entry.attack is None else entry.attack
        access = (*entry.level.access, *["monitor"] * entry.hides)
        limits: dict[str, Any] = {"victims": victims or "any", "budget": budget, "access": access}
        if self.subject.spec.box:
            limits["strength"] = self.strength
        config = AttackConfig(attack=attack, **limits)
        effort *= self.preset.effort * entry.effort
        effort *= TAPERED_EFFORT if entry.tapers and budget > 2 else 1
        with silently():
            typed = config.changed(attack=typed_form(attack))
            resolved = resolve_attack(self.subject, typed, None, self._seed, effort)
        identity = [resolved.identity, content_of(attack)]
        return PackedAttack(config, effort), identity, resolved.is_fitted

    def _guides(self, entry: SuiteEntry, budget: int, first: Job | None) -> dict[str, Any]:
        """The strongest so far, with those that were found for no more hits first."""
        sources = [self, *filter(None, [self._stronger])]
        found = [one for name in entry.guides for source in sources for one in source.of(name)]
        found.sort(key=lambda one: (one.budget > budget, self.standing(one)))
        jobs = {job.key: job for job in (first, *(one.stored for one in found)) if job}
        guides = [*jobs.values()][:MOST_GUIDES]
        if self.bare:
            guides += [*self.bare._guides(entry, budget, None).values()][:MOST_BARE_GUIDES]
        return {f"{GUIDE} {place}": job for place, job in enumerate(guides)}


def _label(entry: SuiteEntry, budget: int, victims: Victims) -> str:
    return f"{entry.name}, budget {budget}, victims {','.join(map(str, victims or ['any']))}"
