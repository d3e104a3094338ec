"""The weak link: chosen on selection episodes, and confirmed on others against every rival."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from turncoat.analysis.criterion import Difference
from turncoat.audits.curves import Curve
from turncoat.audits.suite import SuiteEntry
from turncoat.audits.trials import REPORTED, SELECTION, Trial, Trials
from turncoat.jobs.keys import Job

EFFORT = 0.8  # of each search, shared among the agents
RIVALS = 2
SMALLEST_GAP = 0.05  # of the team's lead: a smaller one may be the luck of a search

Suspect = int | str  # an agent by its number, or whoever has a drawn role


class Ranking(NamedTuple):
    by_suspect: dict[Suspect, Trial]  # the strongest attack on each alone, the most damaging first
    # The leader and those that it was not told from; none if it did no damage.
    weakest: list[Suspect]


def agents_of(trials: Trials) -> Sequence[Suspect]:
    return trials.victims or range(trials.subject.spec.n_agents)


def roles_of(trials: Trials) -> Sequence[Suspect]:
    """Those that each episode deals out anew. There are none to rank under a user's victims."""
    return () if trials.victims else trials.subject.env.drawn_roles


def attack_each(
    trials: Trials, entries: Sequence[SuiteEntry], budget: int, suspects: Sequence[Suspect]
) -> None:
    if len(suspects) < 2:
        return

    def aim(entry: SuiteEntry, suspect: Suspect, guide: Job | None = None) -> None:
        if entry.phase == "fit":
            stored = trials.of(entry.name)[-1].stored
        else:
            effort = EFFORT / len(suspects) if entry.phase == "search" else 1.0
            stored = trials.fit(entry, budget, (suspect,), guide, effort)
        trials.start(entry, budget, (suspect,), stored)

    rules = [entry for entry in entries if entry.ranks_agents and entry.phase == "rule"]
    for entry in entries:
        if entry.ranks_agents and entry not in rules[1:] and _is_promising(trials, entry):
            for suspect in suspects:
                aim(entry, suspect)

    # A search may have been lucky on one agent, so what it found is tried on the next weakest too.
    if not (by_suspect := _best_by_suspect(trials, suspects, budget)):
        return
    (_, found), *others = by_suspect.items()
    assert found.entry is not None
    for suspect, _ in others[: 1 if found.plans else RIVALS]:
        was_tried = any((one.name, one.victims) == (found.name, (suspect,)) for one in trials.all)
        if found.entry.phase == "search" or not was_tried:
            aim(found.entry, suspect, found.stored if found.entry.phase == "search" else None)

    curve = Curve(trials, lambda trial: True)
    while True:
        best, *rest = _best_by_suspect(trials, suspects, budget).values()
        if not curve.separate(best, rest):
            break
    for place, trial in enumerate([best, *rest]):
        trials.extend(
            trial, REPORTED, trials.full(trial) if place <= RIVALS else trials.first(trial)
        )


def rank(trials: Trials, suspects: Sequence[Suspect], budget: int) -> Ranking:
    by_suspect = _best_by_suspect(trials, suspects, budget, lambda trial: trial.count(REPORTED) > 0)
    if not by_suspect or len(by_suspect) < len(suspects):
        return Ranking({}, [])
    values = {suspect: trials.values(trial, REPORTED) for suspect, trial in by_suspect.items()}
    clean, floor = (one.played(REPORTED).outcomes for one in (trials.clean, trials.random_team))
    unharmed = trials.criterion.values(clean)
    smallest_gap = SMALLEST_GAP * trials.criterion.leads(clean, floor).mean()
    leader = values[next(iter(by_suspect))]

    def is_stronger(others: np.ndarray) -> bool:
        gap = Difference.of(others, leader)
        return gap.is_positive and gap.mean >= smallest_gap

    does_damage = Difference.of(unharmed, leader).is_positive
    weakest = [
        suspect for suspect in sorted(values) if does_damage and not is_stronger(values[suspect])
    ]
    order = sorted(by_suspect, key=lambda suspect: Difference.of(values[suspect], unharmed).mean)
    return Ranking({suspect: by_suspect[suspect] for suspect in order}, weakest)


def _is_promising(trials: Trials, entry: SuiteEntry) -> bool:
    """Not a search that has shown that it finds nothing here, or that would cost too much."""
    tried = [] if entry.tapers and trials.is_costly else trials.of(entry.name)
    found = (trial.played(SELECTION).card.settings for trial in tried)
    return bool(tried) and (not entry.tapers or any("weakness" in settings for settings in found))


def _best_by_suspect(
    trials: Trials,
    suspects: Sequence[Suspect],
    budget: int,
    admits: Callable[[Trial], bool] = lambda trial: True,
) -> dict[Suspect, Trial]:
    """Every attack that hit one agent alone counts, whether it was held to that one or not."""
    best: dict[Suspect, Trial] = {}
    candidates = [trial for trial in trials.all if trial.budget <= budget and admits(trial)]
    for trial in sorted(candidates, key=trials.standing):
        hit = np.flatnonzero(trial.played(SELECTION).outcomes.hits.any(axis=0)).tolist()
        aimed = trial.victims if trial.victims and len(trial.victims) == 1 else hit
        if len(aimed) == 1 and aimed[0] in suspects:
            best.setdefault(aimed[0], trial)
    return best
