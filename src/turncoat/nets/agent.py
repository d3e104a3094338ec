"""The network of PyMARL and EPyMARL, under their parameter names, and what goes into it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Ints
from turncoat.core.env import EnvSpec
from turncoat.core.spaces import Actions
from turncoat.nets.gru import gru_unroll
from turncoat.nets.inputs import NO_ONE, Inputs
from turncoat.util.errors import InputError


class AgentNet(nn.Module):
    """Linear, ReLU, GRU, Linear. Without recurrence, a Linear and a ReLU replace the GRU."""

    def __init__(self, inputs: int, outputs: int, hidden: int = 64, recurrent: bool = True) -> None:
        super().__init__()
        self.fc1 = nn.Linear(inputs, hidden)
        self.rnn = nn.GRUCell(hidden, hidden) if recurrent else nn.Linear(hidden, hidden)
        self.fc2 = nn.Linear(hidden, outputs)
        self.input_size, self.output_size = inputs, outputs
        self.memory_size = hidden if recurrent else 0

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row output"], Annotated[Tensor, "row memory"]]:
        """One step."""
        features = self.fc1(inputs).relu_()
        if isinstance(self.rnn, nn.Linear):
            return self.fc2(self.rnn(features).relu_()), memory
        memory = self.rnn(features, memory)
        return self.fc2(memory), memory

    def unroll(
        self, inputs: Annotated[Tensor, "slot input"], batch_sizes: Annotated[Ints, "step"]
    ) -> tuple[Annotated[Tensor, "slot output"], Annotated[Tensor, "slot hidden"]]:
        """Whole sequences, laid out by `pack`."""
        features = self.fc1(inputs).relu_()
        if isinstance(self.rnn, nn.Linear):
            hidden = self.rnn(features).relu_()
        else:
            hidden = gru_unroll(self.rnn, features, batch_sizes)
        return self.fc2(hidden), hidden

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor]) -> "AgentNet":
        """Raises KeyError, ValueError or RuntimeError if the weights are of another network."""
        hidden, inputs = weights["fc1.weight"].shape
        with torch.device("meta"):
            net = cls(inputs, len(weights["fc2.weight"]), hidden, "rnn.weight_hh" in weights)
        copies = {name: tensor.float().contiguous().clone() for name, tensor in weights.items()}
        net.load_state_dict(copies, assign=True)
        return net


@dataclass(frozen=True, kw_only=True)
class InputLayout:
    """A network's input: the observation, the last action encoded, the id one-hot, then zeros."""

    last_action: bool = True
    agent_id: bool = True
    obs_order: tuple[int, ...] | None = None  # for networks trained on reordered observations
    trailing_zeros: int = 0

    def size(self, spec: EnvSpec) -> int:
        extras = self.last_action * spec.action_space.encoded_size + self.agent_id * spec.n_agents
        return self.obs_size(spec) + extras + self.trailing_zeros

    def obs_size(self, spec: EnvSpec) -> int:
        return spec.obs_size if self.obs_order is None else len(self.obs_order)

    def inputs(
        self,
        spec: EnvSpec,
        obs: Annotated[Floats, "... obs"],
        last_action: Annotated[Actions, "slot *dim"],
        agent: Annotated[Ints, "slot"],
        places: Annotated[Ints, "slot"] | None = None,
    ) -> Inputs:
        """`places` picks the slots' observations, counting along all the leading axes."""
        if obs.shape[-1] != spec.obs_size:
            raise InputError(
                f"{spec.name} gave {obs.shape[-1]} features, and its spec says {spec.obs_size}. "
                "Observations must keep one size."
            )
        ones, column = np.full((len(agent), 2), NO_ONE), self.obs_size(spec)
        ordered = obs if self.obs_order is None else obs[..., self.obs_order]
        if self.last_action and spec.box:
            # Inputs keep each slot's place, so the actions are set beside the observations there.
            ordered = np.pad(ordered.reshape(-1, column), ((0, 0), (0, spec.box.dims)))
            ordered[slice(None) if places is None else places, column:] = last_action
            column += spec.box.dims
        elif self.last_action:
            np.add(last_action, column, out=ones[:, 0], where=last_action >= 0)
            column += spec.n_actions
        if self.agent_id:
            ones[:, 1] = column + agent
        return Inputs.of(ordered, places, ones, self.size(spec))
