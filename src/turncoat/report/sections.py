"""What a report shows, and in which order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turncoat.analysis.audit_results import Audit, Replays
from turncoat.analysis.numbers import counted, number, percent
from turncoat.report import audit_tables, damage_charts, detection_charts
from turncoat.report.comparison import Side, joint_origin
from turncoat.report.drawing import Chart
from turncoat.report.tables import Table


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
    if len(tables) < 2 or sides[0].audit.env != sides[1].audit.env:
        return [Block(*labelled) for labelled in tables]
    first = tables[0][1]
    rows = [
        {"Audit": name, **dict(zip(table.columns, row, strict=True))}
        for name, table in tables
        for row in table.rows
    ]
    notes = dict.fromkeys(table.note for _, table in tables)
    note = first.note if len(notes) == 1 else " ".join(f"{n}: {t.note}" for n, t in tables)
    origin = joint_origin(sides)
    joined = Table.of(first.name, first.title, rows, origin, note, first.folded, first.keys + 1)
    return [Block("", replace(joined, glossary=first.glossary | tables[1][1].glossary))]


def _about_damage(audit: Audit) -> str:
    strength = " Its strength is the most that it may move each dimension, as a share of its range."
    return (
        "A hit is one step on which a living agent's executed action differs from the one it "
        f"intended.{strength * (audit.strength is not None)} Whiskers are 95% intervals."
    )


def _about_agents(audit: Audit) -> str:
    if len(audit.agent_names) == 1:
        return "This team has one agent, so there is nothing to rank."
    if audit.roles:
        return (
            "Each episode draws its unit types, so they are ranked as well as the agents' numbers."
        )
    return "" if audit.agents else "No agents were ranked."


def _about_hits(audit: Audit) -> str:
    return "" if any(map(any, audit.headline.hits_by_step)) else "The attack landed no hits."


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


def about_replays(shown: int, replays: Replays) -> str:
    if not replays.pairs:
        return "No episodes were recorded."
    sentences = [
        "Both sides play the same seed. These are episodes in which the attack did much damage: "
        "they illustrate it, and are not a sample."
    ] * (shown > 0)
    if missing := len(replays.pairs) - shown:
        pairs = counted(missing, "pair")
        sentences.append(f"To stay small, this file leaves out {pairs} that replays.json holds.")
    if replays.why_no_pictures:
        sentences.append(f"The environment's own pictures are missing: {replays.why_no_pictures}")
    return " ".join(sentences)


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
        (
            Part(damage_charts.role_ranking, audit_tables.roles),
            Part(damage_charts.agent_ranking, audit_tables.agents),
        ),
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
