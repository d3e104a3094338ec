"""The page's figures, in the style of the reports."""

from benchmarks.results_page import detection
from turncoat.report.chart_parts import ALARMS_LABEL, DASHED, rate_axis, roc_axes
from turncoat.report.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    RED,
    REFERENCE_LINE,
    Look,
    plot_estimates,
    sheet,
)
from turncoat.report.wording import Estimate, Origin

PLACE = Origin("", ("turncoat's simulators, not StarCraft II",))
LOOKS = dict(
    zip(
        detection.SCENARIOS,
        (Look(BLUE, "o"), Look(RED, "s"), Look(GREEN, "^"), Look(ORANGE, "D")),
        strict=True,
    )
)


def draw(folder):
    for chart in _trade_off(), _roc():
        (folder / f"{chart.name}.svg").write_text(chart.svg, encoding="utf-8")


def _estimate(figure):
    return Estimate(figure.value, (figure.low, figure.high))


def _trade_off():
    with sheet(PLACE, keys=[look.key(name) for name, look in LOOKS.items()]) as page:
        for grid, look in LOOKS.items():
            attacks = detection.attacks(grid, "act", "dyn")
            alarms = [_estimate(attack.figure("alarm_rate")) for attack in attacks]
            plot_estimates(page.axes, alarms, [_estimate(one.kept()) for one in attacks], look)
        page.axes.axhline(1, **REFERENCE_LINE)
        rate_axis(page.axes, "x", ALARMS_LABEL)
        page.axes.set_ylabel("Result kept: 0 under ACT, 1 clean")
        page.axes.grid()
        return page.chart("damage-detection", "", "")


def _roc():
    keys = [look.key(name) for name, look in LOOKS.items()]
    with sheet(PLACE, keys=keys) as page:
        roc_axes(page.axes)
        for grid, look in LOOKS.items():
            [act] = detection.attacks(grid, "act")
            for start, dashes in zip(detection.STARTS, ("-", DASHED), strict=True):
                seed = act.runs()[0]["seed"]
                points = act.runs("time_to_detect", start, seed=seed)
                rates = (
                    [float(point[key]) for point in points]
                    for key in ("false_alarm_rate", "alarm_rate")
                )
                plot_estimates(page.axes, *rates, look._replace(dashes=dashes), markersize=2.5)
        return page.chart("roc", "", "")
