"""Figures of what the monitor noticed. Each is None where there is nothing to draw."""

from collections.abc import Sequence
from itertools import cycle

from matplotlib.ticker import MaxNLocator

from turncoat.analysis.audit_results import Audit, Point
from turncoat.report.chart_parts import (
    ALARMS_LABEL,
    CHANCE,
    DASHED,
    WAIT_LABEL,
    attack_looks,
    false_alarm_axis,
    rate_axis,
    roc_axes,
)
from turncoat.report.damage_charts import outcome, outcome_axis
from turncoat.report.drawing import (
    BLUE,
    BREAK_LINE,
    INK,
    MUTED,
    RED,
    REFERENCE_LINE,
    Chart,
    Key,
    Look,
    plot_estimates,
    sheet,
)
from turncoat.report.wording import Origin, attack_label, estimate, measured

STEALTHY_MARKERS = ("*", "X", "P", "h", "s", "^", "D")


def roc(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    curves, found = audit.headline.curves, audit.headline.point.detection
    if curves is None or found is None:
        return None
    swept, in_use = Look(BLUE, "o"), Look(RED, "D")
    chance = CHANCE.key("chance")
    keys = [swept.key("monitor"), in_use.key("threshold in use", joined=False), chance]
    with sheet(Origin.of(audit), keys=keys) as page:
        axes = page.axes
        roc_axes(axes)
        axes.plot(*zip(*curves.roc, strict=True), color=BLUE)
        if curves.by_rate:
            rates = [timing.false_alarm_rate for timing in curves.by_rate]
            alarms = [measured(timing, "alarm_rate") for timing in curves.by_rate]
            plot_estimates(axes, rates, alarms, swept, joined=False, markersize=3)
        operating = [measured(found, "false_alarm_rate")], [measured(found, "alarm_rate")]
        plot_estimates(axes, *operating, in_use, markersize=5)
        note = f"Against {attack_label(audit.headline.point)}. AUC {measured(found, 'auc')}."
        return page.chart("roc", "ROC curve", note)


def time_to_detect(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    timings = audit.headline.curves.by_rate if audit.headline.curves else []
    kinds = {
        "time_to_detect": ("from the attack's start", Look(BLUE, "o")),
        "delay": ("from the first hit", Look(RED, "s", DASHED)),
    }
    series = {
        field: points
        for field in kinds
        if (points := [timing for timing in timings if estimate(timing, field)])
    }
    if not series:
        return None
    with sheet(
        Origin.of(audit), keys=[kinds[field][1].key(kinds[field][0]) for field in series]
    ) as page:
        false_alarm_axis(page.axes)
        for field, points in series.items():
            rates = [timing.false_alarm_rate for timing in points]
            steps = [measured(timing, field) for timing in points]
            plot_estimates(page.axes, rates, steps, kinds[field][1])
        longest = max(_longest_wait(peer, list(kinds)) for peer in peers)
        page.axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        page.axes.set(ylim=(-0.04 * longest, 1.08 * longest), ylabel=WAIT_LABEL)
        note = (
            "From the attack's start, a miss counts as the rest of its episode. From the first "
            "hit, only the attacks that were caught count."
        )
        return page.chart("time-to-detect", "Time to detect", note)


def _longest_wait(audit: Audit, fields: list[str]) -> float:
    timings = audit.headline.curves.by_rate if audit.headline.curves else []
    waits = (estimate(timing, field) for timing in timings for field in fields)
    return max([1.0, *(wait.ends[1] for wait in waits if wait)])


def damage_against_detection(audit: Audit, peers: Sequence[Audit]) -> Chart | None:
    if audit.monitor is None:
        return None
    looks = attack_looks(audit.attacks)
    open_ones = {
        name: watched
        for name, points in audit.attacks.items()
        if (watched := [point for point in points if point.detection])
    }
    hiding: dict[str, list[Point]] = {}
    for point in audit.monitor.stealthy:
        if point.detection:
            hiding.setdefault(point.attack, []).append(point)
    if not open_ones and not hiding:
        return None
    large = {"markersize": 9, "markerfacecolor": "white", "markeredgewidth": 1.1}
    series: list[tuple[str, Look, list[Point], Key]] = [
        (name, looks[name], points, {}) for name, points in open_ones.items()
    ] + [
        (f"{name} (stealthy)", Look(INK, marker), points, large)
        for (name, points), marker in zip(hiding.items(), cycle(STEALTHY_MARKERS))
    ]
    keys = [look.key(name, joined=False) | marks for name, look, _, marks in series]
    floor = REFERENCE_LINE | {"label": "false alarms"}
    with sheet(Origin.of(audit), keys=[*keys, floor, BREAK_LINE]) as page:
        axes = page.axes
        outcome_axis(axes, audit, peers)
        false_alarms = measured(audit.monitor.clean, "alarm_rate")
        axes.axvspan(*false_alarms.ends, color=MUTED, alpha=0.15, linewidth=0)
        axes.axvline(false_alarms.value, **REFERENCE_LINE)
        for _, look, points, marks in series:
            alarms = [
                measured(point.detection, "alarm_rate") for point in points if point.detection
            ]
            results = [outcome(audit, point) for point in points]
            plot_estimates(axes, alarms, results, look, joined=False, **marks)
        rate_axis(axes, "x", ALARMS_LABEL)
        note = (
            "One mark for each attack and budget; the danger is at the lower left. An agent that "
            "was hit raises no alarm, so an attack on all agents at once has no witness."
        )
        return page.chart("damage-detection", "Damage against detection", note)
