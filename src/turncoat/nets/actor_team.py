"""Our own teams for continuous actions, whose networks need not know the env's units."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.team import Output, Sight
from turncoat.nets.agent import InputLayout
from turncoat.nets.team import NetworkTeam

LOG_STD_RANGE = (-3.0, 0.5)  # in half-widths of the box
FIRST_LOG_STD = -0.5  # for an output of zero

Array = TypeVar("Array", Tensor, Floats)


def unit_gaussian(
    outputs: Annotated[Array, "... output"],
) -> tuple[Annotated[Array, "... dim"], Annotated[Array, "... dim"]]:
    """The means and log deviations that outputs stand for, in a box from −1 to 1."""
    dims = outputs.shape[-1] // 2
    return outputs[..., :dims], (outputs[..., dims:] + FIRST_LOG_STD).clip(*LOG_STD_RANGE)


class ActorTeam(NetworkTeam):
    """Its networks give a `unit_gaussian`, which it stretches over each agent's box."""

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent output"], Memory]:
        outputs, memory = super().score(sight, memory)
        scale, shift = self._stretch()
        return np.concatenate(unit_gaussian(outputs), axis=-1) * scale + shift, memory

    def score_agent(
        self, agent: int, obs: Annotated[Tensor, "row obs"], sight: Sight, memory: Memory
    ) -> Annotated[Tensor, "row output"]:
        outputs = super().score_agent(agent, obs, sight, memory)
        scale, shift = (torch.from_numpy(part[agent]) for part in self._stretch())
        return torch.cat(unit_gaussian(outputs), dim=-1) * scale + shift

    def _stretch(self) -> tuple[Annotated[Floats, "agent output"], ...]:
        box = self.spec.box
        assert box is not None
        half = box.width / 2
        log_half = np.log(np.where(half > 0, half, 1))
        return np.hstack([half, np.ones_like(half)]), np.hstack([box.centre, log_half])


def output_size(spec: EnvSpec) -> int:
    """Of one of our own agent networks."""
    return 2 * spec.box.dims if spec.box else spec.n_actions


def own_team(
    nets: Sequence[nn.Module],
    spec: EnvSpec,
    layout: InputLayout,
    output: Output,
    samples: bool,
    device: str,
) -> NetworkTeam:
    kind = ActorTeam if spec.box else NetworkTeam
    return kind(nets, spec, layout, output=output, samples=samples, device=device)
