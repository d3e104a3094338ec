"""The tables of an audit. One with no rows is not shown."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pydantic import BaseModel

from turncoat.analysis.audit_results import Audit, Level, Point, WeakerLevel
from turncoat.analysis.numbers import counted, rough_percent
from turncoat.report.overview import deciding_point
from turncoat.report.tables import Cell, Table
from turncoat.report.wording import (
    Estimate,
    Origin,
    agent_name,
    aimed_label,
    attack_label,
    estimate,
    hits_to_break,
    label,
    ranked_swaps,
)

Row = dict[str, Cell]
OUTCOMES = ("win_rate", "return_mean", "timeout_rate")
TIMING_NOTE = (
    "Alarms: attacked episodes with an alarm. Caught: the same among those with a hit and no "
    "alarm before it. Delay: steps from the first hit to the alarm, where one came."
)


def _figures(record: BaseModel | None, *fields: str) -> Row:
    return {label(field): estimate(record, field) for field in fields}


def break_rule(audit: Audit) -> str:
    level, share = audit.scale.text(audit.break_level), rough_percent(audit.break_at)
    if audit.measure == "win_rate":
        return f"Broken means losing {share} of the clean wins, which leaves {level}."
    return f"Broken means losing {share} of the return above a random team's, which leaves {level}."


def baselines(audit: Audit) -> Table:
    teams = {
        "Clean": audit.clean,
        "Acting at random": audit.random_team,
        f"Under {attack_label(audit.headline.point)}": audit.headline.point.performance,
    }
    rows: list[Row] = [
        {"Play": name, **_figures(played, *OUTCOMES, "length_mean"), "Episodes": played.episodes}
        for name, played in teams.items()
    ]
    note = "A team that does no better than random may be playing another game than it learned."
    return Table.of("baselines", "The team beside a random one", rows, Origin.of(audit), note)


def levels(audit: Audit) -> Table:
    shown = [*audit.levels, *filter(None, [audit.unseen, audit.weaker])]
    rows = [_level_row(audit, level) for level in shown]
    note = " ".join(
        [
            f"{label(audit.measure)}: at the break, or else under the strongest attack tried.",
            break_rule(audit),
        ]
    )
    table = Table.of(
        "levels", "Hits to break, by the attacker's access", rows, Origin.of(audit), note
    )
    return replace(table, glossary={level.name: level.description for level in shown})


def _level_row(audit: Audit, level: Level) -> Row:
    point = deciding_point(level)
    strength = level.strength if isinstance(level, WeakerLevel) else audit.strength
    return {
        "Access": level.name,
        "Strength": None if strength is None else Estimate(strength, is_rate=True),
        "Hits to break": hits_to_break(level),
        "Strongest": point.attack if point else None,
        **_figures(point.performance if point else None, audit.measure),
        **_figures(point.detection if point else None, "detection_rate"),
    }


def _point_row(point: Point, *fields: str) -> Row:
    return {
        "Attack": aimed_label(point),
        "Budget": point.threat.budget,
        **_figures(point.performance, *fields),
    }


def attacks(audit: Audit) -> Table:
    rows: list[Row] = [
        _point_row(point, *OUTCOMES, "hits_mean") | {"Episodes": point.performance.episodes}
        for points in audit.attacks.values()
        for point in points
    ]
    return Table.of(
        "attacks", "Every attack at every budget", rows, Origin.of(audit), folded=True, keys=2
    )


def glossary(audit: Audit) -> Table:
    from turncoat.attacks.registry import BY_NAME  # loads every attack

    summaries = {name: kind.summary for name, kind in BY_NAME.items()} | audit.summaries
    points = [point for group in audit.attacks.values() for point in group]
    points += audit.monitor.stealthy if audit.monitor else []
    rows: list[Row] = [
        {"Attack": name, "What it does": summaries.get(name), "Sees": ", ".join(point.sees)}
        for name, point in {point.attack: point for point in points}.items()
    ]
    return Table.of("glossary", "What each attack does", rows, Origin.of(audit), folded=True)


def _ranked(audit: Audit, ranks: Iterable[tuple[str, Point]]) -> list[Row]:
    return [
        {
            "Victim": victim,
            "Attack": point.attack,
            "Budget": point.threat.budget,
            **_figures(point.performance, audit.measure, "hits_mean"),
        }
        for victim, point in ranks
    ]


def agents(audit: Audit) -> Table:
    rows = _ranked(audit, ((agent_name(audit, rank.agent), rank.point) for rank in audit.agents))
    note = "The strongest attack on each agent alone, the most damaging first."
    return Table.of("agents", "Agents ranked", rows, Origin.of(audit), note, folded=len(rows) > 10)


def roles(audit: Audit) -> Table:
    rows = _ranked(audit, ((rank.role, rank.point) for rank in audit.roles))
    note = (
        "The strongest attack on whichever agents have that type in an episode, the most damaging "
        "first. An episode with none of them is played clean."
    )
    return Table.of("roles", "Unit types ranked", rows, Origin.of(audit), note)


def swaps(audit: Audit, most: int = 200) -> Table:
    ranked = ranked_swaps(audit)
    rows: list[Row] = [
        {"Intended": intended, "Executed": executed, "Hits": count}
        for intended, executed, count in ranked[:most]
    ]
    note = f"Counts over {counted(audit.headline.point.performance.episodes, 'episode')}."
    if len(ranked) > most:
        note += f" The {most} commonest of {len(ranked):,} swaps; results.json has them all."
    return Table.of("swaps", "Swapped actions", rows, Origin.of(audit), note, folded=True)


def detection(audit: Audit) -> Table:
    found = audit.headline.point.detection
    fields = "detection_rate", "delay", "named_right", "auc", "length_auc"
    rows: list[Row] = []
    if audit.monitor and found:
        false_alarms = estimate(audit.monitor.clean, "alarm_rate")
        rows = [{"False alarms": false_alarms, **_figures(found, *fields)}]
    note = (
        "False alarms: clean episodes with an alarm. Caught: episodes with an alarm, among those "
        "with a hit and no alarm before it. Delay: steps from the first hit to the alarm. Named "
        "right: the agent blamed had been hit. The AUC of length alone is a control."
    )
    return Table.of(
        "detection", "The monitor against the verdict's attack", rows, Origin.of(audit), note
    )


def thresholds(audit: Audit) -> Table:
    timings = audit.headline.curves.by_rate if audit.headline.curves else []
    fields = "false_alarm_rate", "alarm_rate", "detection_rate", "delay", "time_to_detect"
    rows = [_figures(timing, *fields) for timing in timings]
    note = f"{TIMING_NOTE} Time to detect: from the attack's start; a miss counts as the rest."
    return Table.of("thresholds", "Detection at each threshold", rows, Origin.of(audit), note, True)


def _watched(audit: Audit, points: Sequence[Point], *more: str) -> list[Row]:
    return [
        _point_row(point, audit.measure, "hits_mean")
        | _figures(point.detection, "alarm_rate", *more)
        for point in points
        if point.detection
    ]


def stealthy(audit: Audit) -> Table:
    rows = _watched(audit, audit.monitor.stealthy if audit.monitor else [])
    note = "They were built to get past this monitor. Alarms: attacked episodes with an alarm."
    return Table.of(
        "stealthy", "Attackers that hide from the monitor", rows, Origin.of(audit), note, keys=2
    )


def watched_attacks(audit: Audit) -> Table:
    groups = [*audit.attacks.values(), audit.monitor.stealthy if audit.monitor else []]
    points = [point for group in groups for point in group]
    rows = _watched(audit, points, "detection_rate", "delay")
    title = "Detection of every attack"
    return Table.of(
        "attack-detection", title, rows, Origin.of(audit), TIMING_NOTE, folded=True, keys=2
    )
