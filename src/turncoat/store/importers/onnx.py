"""ONNX models: one file for all the agents, or one named after each agent."""

from pathlib import Path

from turncoat.core.env import EnvSpec
from turncoat.core.team import Output, Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.imported_team import ImportedTeam
from turncoat.nets.onnx_net import OnnxNet
from turncoat.store.importers.fitting import own_action_size, own_obs_size
from turncoat.store.importers.layout_flags import LayoutFlags, agrees, layout_question
from turncoat.store.importers.pymarl import INPUTS
from turncoat.store.importers.shape_mismatch import require_fit
from turncoat.util.errors import InputError

WAYS_TO_ACT: list[tuple[LayoutFlags, str]] = [
    ({"output": "q", "samples": False}, "Q-values"),
    ({"output": "logits", "samples": False}, "a policy's likeliest action"),
    ({"output": "logits", "samples": True}, "a policy that samples"),
]


def detect(file: Path) -> bool:
    return file.suffix.casefold() == ".onnx"


def are_one_team(files: list[Path], spec: EnvSpec | None) -> bool:
    """Whether they lie together and bear the agents' names, or could while no env is known."""
    are_agents = spec is None or {file.stem for file in files} == set(spec.agent_names)
    return are_agents and all(map(detect, files)) and len({file.parent for file in files}) == 1


def load(file: Path, spec: EnvSpec, stated: LayoutFlags, device: str) -> Team:
    files = [file.parent / f"{name}{file.suffix}" for name in spec.agent_names]
    if file not in files:
        files = [file]
    elif missing := [other for other in files if not other.is_file()]:
        raise InputError(
            f"{missing[0]} is missing. If {file.name} plays every agent, give it another name."
        )
    nets = [OnnxNet(other) for other in files]

    def feeds(spec: EnvSpec) -> list[LayoutFlags]:
        return [feed for feed in INPUTS if agrees(feed, stated) and _takes(nets, feed, spec)]

    def mismatch(spec: EnvSpec) -> str | None:
        if len(nets) not in (1, spec.n_agents):
            return f"it has networks for {len(nets)} agents, not {spec.n_agents}"
        for agent in range(spec.n_agents):
            net, own = nets[agent % len(nets)], own_action_size(spec, agent)
            if not net.outputs_for(spec.action_space, own):
                kind = "dimensions" if spec.box else "actions"
                return f"none of its outputs ({net.output_list}) is for {own} {kind}"
        if not feeds(spec):
            return (
                f"its {nets[0].input_size} inputs are not an observation of {spec.obs_size}, with "
                "or without the last action and the id"
            )
        return None

    require_fit(file, spec, mismatch)
    for agent, net in enumerate(nets):
        sizes = [own_action_size(spec, each) for each in range(spec.n_agents)]
        net.choose_output(spec.action_space, sizes[agent] if nets[1:] else max(sizes))
    if len({net.gives_choices for net in nets}) > 1:
        raise InputError(f"Only some models in {file.parent} give scores. Export them alike.")
    output: Output = "actions" if spec.box else "choices"
    ways: list[tuple[LayoutFlags, str]] = [({}, "")]
    if not spec.box and not nets[0].gives_choices:
        ways = [(way, meaning) for way, meaning in WAYS_TO_ACT if agrees(way, stated)]
    elif stated.get("samples") or "output" in stated:
        ways = []
    if not ways:
        raise InputError(f"{file} cannot act as `layout` says. Drop q, logits or sample from it.")
    inputs = feeds(spec)
    if len(ways) > 1 or len(inputs) > 1:
        asked = inputs if len(inputs) > 1 else [LayoutFlags()]
        raise layout_question(
            file, [(stated | feed | way, meaning) for feed in asked for way, meaning in ways]
        )
    way, feed = ways[0][0], inputs[0]
    return ImportedTeam(
        nets,
        spec,
        InputLayout(last_action=feed["last_action"], agent_id=feed["agent_id"]),
        output=way.get("output", output),
        samples=way.get("samples", False),
    )


def _takes(nets: list[OnnxNet], feed: LayoutFlags, spec: EnvSpec) -> bool:
    size = InputLayout(last_action=feed["last_action"], agent_id=feed["agent_id"]).size(spec)
    is_bare = size == spec.obs_size
    return all(
        nets[agent % len(nets)].input_size in (size, own_obs_size(spec, agent) * is_bare)
        for agent in range(spec.n_agents)
    )
