"""A team whose agents are PyTorch networks: one that all share, or one each."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Ints, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.team import Output, Sight, Team
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.inputs import Inputs
from turncoat.nets.stepping import InFloat64, step


class NetworkTeam(Team):
    """Each network is called like `AgentNet` and, like it, has a `memory_size`.

    An agent's network runs, and its memory advances, only on the steps when it is alive.
    """

    differentiable = True
    trainable = True

    def __init__(
        self,
        nets: Sequence[nn.Module],
        spec: EnvSpec,
        layout: InputLayout,
        *,
        output: Output = "q",
        samples: bool = False,
        device: str = "cpu",
    ) -> None:
        self.nets = nn.ModuleList(nets).to(device)
        self._players: list[InFloat64] = []
        self.spec = spec
        self.layout = layout
        self.output = output
        self.samples = samples
        self.device = device
        self.thread_safe = all(isinstance(net, AgentNet) for net in nets)

    def compute_in_float64(self) -> None:
        """From now on a copy plays, so the weights must not change any more."""
        self._players = [InFloat64(net) for net in self.nets]

    def identity_parts(self) -> Any:
        return {name: part for name, part in vars(self).items() if name not in ("spec", "device")}

    def start(self, rows: int) -> Annotated[Floats, "row agent memory"]:
        size: int = self.nets[0].memory_size  # type: ignore[assignment]
        return np.zeros((rows, self.spec.n_agents, size), np.float32)

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        rows, agents = sight.alive.shape
        scores = np.zeros((rows * agents, self._width), np.float32)
        advanced = memory.reshape(rows * agents, memory.shape[-1]).copy()
        living = np.flatnonzero(sight.alive)
        for index, net in enumerate(self._players or self.nets):
            places = living if len(self.nets) == 1 else living[living % agents == index]
            if places.size:
                outputs = step(net, self._inputs(sight, places), advanced, self.device)
                scores[self._cells(places, outputs.shape[1])] = outputs
        return scores.reshape(rows, agents, -1), advanced.reshape(memory.shape)

    def score_agent(
        self, agent: int, obs: Annotated[Tensor, "row obs"], sight: Sight, memory: Memory
    ) -> Annotated[Tensor, "row action"]:
        if self.layout.obs_order is not None:
            obs = obs[:, list(self.layout.obs_order)]
        places = np.arange(len(obs)) * self.spec.n_agents + agent
        extras = self._tensor(self._inputs(sight, places).dense())
        inputs = torch.cat([obs.to(self.device), extras[:, obs.shape[1] :]], dim=1)
        net = self.nets[agent % len(self.nets)]
        outputs, _ = net(inputs, self._tensor(memory[:, agent]))
        scores = outputs.new_zeros((len(outputs), self._width))
        scores[self._cells(np.arange(len(outputs)), outputs.shape[1])] = outputs
        return scores.cpu()

    @property
    def _width(self) -> int:
        return self.spec.action_space.encoded_size * (2 if self.output == "gaussian" else 1)

    def _cells(self, places: Annotated[Ints, "slot"], outputs: int) -> tuple[Any, Any]:
        """Where a network's outputs go. Means and deviations are each padded by themselves."""
        if self.output != "gaussian" or outputs == self._width:
            return places, slice(outputs)
        means = np.arange(outputs // 2)
        return places[:, None], np.append(means, self._width // 2 + means)

    def _inputs(self, sight: Sight, places: Annotated[Ints, "slot"]) -> Inputs:
        last_action = sight.last_action.reshape(-1, *sight.last_action.shape[2:])[places]
        agents = places % self.spec.n_agents
        return self.layout.inputs(self.spec, sight.obs, last_action, agents, places)

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array).to(self.device)
