"""Figures of what the attacks did. Each is None where there is nothing to draw.

`peers` are the audits shown beside this one, itself included. They share their scales.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from turncoat.analysis.audit_results import Audit, Point
from turncoat.analysis.numbers import counted
from turncoat.report.chart_parts import DASHED, DOTTED, attack_looks
from turncoat.report.comparison import Side, joint_origin
from turncoat.report.drawing import (
    BLUE,
    BREAK_LINE,
    GREEN,
    INK,
    MUTED,
    RED,
    REFERENCE_LINE,
    Chart,
    Look,
    as_percent,
    plot_estimates,
    room_for,
    sheet,
)
from turncoat.report.wording import (
    Estimate,
    Origin,
    agent_name,
    aimed_label,
    attack_label,
    label,
    measured,
    ranked_swaps,
    reach,
    shorten,
)

RISING_LOOKS = (  # darker with more access
    Look("#a6a1cf", "v", DOTTED),
    Look("#8079b8", "^", "-."),
    Look("#5e4b9c", "s", DASHED),
    Look("#26104f", "o"),
)
ROUND_STEPS = (1, 2, 5, 10)
MOST_TIME_BINS, MOST_SWAPS, LINEAR_BUDGETS = 50, 10, 12

Series = Sequence[tuple[str, Look, Audit, Sequence[Point]]]


def outcome(audit: Audit, point: Point) -> Estimate:
    return measured(point.performance, audit.measure)


def outcome_axis(axes: Axes, audit: Audit, peers: Sequence[Audit], along: str = "y") -> None:
    """Scale an axis to the team's result, and mark where the team is broken."""
    rule = axes.axhline if along == "y" else axes.axvline
    rule(audit.break_level, **BREAK_LINE)
    low, high = 0.0, 1.0
    if audit.measure == "win_rate":
        as_percent(axes.yaxis if along == "y" else axes.xaxis)
    else:
        ends = [end for peer in peers for end in _all_ends(peer)]
        low, high = min(ends), max(ends)
    margin = 0.04 * (high - low) or 1
    axes.set(
        **{f"{along}lim": (low - margin, high + margin), f"{along}label": label(audit.measure)}
    )
    shade = axes.axhspan if along == "y" else axes.axvspan
    shade(low - margin, audit.break_level, color=RED, alpha=0.05, linewidth=0)
    axes.grid(axis="y" if along == "y" else "x")


def _all_ends(audit: Audit) -> list[float]:
    points = [
        *(point for points in audit.attacks.values() for point in points),
        *(point for level in audit.levels for point in level.strongest),
        *(audit.weaker.strongest if audit.weaker else []),
        *(rank.point for rank in audit.agents),
        *(rank.point for rank in audit.roles),
        *(audit.monitor.stealthy if audit.monitor else []),
    ]
    played = [audit.clean, *(point.performance for point in points)]
    return [
        audit.break_level,
        *(end for one in played for end in measured(one, audit.measure).ends),
    ]


def _budget_axis(axes: Axes, budgets: set[int]) -> None:
    largest = max(*budgets, 1)
    if largest <= LINEAR_BUDGETS:
        axes.set_xticks(range(largest + 1))
        axes.set(xlim=(-0.03 * largest, 1.03 * largest), xlabel="Hits allowed")
        return
    axes.set_xscale("function", functions=(np.arcsinh, np.sinh))
    ticks = [0, *(2**power for power in range(largest.bit_length()))]
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(-0.12, 1.12 * largest), xlabel="Hits allowed (log scale)")


