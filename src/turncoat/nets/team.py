"""A team whose agents are PyTorch networks: one that all share, or one each."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Ints, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.team import Output, Sight, Team
from turncoat.nets.agent import AgentNet, InputLayout


class NetworkTeam(Team):
    """Each network is called like `AgentNet` and, like it, has a `memory_size`.

    An agent's network runs, and its memory advances, only on the steps when it is alive.
    """

    differentiable = True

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
        self.spec = spec
        self.layout = layout
        self.output = output
        self.samples = samples
        self.device = device
        self.thread_safe = all(isinstance(net, AgentNet) for net in nets)

    def start(self, rows: int) -> Annotated[Floats, "row agent memory"]:
        size: int = self.nets[0].memory_size  # type: ignore[assignment]
        return np.zeros((rows, self.spec.n_agents, size), np.float32)

    @torch.no_grad()
    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        scores = np.zeros(sight.legal.shape, np.float32)
        next_memory = memory.copy()
        rows, agents = np.nonzero(sight.alive)
        for index, net in enumerate(self.nets):
            mine = slice(None) if len(self.nets) == 1 else agents == index
            slots = rows[mine], agents[mine]
            if slots[0].size:
                outputs, hidden = net(self._inputs(sight, *slots), self._tensor(memory[slots]))
                scores[(*slots, slice(outputs.shape[1]))] = outputs.cpu().numpy()
                next_memory[slots] = hidden.cpu().numpy()
        return scores, next_memory

    def score_agent(
        self, agent: int, obs: Annotated[Tensor, "row obs"], sight: Sight, memory: Memory
    ) -> Annotated[Tensor, "row action"]:
        if self.layout.obs_order is not None:
            obs = obs[:, list(self.layout.obs_order)]
        extras = self._inputs(sight, np.arange(len(obs)), np.full(len(obs), agent))
        inputs = torch.cat([obs.to(self.device), extras[:, obs.shape[1] :]], dim=1)
        net = self.nets[agent % len(self.nets)]
        outputs, _ = net(inputs, self._tensor(memory[:, agent]))
        return nn.functional.pad(outputs.cpu(), (0, self.spec.n_actions - outputs.shape[1]))

    def _inputs(
        self, sight: Sight, rows: Annotated[Ints, "slot"], agents: Annotated[Ints, "slot"]
    ) -> Annotated[Tensor, "slot input"]:
        obs, last_action = sight.obs[rows, agents], sight.last_action[rows, agents]
        return self._tensor(self.layout.inputs(self.spec, obs, last_action, agents))

    def _tensor(self, array: Floats) -> Tensor:
        return torch.from_numpy(array).to(self.device)
