"""The action by which an agent does nothing."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools
from turncoat.core.choices import best_legal
from turncoat.core.spaces import Actions, Box

IDLE_NAMES = ("stop", "wait", "stay", "idle", "none", "no-op", "noop", "no_op", "no action")


def idle_number(action_names: Sequence[str]) -> int:
    """The action with such a name, or else action 0."""
    names = [name.casefold() for name in action_names]
    return next((names.index(name) for name in IDLE_NAMES if name in names), 0)


def idle_actions(
    number: int, legal: Annotated[Bools, "row agent action"], box: Box | None
) -> Annotated[Actions, "row agent *dim"]:
    """That action, or the first legal one where it is illegal. In a box, the point nearest zero."""
    if box:
        return box.clip(box.no_action(*legal.shape[:2]))
    return best_legal((np.arange(legal.shape[2]) == number).astype(np.float32), legal)
