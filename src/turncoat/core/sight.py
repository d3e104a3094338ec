"""What the agents see on one step, for their own policies and for their monitor."""

from typing import Annotated, NamedTuple

from turncoat.core.arrays import Bools, Floats
from turncoat.core.native import NativeObs
from turncoat.core.spaces import Actions


class Sight(NamedTuple):
    """What the agents decide from."""

    obs: Annotated[Floats, "row agent obs"]
    legal: Annotated[Bools, "row agent action"]
    alive: Annotated[Bools, "row agent"]
    last_action: Annotated[Actions, "row agent *dim"]  # on the first step -1, or in a box zeros
    native: NativeObs | None = None  # `obs` as a foreign env gave it, for a user's functions
