"""From readings to a verdict: when the alarm rang, who turned, and on which step.

A hit's aftermath makes loyal agents look unusual too, so the first evidence counts most: a verdict
uses nothing that came after its alarm.
"""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.core.monitor import NEVER, Reading, first_step, rings
from turncoat.util.records import Record

ONSET_SHARE = 0.5


class Accusation(Record):
    agent: int
    alarm_step: int
    turned_at: int  # an estimate, and never after the alarm


class Verdicts(NamedTuple):
    """Both are NEVER in an episode with no alarm."""

    culprit: Annotated[Ints, "episode"]
    turned_at: Annotated[Ints, "episode"]


def turning_step(surprise: Annotated[Floats, "... step"]) -> Annotated[Ints, "..."]:
    """The first step that was at least half as surprising as the most surprising one."""
    return (surprise >= ONSET_SHARE * surprise.max(axis=-1, keepdims=True)).argmax(axis=-1)


def name_culprits(readings: Reading, alarm_step: Annotated[Ints, "episode"]) -> Verdicts:
    """The agent most suspected on the alarm's step, in what was heard on each episode and step."""
    at_alarm = readings.suspicion[np.arange(len(alarm_step)), alarm_step]
    culprit = at_alarm.max(axis=1).argmax(axis=1)
    turned_at = _turned_at(readings, culprit, alarm_step)
    return Verdicts(*np.where(alarm_step == NEVER, NEVER, [culprit, turned_at]))


def accuse(readings: Reading, threshold: float) -> list[list[Accusation]]:
    """For each episode the culprit, then any agent on whom most of its observers later agreed."""
    over = rings(readings.suspicion, threshold)
    alarm_step = first_step(rings(readings.level, threshold))
    culprits = name_culprits(readings, alarm_step).culprit
    accused_at = first_step(2 * over.sum(axis=2) > np.isfinite(readings.suspicion).sum(axis=2))
    accused_at[np.arange(len(culprits)), culprits] = alarm_step
    accusations: list[list[Accusation]] = [[] for _ in culprits]
    for agent, steps in enumerate(accused_at.T):
        turned_at = _turned_at(readings, np.full(len(steps), agent), steps)
        for episode in np.flatnonzero(steps != NEVER):
            found = Accusation(agent=agent, alarm_step=steps[episode], turned_at=turned_at[episode])
            accusations[episode].append(found)
    return [
        sorted(found, key=lambda one: (one.alarm_step, one.agent != culprit))
        for found, culprit in zip(accusations, culprits, strict=True)
    ]


def _turned_at(
    readings: Reading, agent: Annotated[Ints, "episode"], alarm_step: Annotated[Ints, "episode"]
) -> Annotated[Ints, "episode"]:
    scores, suspicion = (part[np.arange(len(agent)), :, :, agent] for part in readings)
    scored = np.isfinite(suspicion)
    surprise = -(scores * scored).sum(axis=2) / scored.sum(axis=2).clip(min=1)
    return turning_step(surprise * (np.arange(surprise.shape[1]) <= alarm_step[:, None]))
