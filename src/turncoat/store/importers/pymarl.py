"""PyMARL's and EPyMARL's `agent.th`, which says nothing of how it was fed or how it acted."""

import math
from pathlib import Path
from typing import Annotated

from torch import Tensor, nn

from turncoat.core.env import EnvSpec
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.store.importers.configs import common_reading, mention_differences, sacred_configs
from turncoat.store.importers.layout_flags import LayoutFlags, agrees, spell
from turncoat.store.importers.shape_mismatch import count_objection, require_fit
from turncoat.store.importers.sidecars import Sidecars
from turncoat.store.weights import Weights, under
from turncoat.util.errors import InputError
from turncoat.util.progress import tell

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

# Bounds for `looks_like_q`. With a last-action input, the stock configs of both code bases act
# greedily whatever the output, so only a network without one can be made to play differently.
MIN_ALIGNMENT = 5.0
MIN_SHARED_POWER = {"with last action": 1.8, "without": 4.0}


def import_pymarl(
    file: Path, weights: Weights, spec: EnvSpec, stated: LayoutFlags, device: str
) -> tuple[NetworkTeam, Weights]:
    if "activation" in stated:
        raise InputError(f"{file} always uses ReLU: drop {stated['activation']} from `layout`.")
    nets = _build(file, weights)
    inputs, actions = nets[0].fc1.in_features, nets[0].fc2.out_features
    networks = None if "fc1.weight" in weights else len(nets)
    sidecars = Sidecars.beside(file)
    configs = sacred_configs(file)
    recorded = common_reading(configs)
    known = recorded | stated

    def objection(spec: EnvSpec) -> str | None:
        return (
            count_objection(spec, actions, networks)
            or sidecars.objection(spec)
            or _input_objection(spec, inputs, known, "`layout`" if stated else "its config.json")
        )

    require_fit(file, spec, objection)
    feeds = _fitting_inputs(spec, inputs, known)
    acting = _acting(stated, recorded, sidecars.reading(spec))
    if "output" not in acting and looks_like_q(nets, all(feed["last_action"] for feed in feeds)):
        tell(f"Reading {file} as Q-values, going by its weights. `layout` can say otherwise.")
        acting["output"] = "q"
    if acting.get("output") == "q":
        acting.setdefault("samples", False)
    if len(feeds) > 1 or len(acting) < 2:
        raise _question(file, feeds, acting, stated)
    mention_differences(configs, spec)
    team = NetworkTeam(
        nets,
        spec,
        _layout(feeds[0]),
        output=acting["output"],
        samples=acting["samples"],
        device=device,
    )
    return team, sidecars.monotonic_mixer(spec)


def looks_like_q(nets: list[AgentNet], has_last_action: bool) -> bool:
    """Every Q-value carries the state's value, so the last layer's rows grow a common part.

    A softmax ignores such a part, and a policy has no reason to grow one. False proves nothing.
    """
    least_power = MIN_SHARED_POWER["with last action" if has_last_action else "without"]
    measures = [common_part(net.fc2.weight.detach()) for net in nets]
    return all(power >= least_power and aligned >= MIN_ALIGNMENT for power, aligned in measures)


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


def _build(file: Path, weights: Weights) -> list[AgentNet]:
    parts: list[Weights] = []
    while part := under(f"agents.{len(parts)}", weights):
        parts.append(part)
    try:
        nets = [AgentNet.from_weights(part) for part in parts or [weights]]
        if sum(len(net.state_dict()) for net in nets) != len(weights):
            raise ValueError("weights are left over")
        if len({(net.fc1.weight.shape, len(net.fc2.weight), net.memory_size) for net in nets}) > 1:
            raise ValueError("the agents differ")
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        layers = dict.fromkeys(name.rpartition(".")[0] for name in (parts or [weights])[0])
        raise InputError(
            f"{file} has the layers {', '.join(list(layers)[:8])}, whose names or shapes are not "
            "those of PyMARL's agent (fc1, rnn, fc2). Load it in your own module and pass that to "
            "turncoat.module_team."
        ) from error
    return nets


def _layout(feed: LayoutFlags) -> InputLayout:
    return InputLayout(last_action=feed["last_action"], agent_id=feed["agent_id"])


def _fitting_inputs(spec: EnvSpec, inputs: int, known: LayoutFlags) -> list[LayoutFlags]:
    return [feed for feed in INPUTS if _layout(feed).size(spec) == inputs and agrees(feed, known)]


def _input_objection(spec: EnvSpec, inputs: int, known: LayoutFlags, source: str) -> str | None:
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
    """Lists every whole answer, so that one more try is enough."""
    ways: list[tuple[LayoutFlags, str]] = [({}, "")]
    if len(acting) < 2:
        ways = [(way, meaning) for way, meaning in WAYS_TO_ACT if agrees(way, acting)]
    inputs: list[tuple[LayoutFlags, str]] = [({}, "")]
    if len(feeds) > 1:
        inputs = [
            (feed, f"obs_last_action={feed['last_action']}, obs_agent_id={feed['agent_id']}")
            for feed in feeds
        ]
    options = "".join(
        f"\n  `layout={spell(stated | feed | way)}`    {'; '.join(filter(None, (flags, meaning)))}"
        for feed, flags in inputs
        for way, meaning in ways
    )
    return InputError(f"{file} can be read in more than one way. Say how it was trained:{options}")
