"""What a report shows, and in which order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turncoat.analysis.audit_results import Audit
from turncoat.analysis.numbers import counted, number, percent
from turncoat.analysis.verdict import ATTACKERS, about_hiding, is_noticed
from turncoat.report import audit_tables, damage_charts, detection_charts
from turncoat.report.drawing import Chart
from turncoat.report.tables import Table
from turncoat.report.wording import Estimate, attack_label, estimate, hits_to_break, label, measured


class Side(NamedTuple):
    """An audit on a page. Alone, it has no label."""

    label: str
    audit: Audit


class Tile(NamedTuple):
    name: str
    value: Estimate | str
    detail: str


class Block(NamedTuple):
    """A figure or a table, or a remark."""

    label: str
    content: Chart | Table | str


@dataclass(frozen=True)
class Part:
    """One block for each audit on the page."""

    draw: Callable[[Audit, Sequence[Audit]], Chart | None] | None = None
    tabulate: Callable[[Audit], Table] | None = None
    remark: Callable[[Audit], str] | None = None


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    introduce: Callable[[Audit], str]
    parts: tuple[Part, ...]

    def blocks(self, sides: Sequence[Side]) -> Iterator[Block]:
        for part in self.parts:
            if part.draw:
                yield from _charts(part.draw, sides)
            if part.tabulate:
                yield from _tables(part.tabulate, sides)
            if part.remark:
                remarks = (Block(name, part.remark(audit)) for name, audit in sides)
                yield from (block for block in remarks if block.content)


def _charts(
    draw: Callable[[Audit, Sequence[Audit]], Chart | None], sides: Sequence[Side]
) -> list[Block]:
    charts = [
        draw(audit, [other for _, other in sides if other.measure == audit.measure])
        for _, audit in sides
    ]
    if not any(charts):
        return []
    return [
        Block(side.label, chart or "Nothing to draw for this audit.")
        for side, chart in zip(sides, charts, strict=True)
    ]


def _tables(tabulate: Callable[[Audit], Table], sides: Sequence[Side]) -> list[Block]:
    """Two audits share a table if they were measured in one place."""
    tables = [(side.label, table) for side in sides if (table := tabulate(side.audit)).rows]
    if len(tables) < 2 or tables[0][1].env != tables[1][1].env:
        return [Block(*labelled) for labelled in tables]
    first = tables[0][1]
    rows = [
        {"Audit": name, **dict(zip(table.columns, row, strict=True))}
        for name, table in tables
        for row in table.rows
    ]
    notes = dict.fromkeys(table.note for _, table in tables)
    note = first.note if len(notes) == 1 else " ".join(f"{n}: {t.note}" for n, t in tables)
    joined = Table.of(first.name, first.title, rows, first.env, note, first.folded)
    return [Block("", replace(joined, glossary=first.glossary | tables[1][1].glossary))]


def tiles(audit: Audit) -> Iterator[Tile]:
    point, name = audit.headline.point, label(audit.measure)
    random_team = measured(audit.random_team, audit.measure)
    yield Tile(f"{name}, clean", measured(audit.clean, audit.measure), f"random: {random_team}")
    rule = f"broken at {audit.scale.text(audit.break_level)} or less"
    if audit.hits_to_break and audit.headline.level:
        rule = f"by {ATTACKERS[audit.headline.level]}; {rule}"
    yield Tile("Hits to break", str(hits_to_break(audit)), rule)
    yield Tile(f"{name}, attacked", measured(point.performance, audit.measure), attack_label(point))
    if audit.monitor and (caught := estimate(point.detection, "detection_rate")):
        false_alarms = measured(audit.monitor.clean, "alarm_rate")
        name = "Attacks caught" if is_noticed(audit, point) else "Alarms, no more than by chance"
        yield Tile(name, caught, f"false alarms: {false_alarms}; {about_hiding(audit)}")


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
    }
    found = [
        f"{name} ({getattr(first, field)} and {getattr(second, field)})"
        for field, name in fields.items()
        if getattr(first, field) != getattr(second, field)
    ]
    if lone := sorted(first.attacks.keys() ^ second.attacks.keys()):
        found.append(f"attacks (only one ran {', '.join(lone)})")
    return found


def _about_damage(audit: Audit) -> str:
    return (
        "A hit is one step on which a living agent's executed action differs from the one it "
        "intended. Brackets and whiskers are 95% intervals."
    )


def _about_agents(audit: Audit) -> str:
    if len(audit.agent_names) == 1:
        return "This team has one agent, so there is nothing to rank."
    return "" if audit.agents else "No agents were ranked."


def _about_hits(audit: Audit) -> str:
    return "" if audit_tables.ranked_swaps(audit) else "The attack landed no hits."


def _about_detection(audit: Audit) -> str:
    if audit.monitor is None:
        return "No monitor was fitted, so detection was not measured."
    return (
        f"Each agent predicts its teammates' actions and scores them ({audit.monitor.score}). The "
        f"alarm rings above {number(audit.monitor.threshold)}, a threshold set for false alarms "
        f"in {percent(audit.monitor.false_alarm_rate)} of clean episodes."
    )


def _about_stealth(audit: Audit) -> str:
    if audit.monitor is None or audit.monitor.stealthy:
        return ""
    return (
        "No attacker in this audit was fitted to hide from the monitor. One that is may be caught "
        "less often than these."
    )


def about_replays(shown: int, stored: int) -> str:
    text = (
        "Both sides play the same seed. These are episodes in which the attack did much damage: "
        "they illustrate it, and are not a sample."
    )
    if shown == stored:
        return text if stored else "No episodes were recorded."
    missing = counted(stored - shown, "pair")
    left_out = f"To stay small, this file leaves out {missing} that replays.json holds."
    return f"{text} {left_out}" if shown else left_out


SECTIONS = (
    Section(
        "damage",
        "How few hits break it",
        _about_damage,
        (
            Part(damage_charts.by_attack),
            Part(damage_charts.by_access, audit_tables.levels),
            Part(tabulate=audit_tables.baselines),
            Part(tabulate=audit_tables.glossary),
            Part(tabulate=audit_tables.attacks),
        ),
    ),
    Section(
        "agents",
        "The weak link",
        _about_agents,
        (Part(damage_charts.agent_ranking, audit_tables.agents),),
    ),
    Section(
        "hits",
        "What the attack does",
        _about_hits,
        (
            Part(damage_charts.hit_times),
            Part(damage_charts.swapped_actions, audit_tables.swaps),
        ),
    ),
    Section(
        "detection",
        "Whether teammates notice",
        _about_detection,
        (
            Part(tabulate=audit_tables.detection),
            Part(detection_charts.roc),
            Part(detection_charts.time_to_detect),
            Part(detection_charts.damage_against_detection, audit_tables.stealthy, _about_stealth),
            Part(tabulate=audit_tables.thresholds),
            Part(tabulate=audit_tables.watched_attacks),
        ),
    ),
)
