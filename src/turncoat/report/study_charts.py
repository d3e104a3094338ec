"""A study's figures. Each shows settings of one team that share their victims and monitor."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, TypeAlias

from matplotlib.axes import Axes

from turncoat.analysis.study_results import Series, StudyCurves
from turncoat.report.chart_parts import (
    ALARMS_LABEL,
    DASHED,
    DOTTED,
    WAIT_LABEL,
    attack_looks,
    false_alarm_axis,
    rate_axis,
    roc_axes,
)
from turncoat.report.drawing import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PURPLE,
    RED,
    REFERENCE_LINE,
    SKY,
    Chart,
    Key,
    Look,
    plot_estimates,
    sheet,
)
from turncoat.report.wording import Origin, label, mean_over_seeds

COLOURS = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK)
LINE_LOOKS = [Look(colour, "", dashes) for dashes in ("-", DASHED, DOTTED) for colour in COLOURS]
DOTS: Key = {"marker": "o", "markersize": 2.5, "clip_on": False}
EACH_SEED = "One line for each seed kept."

Points: TypeAlias = Sequence[tuple[float, float | None]]


def charts(group: Sequence[Series], clean: Series | None) -> Iterator[Chart]:
    """`group` has finished runs under attack."""
    yield _outcomes(group, clean, "hits_mean", "damage", "Damage against hits")
    if group[0].setting.monitor:
        yield _outcomes(group, clean, "alarm_rate", "damage-detection", "Damage against detection")
    traced = [series for series in group if any(run.curves for run in series.kept)]
    for first in range(0, len(traced), len(LINE_LOOKS)):
        part = traced[first : first + len(LINE_LOOKS)]
        yield _roc(part)
        yield _time_to_detect(part)
        if windows := _windows_in(part):
            yield _window_study(part, windows)


def _outcomes(
    group: Sequence[Series], clean: Series | None, across: str, name: str, title: str
) -> Chart:
    measure = group[0].measure
    by_attack: dict[str, list[Series]] = {}
    for series in group:
        by_attack.setdefault(series.setting.attack, []).append(series)
    looks = attack_looks(by_attack)
    keys = [look.key(attack, joined=False) for attack, look in looks.items()]
    unharmed = mean_over_seeds(clean, measure) if clean else None
    keys += [REFERENCE_LINE | {"label": "no attack"}] if unharmed else []
    with sheet(Origin.of(group[0].setting), keys=keys) as page:
        axes = page.axes
        if unharmed:
            axes.axhline(unharmed.value, **REFERENCE_LINE)
        for attack, members in by_attack.items():
            xs, ys = (
                [mean for series in members if (mean := mean_over_seeds(series, field))]
                for field in (across, measure)
            )
            plot_estimates(axes, xs, ys, looks[attack], joined=False)
        axes.set(xlabel=label(across), ylabel=label(measure))
        axes.grid()
        if measure == "win_rate":
            rate_axis(axes, "y", label(measure))
        if across == "alarm_rate":
            rate_axis(axes, "x", ALARMS_LABEL)
        return page.chart(
            name, title, "One mark for each setting. The danger is at the lower left."
        )


def _lines(
    group: Sequence[Series],
    points: Callable[[StudyCurves], Points],
    dress: Callable[[Axes], None],
    *words: str,
    **marks: Any,
) -> Chart:
    looks = list(zip(group, cycle(LINE_LOOKS)))
    keys = [look.key(series.setting.attack_label) for series, look in looks]
    with sheet(Origin.of(group[0].setting), keys=keys) as page:
        for series, look in looks:
            for run in series.kept:
                found = points(run.curves) if run.curves else []
                if line := [(x, y) for x, y in found if y is not None]:
                    xs, ys = zip(*line, strict=True)
                    page.axes.plot(xs, ys, color=look.colour, linestyle=look.dashes, **marks)
        dress(page.axes)
        return page.chart(*words)


def _roc(group: Sequence[Series]) -> Chart:
    note = f"The dotted grey line is chance. {EACH_SEED}"
    return _lines(group, lambda curves: curves.roc, roc_axes, "roc", "ROC curves", note)


def _time_to_detect(group: Sequence[Series]) -> Chart:
    def points(curves: StudyCurves) -> Points:
        return [(timing.false_alarm_rate, timing.time_to_detect) for timing in curves.by_rate]

    def dress(axes: Axes) -> None:
        false_alarm_axis(axes)
        axes.set(ylim=(0, None), ylabel=WAIT_LABEL)

    note = f"From the attack's start; a miss counts as the rest of its episode. {EACH_SEED}"
    return _lines(group, points, dress, "time-to-detect", "Time to detect", note, **DOTS)


def _windows_in(group: Sequence[Series]) -> list[int | None]:
    curves = [run.curves for series in group for run in series.kept if run.curves]
    sizes = sorted({point.window for found in curves for point in found.by_window if point.window})
    return [*sizes, None] if sizes else []


def _window_study(group: Sequence[Series], windows: list[int | None]) -> Chart:
    def points(curves: StudyCurves) -> Points:
        return [(windows.index(point.window), point.time_to_detect) for point in curves.by_window]

    def dress(axes: Axes) -> None:
        axes.set_xticks(range(len(windows)), [str(window or "all") for window in windows])
        axes.set(ylim=(0, None), xlabel="Window, in steps", ylabel=WAIT_LABEL)
        axes.grid()

    note = f"The normality score over each window, at 1% false alarms. {EACH_SEED}"
    return _lines(
        group, points, dress, "windows", "Time to detect against the window", note, **DOTS
    )
