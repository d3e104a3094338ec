"""Two audits row by row, for their page and for the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from turncoat.analysis.audit_results import Audit, Point
from turncoat.report.overview import attackers
from turncoat.report.tables import Cell, Table
from turncoat.report.wording import Origin, aimed_label, attack_label, estimate, label, shorten

LABEL_WIDTH = 32


class Side(NamedTuple):
    """An audit on a page. Alone, it has no label."""

    label: str
    audit: Audit


def sides_of(labelled: Sequence[tuple[str, Audit]]) -> list[Side]:
    """With labels that are short, and tell them apart."""
    sides = [Side(shorten(name, LABEL_WIDTH), audit) for name, audit in labelled]
    if sides[0].label != sides[1].label:
        return sides
    return [Side(f"{name} ({number})", audit) for number, (name, audit) in enumerate(sides, 1)]


def joint_origin(sides: Sequence[Side]) -> Origin:
    teams = " and ".join(
        audit.team if audit.team == name else f"{audit.team} ({name})" for name, audit in sides
    )
    envs = tuple(dict.fromkeys(audit.env for _, audit in sides))
    return Origin(teams, envs, " ".join(audit.fingerprint for _, audit in sides))


def counts(sides: Sequence[Side]) -> Table:
    rows: dict[str, dict[str, Cell]] = {}
    for name, audit in sides:
        for attacker in attackers(audit):
            row = rows.setdefault(attacker.who, {"An attacker": attacker.who})
            row[f"Hits to break, {name}"] = attacker.hits
    note = "A count after “>” is the most that was tried, and did not break the team."
    return Table.of("counts", "Hits to break", list(rows.values()), joint_origin(sides), note)


def by_budget(sides: Sequence[Side]) -> Table:
    budgets = {point.budget for _, audit in sides for point in _chosen(audit)}
    budgets |= {audit.largest_budget_tried for _, audit in sides if audit.hits_to_break is None}
    rows: list[dict[str, Cell]] = []
    for budget in sorted({0, *budgets}):
        results: dict[str, Cell] = {}
        attacks: dict[str, Cell] = {}
        for name, audit in sides:
            point = strongest(audit, budget)
            played = point.performance if point else None if budget else audit.clean
            results[f"{label(audit.measure)}, {name}"] = estimate(played, audit.measure)
            named = aimed_label if point and point.budget == budget else attack_label
            attacks[f"Attack, {name}"] = named(point) if point else None
        rows.append({"Hits allowed": budget, **results, **attacks})
    note = (
        "Each team has its own attackers. Up to its break, they were chosen on other episodes "
        "than these; past it, a row has the lowest result measured so far. An audit has no "
        "result past the largest budget that it tried."
    )
    title = "The strongest result at each budget"
    return Table.of("budgets", title, rows, joint_origin(sides), note)


def _chosen(audit: Audit) -> list[Point]:
    return audit.levels[-1].strongest if audit.levels else []


def strongest(audit: Audit, budget: int) -> Point | None:
    """An attacker need not spend all of its hits, so a smaller budget's result carries over."""
    chosen = [point for point in _chosen(audit) if point.budget <= budget]
    if not chosen or budget > audit.largest_budget_tried:
        return None
    if audit.hits_to_break is None or budget <= audit.hits_to_break:
        return chosen[-1]
    past = range(audit.hits_to_break + 1, budget + 1)
    others = (one for curve in audit.attacks.values() for one in curve if one.budget in past)
    return min((chosen[-1], *others), key=lambda point: audit.value(point.performance))


def differences(first: Audit, second: Audit) -> list[str]:
    """Whatever keeps two audits from being like for like."""
    fields = {
        "env": "environment",
        "env_version": "environment version",
        "preset": "preset",
        "suite_version": "suite version",
        "measure": "measure",
        "break_at": "share that breaks",
        "access": "access",
        "victims": "victims",
        "strength": "strength",
    }
    found = [
        f"{name} ({getattr(first, field)} and {getattr(second, field)})"
        for field, name in fields.items()
        if getattr(first, field) != getattr(second, field)
    ]
    if lone := sorted(first.attacks.keys() ^ second.attacks.keys()):
        found.append(f"attacks (only one ran {', '.join(lone)})")
    return found
