"""A team of another framework's networks, which may differ from agent to agent."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from torch import nn

from turncoat.core.arrays import Floats
from turncoat.core.env import EnvSpec
from turncoat.nets.agent import InputLayout
from turncoat.nets.team import NetworkTeam


class ImportedTeam(NetworkTeam):
    """Continuous actions are computed in float64.

    In float32 their last bits would depend on the batch, and a chaotic game would make a different
    episode of that.
    """

    trainable = False

    def __init__(
        self, nets: Sequence[nn.Module], spec: EnvSpec, layout: InputLayout, **acting: Any
    ) -> None:
        super().__init__(nets, spec, layout, **acting)
        self.thread_safe = True
        self.differentiable = all(list(net.parameters()) for net in nets)
        if spec.box:
            self.nets.double()

    def start(self, rows: int) -> Annotated[Floats, "row agent memory"]:
        size: int = max(net.memory_size for net in self.nets)  # type: ignore[type-var, assignment]
        return np.zeros((rows, self.spec.n_agents, size), np.float32)
