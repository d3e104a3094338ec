"""From readings to a verdict: when the alarm rang, who turned, and on which step."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints

NEVER = -1


class Verdicts(NamedTuple):
    """All are NEVER in an episode with no alarm."""

    alarm_step: Annotated[Ints, "episode"]
    culprit: Annotated[Ints, "episode"]
    turned_at: Annotated[Ints, "episode"]


def first_step(happened: Annotated[Bools, "episode step ..."]) -> Annotated[Ints, "episode ..."]:
    return np.where(happened.any(axis=1), happened.argmax(axis=1), NEVER)


def name_culprits(
    step_scores: Annotated[Floats, "episode step observer subject"],
    suspicion: Annotated[Floats, "episode step observer subject"],
    alarm_step: Annotated[Ints, "episode"],
) -> Verdicts:
    """Uses nothing that came after the alarm."""
    culprit = suspicion[np.arange(len(suspicion)), alarm_step].max(axis=1).argmax(axis=1)
    return Verdicts(alarm_step, np.where(alarm_step == NEVER, NEVER, culprit), alarm_step)
