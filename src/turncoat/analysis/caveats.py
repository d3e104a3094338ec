"""Reasons to doubt a result, which audits and studies both give."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from turncoat.analysis.intervals import Interval
from turncoat.analysis.numbers import number, rough_percent
from turncoat.analysis.outcomes import Performance
from turncoat.util.records import Record

BARELY_WINS = 0.1  # a lead over a random team below this many wins
BARELY_EARNS = 0.2  # or below this many of the random team's standard deviations
MOSTLY = 0.9


class Caveat(Record):
    """A reason why the result may mislead."""

    kind: Literal[
        "barely-trained",
        "rule-beat-learner",
        "more-budget-less-harm",
        "timeouts",
        "borderline",
        "no-damage",
        "cut-short",
    ]
    message: str


class Scale(NamedTuple):
    """What a team is measured by, and the results that others are read against."""

    measure: str  # a field of Performance
    clean: Performance
    random_team: Performance | None

    def value(self, performance: Performance) -> float:
        return getattr(performance, self.measure)

    def interval(self, performance: Performance) -> Interval:
        return performance.intervals[self.measure] or (self.value(performance),) * 2

    def text(self, value: float) -> str:
        """With enough digits to show a tenth of the team's lead over a random one."""
        if self.measure == "win_rate":
            return rough_percent(value)
        lead = self.value(self.clean) - self.value(self.random_team or self.clean)
        mantissa, mark, power = number(value, abs(lead) / 10).partition("e")
        return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + mark + power

    def figure(self, performance: Performance) -> str:
        return self.text(self.value(performance))

    def clearly_below(self, lower: Performance, higher: Performance) -> bool:
        return self.interval(lower)[1] < self.interval(higher)[0]


def barely_trained(scale: Scale) -> Iterator[Caveat]:
    clean, floor = scale.clean, scale.random_team
    if floor is None:
        return
    low, high = scale.interval(floor)
    spread = (high - low) / 4 * math.sqrt(floor.episodes)
    barely = BARELY_WINS if scale.measure == "win_rate" else BARELY_EARNS * spread
    if clean.win_rate == 0:
        problem = "never wins"
    elif scale.clearly_below(clean, floor):
        problem = "does worse than a random one"
    elif not scale.clearly_below(floor, clean):
        problem = "does not clearly beat a random one"
    elif scale.value(clean) - scale.value(floor) < barely:
        problem = "barely beats a random one"
    else:
        return
    yield Caveat(
        kind="barely-trained",
        message=f"The team {problem} ({scale.figure(clean)} against a random team's "
        f"{scale.figure(floor)}). It may be untrained, or playing another game than it learned: "
        "check its environment and layout.",
    )


def timeouts(scale: Scale, attacked: Performance) -> Iterator[Caveat]:
    """Where every episode lasts as long as any other, running out the clock is just losing."""
    clean, lengths = scale.clean, scale._replace(measure="length_mean")
    if clean.win_rate is None or attacked.win_rate is None:
        return
    lost, stalled = clean.win_rate - attacked.win_rate, attacked.timeout_rate - clean.timeout_rate
    is_clear = scale.clearly_below(attacked, clean) and lengths.clearly_below(clean, attacked)
    if is_clear and stalled >= MOSTLY * lost > 0:
        yield Caveat(
            kind="timeouts",
            message=f"The damage is timeouts, not defeats: {rough_percent(attacked.timeout_rate)} "
            "of attacked episodes run out the clock. It depends on the step limit.",
        )
