"""The marks and axes that audits and studies share."""

from collections.abc import Iterable
from itertools import cycle

from matplotlib.axes import Axes

from turncoat.report.drawing import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Look,
    as_percent,
)

DASHED, DOTTED = (0, (4, 1.6)), (0, (1, 1.4))
ATTACK_LOOKS = {
    "lookahead": Look(RED, "D"),
    "script": Look(INK, "*"),
    "sweep": Look(SKY, "s"),
    "sweep-blind": Look(SKY, "x", DASHED),
    "opt": Look(BLUE, "o"),
    "opt-one-victim": Look(SKY, "p"),
    "opt-blind": Look(INK, "X"),
    "learned-timing": Look(GREEN, "d"),
    "random": Look(MUTED, "x", DOTTED),
    "random-worst": Look(ORANGE, "v", DOTTED),
    "gap": Look(GREEN, "s", DASHED),
    "entropy": Look(PURPLE, "^", DASHED),
    "dense-worst": Look(MUTED, "+", "-."),
    "obs-pgd": Look(ORANGE, "<", "-."),
    "obs-jsma": Look(ORANGE, ">", "-."),
    "act": Look(RED, "P"),
    "dyn": Look(PURPLE, "h"),
}
OTHER_LOOKS = (Look(GREEN, "*"), Look(SKY, "1"), Look(MUTED, "H"), Look(PURPLE, "2"))
CHANCE = Look(MUTED, "", DOTTED)
LINEAR_BELOW = 0.001  # so that a rate of zero has a place on a log scale
ALARMS_LABEL, WAIT_LABEL = "Alarms in attacked episodes", "Steps until the alarm"
RATE_LIMITS = (-0.04, 1.04)


def attack_looks(attacks: Iterable[str]) -> dict[str, Look]:
    others = cycle(OTHER_LOOKS)
    return {name: ATTACK_LOOKS.get(name) or next(others) for name in attacks}


def rate_axis(axes: Axes, along: str, label: str) -> None:
    as_percent(axes.yaxis if along == "y" else axes.xaxis)
    axes.set(**{f"{along}lim": RATE_LIMITS, f"{along}label": label})


def false_alarm_axis(axes: Axes) -> None:
    axes.set_xscale("symlog", linthresh=LINEAR_BELOW, linscale=0.3)
    axes.set_xticks([0, 0.001, 0.01, 0.1, 1])
    as_percent(axes.xaxis)
    axes.set(xlim=(-0.2 * LINEAR_BELOW, 1.1), xlabel="False alarms in clean episodes (log scale)")
    axes.grid()


def roc_axes(axes: Axes) -> None:
    false_alarm_axis(axes)
    rate_axis(axes, "y", ALARMS_LABEL)
    diagonal = [0, *(10 ** (tenths / 10) for tenths in range(-30, 1))]
    axes.plot(diagonal, diagonal, color=CHANCE.colour, linestyle=CHANCE.dashes)
