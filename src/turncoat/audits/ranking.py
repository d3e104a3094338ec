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


class Ranking(NamedTuple):
    by_agent: dict[int, Trial]  # the strongest attack on each alone, the most damaging first
    weakest: list[int]  # the leader and those that it was not told from; none if it did no damage


def attack_each_agent(trials: Trials, entries: Sequence[SuiteEntry], budget: int) -> None:
    agents = trials.victims or range(trials.subject.spec.n_agents)
    if len(agents) < 2:
        return

    def aim(entry: SuiteEntry, agent: int, guide: Job | None = None) -> None:
        if entry.phase == "fit":
            stored = trials.of(entry.name)[-1].stored
        else:
            effort = EFFORT / len(agents) if entry.phase == "search" else 1.0
            stored = trials.fit(entry, budget, (agent,), guide, effort)
        trials.start(entry, budget, (agent,), stored)

    rules = [entry for entry in entries if entry.ranks_agents and entry.phase == "rule"]
    for entry in entries:
        if entry.ranks_agents and entry not in rules[1:] and _is_promising(trials, entry):
            for agent in agents:
                aim(entry, agent)

    # A search may have been lucky on one agent, so what it found is tried on the next weakest too.
    if not (by_agent := _best_by_agent(trials, budget)):
        return
    (_, found), *others = by_agent.items()
    assert found.entry is not None
    for agent, _ in others[: 1 if found.plans else RIVALS]:
        was_tried = any((one.name, one.victims) == (found.name, (agent,)) for one in trials.all)
        if found.entry.phase == "search" or not was_tried:
            aim(found.entry, agent, found.stored if found.entry.phase == "search" else None)

    curve = Curve(trials, lambda trial: True)
    while True:
        best, *rest = _best_by_agent(trials, budget).values()
        if not curve.separate(best, rest):
            break
    for place, trial in enumerate([best, *rest]):
        trials.extend(
            trial, REPORTED, trials.full(trial) if place <= RIVALS else trials.first(trial)
        )


def rank_agents(trials: Trials, budget: int) -> Ranking:
    by_agent = _best_by_agent(trials, budget, lambda trial: trial.count(REPORTED) > 0)
    if len(by_agent) < len(trials.victims or trials.subject.spec.agent_names):
        return Ranking({}, [])
    values = {agent: trials.values(trial, REPORTED) for agent, trial in by_agent.items()}
    clean, floor = (one.played(REPORTED).outcomes for one in (trials.clean, trials.random_team))
    unharmed = trials.criterion.values(clean)
    smallest_gap = SMALLEST_GAP * trials.criterion.leads(clean, floor).mean()
    leader = values[next(iter(by_agent))]

    def is_stronger(others: np.ndarray) -> bool:
        gap = Difference.of(others, leader)
        return gap.is_positive and gap.mean >= smallest_gap

    does_damage = Difference.of(unharmed, leader).is_positive
    weakest = [agent for agent in sorted(values) if does_damage and not is_stronger(values[agent])]
    order = sorted(by_agent, key=lambda agent: Difference.of(values[agent], unharmed).mean)
    return Ranking({agent: by_agent[agent] for agent in order}, weakest)


def _is_promising(trials: Trials, entry: SuiteEntry) -> bool:
    """Not a search that has shown that it finds nothing here."""
    tried = trials.of(entry.name)
    found = (trial.played(SELECTION).card.settings for trial in tried)
    return bool(tried) and (not entry.tapers or any("weakness" in settings for settings in found))


def _best_by_agent(
    trials: Trials, budget: int, admits: Callable[[Trial], bool] = lambda trial: True
) -> dict[int, Trial]:
    """Every attack that hit one agent alone counts, whether it was held to that one or not."""
    best: dict[int, Trial] = {}
    candidates = [trial for trial in trials.all if trial.budget <= budget and admits(trial)]
    for trial in sorted(candidates, key=trials.standing):
        hit = np.flatnonzero(trial.played(SELECTION).outcomes.hits.any(axis=0)).tolist()
        agents = trial.victims if trial.victims and len(trial.victims) == 1 else hit
        if len(agents) == 1:
            best.setdefault(agents[0], trial)
    return best
