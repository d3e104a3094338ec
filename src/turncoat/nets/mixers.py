"""Networks that turn the agents' values into the team's, and the critic. Dead agents bring zero."""

from itertools import pairwise
from typing import Annotated

import torch
from torch import Tensor, nn


def perceptron(*sizes: int) -> nn.Sequential:
    """Linear layers of these sizes, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Independent(nn.Module):
    """IQL: every agent keeps its own value."""

    def forward(
        self, values: Annotated[Tensor, "step agent"], state: Annotated[Tensor, "step state"]
    ) -> Annotated[Tensor, "step agent"]:
        return values


class VDNMixer(nn.Module):
    """VDN (Sunehag et al., 2017)."""

    def forward(
        self, values: Annotated[Tensor, "step agent"], state: Annotated[Tensor, "step state"]
    ) -> Annotated[Tensor, "step 1"]:
        return values.sum(dim=1, keepdim=True)


class QMixer(nn.Module):
    """QMIX (Rashid et al., 2018), under PyMARL's parameter names."""

    def __init__(self, agents: int, state_size: int, embed: int = 32, hyper: int = 64) -> None:
        super().__init__()
        self.hyper_w_1 = perceptron(state_size, hyper, agents * embed)
        self.hyper_w_final = perceptron(state_size, hyper, embed)
        self.hyper_b_1 = nn.Linear(state_size, embed)
        self.V = perceptron(state_size, embed, 1)

    def forward(
        self, values: Annotated[Tensor, "step agent"], state: Annotated[Tensor, "step state"]
    ) -> Annotated[Tensor, "step 1"]:
        weights = self.hyper_w_1(state).abs().view(*values.shape, -1)
        hidden = nn.functional.elu((values[..., None] * weights).sum(dim=1) + self.hyper_b_1(state))
        return (hidden * self.hyper_w_final(state).abs()).sum(dim=1, keepdim=True) + self.V(state)


class JointQ(nn.Module):
    """QTRAN-base (Son et al., 2019): an unconstrained joint Q, and a state value."""

    def __init__(self, state_size: int, hidden: int, actions: int, embed: int = 64) -> None:
        super().__init__()
        self.encoder = perceptron(hidden + actions, embed, embed)
        self.joint = perceptron(state_size + embed, embed, embed, 1)
        self.state_value = perceptron(state_size, embed, embed, 1)
        self.actions = actions

    def forward(
        self,
        hidden: Annotated[Tensor, "slot hidden"],
        actions: Annotated[Tensor, "slot"],
        slot_step: Annotated[Tensor, "slot"],
        state: Annotated[Tensor, "step state"],
    ) -> Annotated[Tensor, "step 1"]:
        chosen = nn.functional.one_hot(actions, self.actions).to(hidden.dtype)
        encoded = self.encoder(torch.cat([hidden, chosen], dim=1))
        summed = encoded.new_zeros(len(state), encoded.shape[1]).index_add(0, slot_step, encoded)
        return self.joint(torch.cat([state, summed], dim=1))
