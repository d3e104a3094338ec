"""Fixed lists of hits: the form in which one search hands what it found to another."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Ints
from turncoat.core.attack import Attack

STEP, AGENT, ACTION = range(3)
# A list of (step, agent, action). An entry that is no hit when its step comes costs nothing.
Script = Annotated[Ints, "entry field"]


def scripts_of(guides: Iterable[Attack]) -> list[Script]:
    """Those of every guide that has an attribute `scripts`, each guide's best first."""
    return [
        np.asarray(script, np.int64).reshape(-1, 3)
        for guide in guides
        for script in getattr(guide, "scripts", ())
    ]
