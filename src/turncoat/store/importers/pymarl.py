"""The `agent.th` of PyMARL and its forks, which says nothing of how it was fed or how it acted."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import torch
from torch import Tensor, nn

from turncoat.core.env import EnvSpec
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.imported_team import ImportedTeam
from turncoat.nets.layered import Layer, LayeredNet
from turncoat.nets.team import NetworkTeam
from turncoat.store.importers.configs import common_flags, sacred_configs
from turncoat.store.importers.layout_flags import LayoutFlags, agrees, layout_question, spell
from turncoat.store.importers.locate import AGENT_FILE
from turncoat.store.importers.run_envs import mention_differences
from turncoat.store.importers.shape_mismatch import count_mismatch, require_fit
from turncoat.store.importers.sidecars import Sidecars
from turncoat.store.weights import Weights, under
from turncoat.util.errors import InputError
from turncoat.util.progress import tell
from turncoat.util.torch_files import (
    UnknownFormatError,
    as_state_dict,
    read_state_dict,
    read_torch_file,
)

INPUTS: list[LayoutFlags] = [
    {"last_action": last_action, "agent_id": agent_id}
    for last_action in (True, False)
    for agent_id in (True, False)
]
WAYS_TO_ACT: list[tuple[LayoutFlags, str]] = [
    ({"output": "q"}, "Q-values, as from QMIX, VDN, IQL, QTRAN or QPLEX"),
    ({"output": "logits", "samples": True}, "a policy that samples, as all of EPyMARL's do"),
    ({"output": "logits", "samples": False}, "a policy's likeliest action, as in PyMARL's COMA"),
]

# pymarl2's agent under `use_layer_norm`.
WITH_LAYER_NORM = (
    Layer("linear", "fc1.{}"),
    Layer("relu"),
    Layer("gru", "rnn.{}"),
    Layer("norm", "layer_norm.{}"),
    Layer("linear", "fc2.{}"),
)

MIN_ALIGNMENT, MIN_SHARED_POWER = 5.0, 1.8  # for `looks_like_q`


def detect(file: Path) -> bool:
    """Forks give the file other names, and keep the layers'."""
    if file.name == AGENT_FILE:
        return True
    with suppress(UnknownFormatError):
        content = read_torch_file(file)
        if isinstance(content, dict) and any("fc1.weight" in str(name) for name in content):
            return bool(_build(file, as_state_dict(content, file)))
    return False


def load(
    file: Path, spec: EnvSpec, stated: LayoutFlags, device: str
) -> tuple[NetworkTeam, Weights]:
    weights = read_state_dict(file)
    nets = _build(file, weights)
    if "activation" in stated:
        raise InputError(f"{file} always uses ReLU: drop {stated['activation']} from `layout`.")
    inputs, actions = nets[0].input_size, nets[0].output_size
    networks = None if "fc1.weight" in weights else len(nets)
    sidecars = Sidecars.beside(file)
    configs = sacred_configs(file)
    recorded = common_flags(configs)
    known = recorded | stated

    def mismatch(spec: EnvSpec) -> str | None:
        return (
            count_mismatch(spec, actions, networks)
            or sidecars.mismatch(spec)
            or _input_mismatch(spec, inputs, known, "`layout`" if stated else "its config.json")
        )

    require_fit(file, spec, mismatch)
    feeds = _fitting_inputs(spec, inputs, known)
    heads = [tensor for name, tensor in weights.items() if name.endswith("fc2.weight")]
    acting = _acting(stated, recorded, sidecars.flags(spec, len(weights)))
    # The stock configs that feed the last action all act greedily, whatever their output. So only
    # there may the weights decide: elsewhere a policy samples, and would play differently.
    if (
        "output" not in acting
        and all(feed["last_action"] for feed in feeds)
        and looks_like_q(heads)
    ):
        tell(f"Reading {file} as Q-values, going by its weights. `layout` can say otherwise.")
        acting["output"] = "q"
    if acting.get("output") == "q":
        acting.setdefault("samples", False)
    if len(feeds) > 1 or len(acting) < 2:
        raise _question(file, feeds, acting, stated)
    mention_differences(configs, spec)
    if spec.family == "pettingzoo" and not configs:
        tell("Note: EPyMARL zeroes the last reward of a PettingZoo episode, and here it counts.")
    team = (NetworkTeam if isinstance(nets[0], AgentNet) else ImportedTeam)(
        nets,
        spec,
        _layout(feeds[0]),
        output=acting["output"],
        samples=acting["samples"],
        device=device,
    )
    takes_abs = all(config.qmix_pos_func == "abs" for config in configs)
    return team, sidecars.qmix_weights(spec, takes_abs)


