"""Runs a network for one step of a batch, without gradients."""

import copy
from typing import Annotated, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Ints
from turncoat.nets.agent import AgentNet
from turncoat.nets.gru_kernels import apply_gates, kernel
from turncoat.nets.inputs import Inputs, write_inputs

BLOCK = 192  # slots whose layers all fit in a core's own cache


class Layers(NamedTuple):
    """Views of a recurrent `AgentNet`'s weights."""

    first: Annotated[Floats, "hidden input"]
    first_bias: Annotated[Floats, "hidden"]
    from_input: Annotated[Floats, "3*hidden hidden"]
    from_state: Annotated[Floats, "3*hidden hidden"]
    input_bias: Annotated[Floats, "3*hidden"]
    state_bias: Annotated[Floats, "3*hidden"]
    last: Annotated[Floats, "output hidden"]
    last_bias: Annotated[Floats, "output"]

    @classmethod
    def of(cls, net: AgentNet) -> "Layers":
        first, cell, last = net.fc1, net.rnn, net.fc2
        gru = cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh
        weights = first.weight, first.bias, *gru, last.weight, last.bias
        return cls._make(weight.numpy(force=True) for weight in weights)  # type: ignore[operator]

    def step(
        self, inputs: Inputs, memory: Annotated[Floats, "place hidden"]
    ) -> Annotated[Floats, "slot output"]:
        assert inputs.size == self.first.shape[1], "compiled code checks no bounds"
        # Numba reads the types of plain arguments far faster than those of a named tuple.
        return _step(inputs.features, inputs.places, inputs.ones, memory, *self)


class InFloat64(nn.Module):
    """A copy of a network, whose outputs are rounded once.

    The last bits of float32 products depend on the size of the batch. They would reach a continuous
    action, and so an episode would depend on which others were played beside it.
    """

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = copy.deepcopy(net).double()

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row output"], Annotated[Tensor, "row memory"]]:
        outputs, memory = self.net(inputs.double(), memory.double())
        return outputs.float(), memory.float()


def step(
    net: nn.Module, inputs: Inputs, memory: Annotated[Floats, "place memory"], device: str
) -> Annotated[Floats, "slot output"]:
    """The outputs of a network that is called like `AgentNet`. Advances `memory` in place."""
    if type(net) is AgentNet and net.memory_size and device == "cpu":
        return _layers(net).step(inputs, memory)
    arguments = inputs.dense(), memory[inputs.places]
    with torch.no_grad():
        outputs, advanced = net(*(torch.from_numpy(part).to(device) for part in arguments))
    memory[inputs.places] = advanced.cpu().numpy()
    return outputs.cpu().numpy()


_known: WeakKeyDictionary[AgentNet, tuple[int, Layers]] = WeakKeyDictionary()


def _layers(net: AgentNet) -> Layers:
    """The views follow the weights as they learn, and are made anew when the weights move."""
    address = net.fc1.weight.data_ptr()
    if net not in _known or _known[net][0] != address:
        _known[net] = address, Layers.of(net)
    return _known[net][1]


@kernel
def _step(
    features: Annotated[Floats, "place feature"],
    places: Annotated[Ints, "slot"],
    ones: Annotated[Ints, "slot one"],
    memory: Annotated[Floats, "place hidden"],
    first: Floats,
    first_bias: Floats,
    from_input: Floats,
    from_state: Floats,
    input_bias: Floats,
    state_bias: Floats,
    last: Floats,
    last_bias: Floats,
) -> Annotated[Floats, "slot output"]:
    """`AgentNet.forward`, a block of slots at a time. The arguments end with `Layers`."""
    slots, size = len(places), memory.shape[1]
    outputs = np.empty((slots, len(last)), np.float32)
    blocks = -(-slots // BLOCK)
    for block in range(blocks):
        part = slice(block * slots // blocks, (block + 1) * slots // blocks)
        mine, result = places[part], outputs[part]
        inputs = np.empty((len(mine), first.shape[1]), np.float32)
        write_inputs(features, mine, ones[part], inputs)
        embedded = np.dot(inputs, first.T)
        previous = np.empty_like(embedded)
        for slot, place in enumerate(mine):
            for unit in range(size):
                embedded[slot, unit] = max(embedded[slot, unit] + first_bias[unit], np.float32(0))
            for unit in range(size):
                previous[slot, unit] = memory[place, unit]
        gates, recurrent = np.dot(embedded, from_input.T), np.dot(previous, from_state.T)
        hidden = embedded
        apply_gates(gates, recurrent, input_bias, state_bias, previous, hidden)
        np.dot(hidden, last.T, result)
        for slot, place in enumerate(mine):
            for unit in range(size):
                memory[place, unit] = hidden[slot, unit]
            for output in range(len(last)):
                result[slot, output] += last_bias[output]
    return outputs
