"""The one network behind other frameworks' teams: a list of layers, and the weights they name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import torch
from torch import Tensor, nn

from turncoat.nets import harl

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    **harl.ACTIVATIONS,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
}
WEIGHTED = ("linear", "norm", "gru", "lstm")


class Layer(NamedTuple):
    """`kind` is one of `WEIGHTED`, `ACTIVATIONS` or `FIXED`."""

    kind: str
    source: str = ""  # how the checkpoint names its weights, with {} for PyTorch's own name
    arguments: tuple[Any, ...] = ()  # of a fixed layer


class Columns(nn.Module):
    """Keeps the first few."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, features: Tensor) -> Tensor:
        return features[:, : self.count]


class Affine(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Sequence[float], shift: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(scale))
        self.register_buffer("shift", torch.tensor(shift))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.scale + self.shift


class JointLogits(nn.Module):
    """From one group of logits for each part of an action, to one logit for each combination."""

    columns: Annotated[Tensor, "action part"]

    def __init__(self, columns: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns))

    def forward(self, features: Tensor) -> Tensor:
        return features[:, self.columns].sum(dim=2)


class LateInputs(nn.Module):
    """Where the last few inputs, which the layers before it never saw, join the features."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


class FrameStack(nn.Module):
    """The latest observations, oldest first. Before the first come zeros, or copies of it."""

    def __init__(self, size: int, frames: int, repeats_first: bool) -> None:
        super().__init__()
        self.size, self.frames, self.repeats_first = size, frames, repeats_first
        self.memory_size = (frames - 1) * size + 1  # the last says that the episode has begun

    def forward(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        earlier, has_begun = memory[:, :-1], memory[:, -1:]
        if self.repeats_first:
            earlier = earlier.where(has_begun > 0, obs.repeat(1, self.frames - 1))
        stack = torch.cat([earlier, obs], dim=1)
        return stack, torch.cat([stack[:, self.size :], torch.ones_like(has_begun)], dim=1)


FIXED: dict[str, Callable[..., nn.Module]] = {
    "columns": Columns,
    "affine": Affine,
    "clamp": nn.Hardtanh,
    "softmax": lambda: nn.Softmax(dim=1),
    "joint": JointLogits,
    "late-inputs": LateInputs,
    "frames": FrameStack,
}


class LayeredNet(nn.Module):
    """Called like `AgentNet`. Raises KeyError, ValueError or RuntimeError if weights don't fit."""

    def __init__(self, layers: Sequence[Layer], weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.layers = tuple(layers)
        self.parts = nn.ModuleList(_module(layer, weights) for layer in layers)
        self.late_inputs = sum(part.count for part in self.parts if isinstance(part, LateInputs))
        self._memory_sizes = [_memory_size(part) for part in self.parts]
        self.memory_size = sum(self._memory_sizes)
        sizes = [size for part in self.parts if (size := _sizes(part))]
        self.input_size = sizes[0][0] + self.late_inputs  # as the weights see them
        self.output_size = sizes[-1][1]

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row output"], Annotated[Tensor, "row memory"]]:
        """One step, in the precision of the weights. A wider memory keeps its further columns."""
        dtype, early = next(self.parameters()).dtype, inputs.shape[1] - self.late_inputs
        features, late = inputs[:, :early].to(dtype), inputs[:, early:]
        spare = memory.shape[1] - self.memory_size
        states = list(memory.to(dtype).split([*self._memory_sizes, spare], dim=1))
        for index, part in enumerate(self.parts):
            if isinstance(part, LateInputs):
                features = torch.cat([features, late], dim=1)
            elif isinstance(part, FrameStack):
                features, states[index] = part(features, states[index])
            elif isinstance(part, nn.GRUCell):
                features = states[index] = part(features, states[index])
            elif isinstance(part, nn.LSTMCell):
                features, cell = part(features, states[index].chunk(2, dim=1))
                states[index] = torch.cat([features, cell], dim=1)
            else:
                features = part(features)
        return features.float(), torch.cat(states, dim=1).float() if self.memory_size else memory

    def saved_names(self) -> dict[str, str]:
        """The checkpoint's name for each parameter."""
        return {
            f"parts.{index}.{name}": layer.source.format(name)
            for index, (layer, part) in enumerate(zip(self.layers, self.parts, strict=True))
            for name, _ in part.named_parameters()
        }


def _module(layer: Layer, weights: Mapping[str, Tensor]) -> nn.Module:
    if layer.kind not in WEIGHTED:
        return (ACTIVATIONS | FIXED)[layer.kind](*layer.arguments)

    def shape(name: str) -> torch.Size:
        return weights[layer.source.format(name)].shape

    module: nn.Module
    with torch.device("meta"):
        if layer.kind == "linear":
            outputs, inputs = shape("weight")
            module = nn.Linear(inputs, outputs)
        elif layer.kind == "norm":
            [size] = shape("weight")
            module = nn.LayerNorm(size)
        else:
            (_, inputs), (_, hidden) = shape("weight_ih"), shape("weight_hh")
            has_bias = layer.source.format("bias_ih") in weights
            module = (nn.GRUCell if layer.kind == "gru" else nn.LSTMCell)(inputs, hidden, has_bias)
    own = {name: weights[layer.source.format(name)] for name in module.state_dict()}
    copies = {name: tensor.float().contiguous().clone() for name, tensor in own.items()}
    module.load_state_dict(copies, assign=True)
    return module


def _memory_size(part: nn.Module) -> int:
    if isinstance(part, nn.RNNCellBase):
        return part.hidden_size * (2 if isinstance(part, nn.LSTMCell) else 1)
    return part.memory_size if isinstance(part, FrameStack) else 0


def _sizes(part: nn.Module) -> tuple[int, int] | None:
    """The inputs and outputs of a layer with weights."""
    if isinstance(part, nn.Linear):
        return part.in_features, part.out_features
    if isinstance(part, nn.LayerNorm):
        return part.normalized_shape[0], part.normalized_shape[0]
    return (part.input_size, part.hidden_size) if isinstance(part, nn.RNNCellBase) else None