def looks_like_q(heads: Sequence[Annotated[Tensor, "action hidden"]]) -> bool:
    """Every Q-value carries the state's value, so the last layer's rows grow a common part.

    A softmax ignores such a part, and a policy has no reason to grow one. False proves nothing.
    """
    measures = [common_part(head.detach()) for head in heads]
    return all(
        power >= MIN_SHARED_POWER and aligned >= MIN_ALIGNMENT for power, aligned in measures
    )


def common_part(rows: Annotated[Tensor, "action hidden"]) -> tuple[float, float]:
    """The mean row's power over what chance gives, and the mean cosine in standard errors."""
    actions, hidden = rows.shape
    if actions < 2:
        return 0.0, 0.0
    power = actions * rows.mean(dim=0).square().sum() / rows.var(dim=0).sum()
    directions = nn.functional.normalize(rows, dim=1)
    pairs = actions * (actions - 1)
    cosine = (directions.sum(dim=0).square().sum() - directions.square().sum()) / pairs
    return float(power), float(cosine) * math.sqrt(hidden * pairs / 2)


def _build(file: Path, weights: Weights) -> list[AgentNet | LayeredNet]:
    parts: list[Weights] = []
    while part := under(f"agents.{len(parts)}", weights):
        parts.append(part)
    try:
        nets = [_network(part) for part in parts or [weights]]
        if sum(len(net.state_dict()) for net in nets) != len(weights):
            raise ValueError("weights are left over")
        if len({(net.input_size, net.output_size, net.memory_size) for net in nets}) > 1:
            raise ValueError("the agents differ")
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        layers = dict.fromkeys(name.rpartition(".")[0] for name in (parts or [weights])[0])
        listed = ", ".join(list(layers)[:8])
        raise UnknownFormatError(
            f"{file} has {f'the layers {listed}' if layers else 'no weights'}, where PyMARL's "
            "agent has fc1, rnn and fc2 in shapes that fit one another"
        ) from error
    return nets


def _network(weights: Weights) -> AgentNet | LayeredNet:
    if "layer_norm.weight" not in weights:
        return AgentNet.from_weights(weights)
    net = LayeredNet(WITH_LAYER_NORM, weights)
    net(torch.zeros(1, net.input_size), torch.zeros(1, net.memory_size))  # raises if they don't fit
    return net


def _layout(feed: LayoutFlags) -> InputLayout:
    return InputLayout(last_action=feed["last_action"], agent_id=feed["agent_id"])


def _fitting_inputs(spec: EnvSpec, inputs: int, known: LayoutFlags) -> list[LayoutFlags]:
    return [feed for feed in INPUTS if _layout(feed).size(spec) == inputs and agrees(feed, known)]


def _input_mismatch(spec: EnvSpec, inputs: int, known: LayoutFlags, source: str) -> str | None:
    if _fitting_inputs(spec, inputs, known):
        return None
    if others := _fitting_inputs(spec, inputs, {}):
        return f"its {inputs} inputs mean `layout={spell(others[0])}` there, against {source}"
    return (
        f"its {inputs} inputs are not an observation of {spec.obs_size}, with or without "
        f"{spec.n_actions} for the last action and {spec.n_agents} for the id"
    )


def _acting(*sources: LayoutFlags) -> LayoutFlags:
    """The output and the way of choosing, from sources in falling order of trust."""
    acting: LayoutFlags = {}
    for source in sources:
        if acting.get("output") not in (None, source.get("output", acting.get("output"))):
            continue  # it describes another kind of network
        if "output" in source:
            acting.setdefault("output", source["output"])
        if "samples" in source:
            acting.setdefault("samples", source["samples"])
    if acting.get("samples"):
        acting.setdefault("output", "logits")
    return acting


def _question(
    file: Path, feeds: list[LayoutFlags], acting: LayoutFlags, stated: LayoutFlags
) -> InputError:
    ways: list[tuple[LayoutFlags, str]] = [({}, "")]
    if len(acting) < 2:
        ways = [(way, meaning) for way, meaning in WAYS_TO_ACT if agrees(way, acting)]
    inputs: list[tuple[LayoutFlags, str]] = [({}, "")]
    if len(feeds) > 1:
        inputs = [
            (feed, f"obs_last_action={feed['last_action']}, obs_agent_id={feed['agent_id']}")
            for feed in feeds
        ]
    answers = [
        (stated | feed | way, "; ".join(filter(None, (settings, meaning))))
        for feed, settings in inputs
        for way, meaning in ways
    ]
    return layout_question(file, answers)