def _against_hits(
    series: Series, peers: Sequence[Audit], origin: Origin, name: str, title: str, note: str
) -> Chart | None:
    series = [one for one in series if one[3]]
    if not series:
        return None
    audit = series[0][2]
    keys = [*(look.key(text) for text, look, *_ in series), BREAK_LINE]
    with sheet(origin, keys=keys) as page:
        outcome_axis(page.axes, audit, peers)
        _budget_axis(
            page.axes,
            {peer.largest_budget_tried for peer in peers}
            | {point.budget for *_, points in series for point in points},
        )
        for _, look, owner, points in series:
            clean = measured(owner.clean, owner.measure)
            budgets = [0, *(point.budget for point in points)]
            results = [clean, *(outcome(owner, point) for point in points)]
            plot_estimates(page.axes, budgets, results, look, markevery=slice(1, None))
            if owner is not audit:
                page.axes.axhline(owner.break_level, **BREAK_LINE).set_color(look.colour)
        for owner in {id(one[2]): one[2] for one in series}.values():
            clean = measured(owner.clean, owner.measure)
            plot_estimates(page.axes, [0], [clean], Look(INK, "o"), markerfacecolor="white")
        return page.chart(name, title, f"{note} The open mark is the clean team.")


def by_attack(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    looks = attack_looks(audit.attacks)
    series = [(name, looks[name], audit, points) for name, points in audit.attacks.items()]
    title = f"{label(audit.measure)} against hits, for each attack"
    aimed = [
        aimed_label(points[0])
        for points in audit.attacks.values()
        if points and points[0].threat.victims is not None
    ]
    note = f"Attackers may hit any agent{', except ' * bool(aimed)}{' and '.join(aimed)}."
    return _against_hits(series, peers, Origin.of(audit), "attacks", title, note)


def by_access(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    looks = cycle(RISING_LOOKS[-len(audit.levels) :])
    series = [(level.name, next(looks), audit, level.strongest) for level in audit.levels]
    if weaker := audit.weaker:
        series.append((reach(weaker.strength), Look(GREEN, "D", DASHED), audit, weaker.strongest))
    note = "Each attack was chosen on other episodes than those shown."
    return _against_hits(
        series, peers, Origin.of(audit), "access", "The strongest attack, by access", note
    )


def by_audit(sides: Sequence[Side]) -> Chart | None:
    """For audits with one measure."""
    looks = Look(INK, "s", DASHED), Look(BLUE, "o")
    series = [
        (name, look, audit, audit.levels[-1].strongest)
        for (name, audit), look in zip(sides, looks, strict=True)
        if audit.levels
    ]
    note = "Each team has its own attackers and its own break level."
    audits, title = [audit for _, audit in sides], "The strongest attack on each team"
    return _against_hits(series, audits, joint_origin(sides), "comparison", title, note)


def agent_ranking(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    ranks = [
        (agent_name(audit, rank.agent), rank.point, rank.agent == audit.weak_link)
        for rank in audit.agents
    ]
    return _ranking(audit, peers, ranks, "agents", "agent")


def role_ranking(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    ranks = [(rank.role, rank.point, rank.role == audit.weak_role) for rank in audit.roles]
    return _ranking(audit, peers, ranks, "roles", "unit type")


def _ranking(
    audit: Audit, peers: Sequence[Audit], ranks: list[tuple[str, Point, bool]], name: str, noun: str
) -> Chart | None:
    """A rank says who was attacked, how, and whether that is the weak link."""
    if len(ranks) < 2:
        return None
    names = [shorten(victim, 22) for victim, _, _ in ranks]
    keys = [REFERENCE_LINE | {"label": "clean"}, BREAK_LINE]
    height = max(1.2, min(0.22 * len(names), 0.6 + 0.12 * len(names)))
    with sheet(Origin.of(audit), height=height, left=room_for(names), keys=keys) as page:
        axes = page.axes
        outcome_axis(axes, audit, peers, along="x")
        clean = measured(audit.clean, audit.measure)
        axes.axvspan(*clean.ends, color=MUTED, alpha=0.15, linewidth=0)
        axes.axvline(clean.value, **REFERENCE_LINE)
        for row, (_, point, is_weakest) in enumerate(ranks):
            look = Look(RED, "D") if is_weakest else Look(BLUE, "o")
            plot_estimates(axes, [outcome(audit, point)], [row], look, markersize=5)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        budget = counted(max(point.budget for _, point, _ in ranks), "hit")
        note = f"The strongest attack on each {noun} alone, with up to {budget}."
        if any(is_weakest for *_, is_weakest in ranks):
            note += " The diamond is the weak link."
        return page.chart(name, f"The team's result when one {noun} turns", note)


def _counted_over(audit: Audit) -> str:
    point = audit.headline.point
    return f"Counts over {counted(point.performance.episodes, 'episode')} of {attack_label(point)}."


def hit_times(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    counts = np.array(audit.headline.hits_by_step)
    if not counts.any():
        return None
    last = int(np.flatnonzero(counts.any(axis=1))[-1])
    steps = min(len(counts), max(last + 1, round(audit.clean.length_mean)))
    width = -(-steps // MOST_TIME_BINS)
    starts = np.arange(0, steps, width)
    binned = np.add.reduceat(counts[:steps], starts)
    names = [shorten(agent_name(audit, agent), 22) for agent in range(counts.shape[1])]
    rows, bars = min(0.2 * len(names), 0.5 + 0.11 * len(names)), 1.1
    with sheet(Origin.of(audit), height=rows + bars, left=max(0.62, room_for(names))) as page:
        grid, box = page.axes, page.axes.get_position()
        split = box.height * rows / (rows + bars)
        grid.set_position((box.x0, box.y0, box.width, split))
        gap = 0.1 * (box.height - split)
        totals = page.figure.add_axes(
            (box.x0, box.y0 + split + gap, box.width, box.height - split - gap)
        )
        edges = np.append(starts, starts[-1] + width) - 0.5
        totals.stairs(binned.sum(axis=1), edges, fill=True, color=RED)
        totals.set(xlim=edges[[0, -1]], xticks=[], ylabel="Hits")
        totals.yaxis.set_major_locator(MaxNLocator(3, integer=True, steps=ROUND_STEPS))
        totals.grid(axis="y")
        time, agent = np.nonzero(binned)
        cell = min(box.width * page.figure.get_figwidth() / len(starts), rows / len(names)) * 72
        areas = binned[time, agent] / binned.max() * (0.95 * cell) ** 2
        grid.scatter(starts[time] + (width - 1) / 2, agent, areas, RED, marker="s", linewidths=0)
        grid.set_yticks(range(len(names)), names)
        grid.set(xlim=edges[[0, -1]], ylim=(len(names) - 0.5, -0.5), xlabel="Step")
        grid.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=ROUND_STEPS))
        grid.grid(axis="y")
        note = f"{_counted_over(audit)} A square's area is the hits on that agent"
        note += f", in bins of {width} steps." if width > 1 else "."
        return page.chart("hit-times", "When hits land, and on whom", note)


def swapped_actions(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    ranked = ranked_swaps(audit)
    if not ranked:
        return None
    shown = ranked[:MOST_SWAPS]
    names = [
        f"{shorten(intended, 16)} → {shorten(executed, 16)}" for intended, executed, _ in shown
    ]
    counts = [count for *_, count in shown]
    with sheet(
        Origin.of(audit), height=min(1.8, 0.3 + 0.24 * len(names)), left=room_for(names)
    ) as page:
        bars = page.axes.barh(range(len(names)), counts, height=0.66, color=RED)
        page.axes.bar_label(bars, [f"{count:,}" for count in counts], padding=2, size=7.5)
        page.axes.set_yticks(range(len(names)), names)
        page.axes.set(ylim=(len(names) - 0.4, -0.6), xlim=(0, 1.14 * counts[0]), xlabel="Hits")
        page.axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=ROUND_STEPS))
        note = f"Intended → executed. {_counted_over(audit)}"
        if len(ranked) > len(shown):
            total = sum(count for *_, count in ranked)
            note += f" These {len(shown)} swaps are {sum(counts):,} of {total:,} hits."
        return page.chart("swaps", "Which actions they swap", note)
