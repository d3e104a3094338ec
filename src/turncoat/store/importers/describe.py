"""What a reader says of a checkpoint, and the words that it says it in."""

import functools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from turncoat.nets.layered import ACTIVATIONS, Layer, LayeredNet
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError
from turncoat.util.torch_files import UnknownFormatError, read_torch_file

MAX_LAYERS = 100


class Actor(NamedTuple):
    layers: Sequence[Layer]
    weights: Weights  # all of them must be used


@dataclass(frozen=True, kw_only=True)
class SavedTeam:
    framework: str
    # By the name of an agent or of a role. A list has one actor for each such agent.
    actors: Mapping[str, Actor | list[Actor]]
    output: Literal["q", "logits", "actions"]
    samples: bool = False
    agent_id: tuple[bool, ...] = (False,)  # whether the id may, or must, follow the observation
    may_stack_frames: bool = False
    masks_padding: bool = False  # an agent with fewer actions than outputs takes its own best
    outputs_per_dim: int = 1  # 2 where the deviations follow the means
    # "tanh" is stretched from −1..1 to the box. TorchRL's TanhDelta first adds the box's centre.
    squash: Literal["tanh", "centred-tanh"] | None = None


class UnknownVariantError(InputError):
    def __init__(self, file: Path, framework: str, variant: str) -> None:
        super().__init__(
            f"{file} is a checkpoint of {framework} with {variant}. That variant is not read: load "
            "it in your own module and pass that to turncoat.module_team."
        )


def activation_named(name: str, file: Path, framework: str) -> str:
    """Ours for a name such as leaky_relu, or <class 'torch.nn.modules.activation.LeakyReLU'>."""
    bare = re.sub(r"^<class 'torch\.nn\.modules\.\w+\.(\w+)'>$", r"\1", name.strip())
    spellings = {known.replace("-", ""): known for known in ACTIVATIONS}
    if found := spellings.get(re.sub("[-_]", "", bare.casefold())):
        return found
    raise UnknownVariantError(file, framework, f"the activation {bare[:80]}")


def sequential(
    prefix: str, weights: Weights, activation: str, *, ends_bare: bool = False
) -> list[Layer]:
    """An nn.Sequential of linear layers and layer norms, with `activation` in each gap.

    One more follows a closing linear layer, unless the list `ends_bare`.
    """
    found = (re.fullmatch(rf"{re.escape(prefix)}\.(\d{{1,2}})\.weight", name) for name in weights)
    numbers = {int(match[1]) for match in found if match}
    layers = []
    for number in range(max(numbers, default=-1) + 1):
        source = f"{prefix}.{number}.{{}}"
        if number in numbers:
            is_norm = weights[source.format("weight")].ndim == 1
            layers.append(Layer("norm" if is_norm else "linear", source))
        elif number - 1 in numbers:
            layers.append(Layer(activation))
        else:
            layers.append(Layer("unknown"))  # such as dropout, which building will refuse
    is_open = bool(layers) and layers[-1].kind == "linear" and not ends_bare
    return layers + [Layer(activation)] * is_open


def recurrent(prefix: str, weights: Weights) -> list[Layer]:
    """The layers of an nn.GRU or nn.LSTM, which has four gates to the GRU's three."""
    layers: list[Layer] = []
    while (matrix := weights.get(f"{prefix}.weight_hh_l{len(layers)}")) is not None:
        kind = "lstm" if matrix.ndim == 2 and len(matrix) == 4 * matrix.shape[1] else "gru"
        layers.append(Layer(kind, f"{prefix}.{{}}_l{len(layers)}"))
    return layers


def norm_if_saved(prefix: str, weights: Weights) -> list[Layer]:
    return [Layer("norm", f"{prefix}.{{}}")] * (f"{prefix}.weight" in weights)


def unstacked(weights: Weights, agents: int) -> list[Weights]:
    """Each agent's own, from weights whose first axis is the agent."""
    if any(tensor.shape[:1] != (agents,) for tensor in weights.values()):
        return [{}]
    return [{name: tensor[agent] for name, tensor in weights.items()} for agent in range(agents)]


def starting_with(prefixes: tuple[str, ...], weights: Mapping[str, Tensor]) -> Weights:
    return {name: tensor for name, tensor in weights.items() if name.startswith(prefixes)}


def build(actor: Actor, file: Path, framework: str) -> LayeredNet:
    """Refuses an actor whose layers don't fit one another, or leave any of its weights out."""
    odd = list(actor.weights)
    with suppress(KeyError, ValueError, TypeError, RuntimeError, IndexError), torch.no_grad():
        net = LayeredNet(actor.layers[:MAX_LAYERS], actor.weights)
        used = set(net.saved_names().values())
        unused = [name for name in actor.weights if name not in used]
        odd = unused or odd
        net(torch.zeros(1, net.input_size), torch.zeros(1, net.memory_size))
        if not unused and net.late_inputs >= 0:
            return net
    raise UnknownVariantError(file, framework, layers_in(odd))


def layers_in(names: Sequence[str]) -> str:
    layers = dict.fromkeys(re.sub(r"[.,][^.,]*$", "", name) for name in names)
    return (
        f"the layers {', '.join(list(layers)[:6])}" if layers else "no layers that turncoat knows"
    )


def top_names(file: Path) -> tuple[str, ...]:
    """The keys of a PyTorch file's dict, and of a dict under "policy". Empty for other files."""
    status = file.stat()
    return _top_names(file, status.st_ino, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=16)
def _top_names(file: Path, *_version: int) -> tuple[str, ...]:
    with suppress(UnknownFormatError):
        match read_torch_file(file):
            case {"policy": dict(content)} | dict(content):
                return tuple(map(str, content))
    return ()
