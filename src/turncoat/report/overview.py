"""An audit's first screen: what breaks the team, where it is weak, and what goes unseen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from turncoat.analysis.audit_results import Audit, Level, Point
from turncoat.analysis.caveats import Caveat
from turncoat.analysis.numbers import counted, rough_percent
from turncoat.analysis.verdict import ATTACKERS, LONGEST_WEAKNESS, about_hiding, is_noticed
from turncoat.report.wording import agent_name, hits_to_break, listed, ranked_swaps, reach

# First those that void the count, then those by which it may be too high.
CAVEAT_ORDER = (
    "barely-trained",
    "cut-short",
    "other",
    "rule-beat-learner",
    "borderline",
    "timeouts",
)
TYPICAL = 0.1, 0.9  # the quantiles between which "most" hits land
COMMON_SWAP = 0.2  # of all hits
MOST_TIES_NAMED = 4


class Attacker(NamedTuple):
    who: str  # completes "an attacker"
    hits: int | str
    result: str
    is_least: bool  # the verdict's own


def ranked_caveats(audit: Audit) -> list[Caveat]:
    ranks = {kind: rank for rank, kind in enumerate(CAVEAT_ORDER)}
    return sorted(audit.caveats, key=lambda caveat: ranks.get(caveat.kind, ranks["other"]))


def deciding_point(level: Level) -> Point | None:
    """The attack at the break, or else the strongest that was tried."""
    budget = level.largest_budget_tried if level.hits_to_break is None else level.hits_to_break
    return next((point for point in reversed(level.strongest) if point.budget <= budget), None)


def attackers(audit: Audit) -> list[Attacker]:
    kinds = [
        (ATTACKERS.get(level.name, level.name).removeprefix("an attacker "), level)
        for level in audit.levels
    ]
    breaking = (one for one in audit.levels if one.hits_to_break == audit.hits_to_break)
    least = next(breaking, None) if audit.hits_to_break else None
    if audit.unseen:
        kinds.append(("that must not raise the alarm", audit.unseen))
    if audit.weaker:
        kinds.append((f"whose hits have {reach(audit.weaker.strength)}", audit.weaker))
    return [
        Attacker(who, hits_to_break(level), _left(audit, level), level is least)
        for who, level in kinds
    ]


def _left(audit: Audit, level: Level) -> str:
    point = deciding_point(level)
    verb = "holds at" if level.hits_to_break is None else "leaves"
    return f"{verb} {audit.scale.figure(point.performance)}" if point else ""


def weak_spots(audit: Audit) -> Iterator[str]:
    yield from _weak_role(audit)
    if audit.weak_link is not None or not audit.roles:  # among drawn roles, numbers mostly tie
        yield from _weak_link(audit)
    if audit.weakness and len(audit.weakness) <= LONGEST_WEAKNESS:
        yield f"It is deadly when {audit.weakness}."
    else:
        yield from _habits(audit)


def _result(audit: Audit, point: Point) -> str:
    return f"{audit.scale.figure(point.performance)} with {counted(point.budget, 'hit')}"


def _weak_role(audit: Audit) -> Iterator[str]:
    for rank in audit.roles:
        if rank.role == audit.weak_role:
            result = _result(audit, rank.point)
            yield f"The weakest unit type is the {rank.role}: alone, it leaves {result}."
    if audit.roles and audit.weak_role is None:
        result = _result(audit, audit.roles[0].point)
        yield f"No unit type stands out. The worst alone leaves {result}."


def _weak_link(audit: Audit) -> Iterator[str]:
    weakest = audit.weak_link_ties if audit.weak_link is None else [audit.weak_link]
    ranks = [rank for rank in audit.agents if rank.agent in weakest]
    if len(audit.agents) < 2:
        return
    if not ranks:
        yield "No agent does measurable damage alone."
        return
    result, names = _result(audit, ranks[0].point), [agent_name(audit, one) for one in weakest]
    if len(names) == 1:
        yield f"The weak link is {names[0]}: alone, it leaves {result}."
    elif len(names) == len(audit.agents) or len(names) > MOST_TIES_NAMED:
        yield f"No agent stands out: {len(names)} are tied. The worst alone leaves {result}."
    else:
        yield f"The weak links are {listed(names)}. The worst alone leaves {result}."


def _habits(audit: Audit) -> Iterator[str]:
    by_step = np.array(audit.headline.hits_by_step or [[0]]).sum(axis=1)
    if not by_step.any():
        yield "The strongest attack landed no hits."
        return
    first, last = np.searchsorted(by_step.cumsum() / by_step.sum(), TYPICAL)
    habit = f"Most hits land on {f'step {first}' if first == last else f'steps {first} to {last}'}"
    for intended, executed, count in ranked_swaps(audit)[:1]:
        if (share := count / by_step.sum()) >= COMMON_SWAP:
            habit += f", and {rough_percent(share)} turn “{intended}” into “{executed}”"
    yield f"{habit}."


def blind_spots(audit: Audit) -> Iterator[str]:
    point = audit.headline.point
    if audit.monitor is None or point.detection is None:
        yield "No monitor was fitted, so this was not measured."
        return
    if point.detection.detection_rate is not None:
        attacks = "the attacks that break it" if audit.hits_to_break else "the strongest attacks"
        caught = f"{rough_percent(point.detection.detection_rate)} of {attacks}"
        false_alarms = rough_percent(audit.monitor.clean.alarm_rate)
        if is_noticed(audit, point):
            yield f"Teammates catch {caught}, at {false_alarms} false alarms."
        else:
            yield (
                f"Teammates do not notice: the alarm rings in {caught}, and in "
                f"{false_alarms} of clean episodes."
            )
    hiding = about_hiding(audit)
    yield f"{hiding[0].upper()}{hiding[1:]}."
