"""HARL's `actor_agent<i>.pt` files, one per agent."""

from pathlib import Path

import torch

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.harl import ACTIVATIONS, HarlNet
from turncoat.nets.harl_teams import HarlMpeTeam, HarlSmacTeam, SmacColumns
from turncoat.nets.team import NetworkTeam
from turncoat.store.importers.configs import CONFIG_FILE, harl_configs, mention_differences
from turncoat.store.importers.layout_flags import LayoutFlags, agrees
from turncoat.store.importers.locate import ACTOR_FILE
from turncoat.store.importers.shape_mismatch import count_objection, require_fit
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError, look_up
from turncoat.util.progress import tell
from turncoat.util.torch_files import read_state_dict


def import_harl(
    file: Path, weights: Weights, spec: EnvSpec, stated: LayoutFlags, device: str
) -> Team:
    if stated.get("output") == "q":
        raise InputError(f"{file} is a HARL actor, which gives logits: drop q from `layout`.")
    configs = harl_configs(file)
    recorded = stated.get("activation") or next((config.activation for config in configs), None)
    activation = (recorded or "relu").replace("_", "-").casefold()
    look_up("HARL activation", activation, ACTIVATIONS)
    files = _actor_files(file)
    actors = [weights if other == file else read_state_dict(other) for other in files]
    if all(_same(actor, weights) for actor in actors):
        actors = [weights]
    nets = [_build(*pair, activation) for pair in zip(files, actors, strict=False)]
    if len({(net.input_size, net.head.out_features, net.memory_size) for net in nets}) > 1:
        raise InputError(f"The actors in {file.parent} differ in size. Are they from one run?")
    inputs, actions = nets[0].input_size, nets[0].head.out_features

    def objection(spec: EnvSpec) -> str | None:
        sizes = [layout.size(spec) for layout in _layouts(spec, stated).values()]
        reason = f"it takes {inputs} inputs, not {' or '.join(map(str, sizes))}"
        return count_objection(spec, actions, len(files)) or (None if inputs in sizes else reason)

    require_fit(file, spec, objection)
    layouts = _layouts(spec, stated)
    source = next(name for name, layout in layouts.items() if layout.size(spec) == inputs)
    if not recorded:
        tell(f"No {CONFIG_FILE} names the activation: using HARL's default, `layout=relu`.")
    if source == "batpal":
        tell("BATPAL's belief input stays at zero, as it does for BATPAL's baseline teams.")
    mention_differences(configs, spec)
    # HARL evaluates with the likeliest action.
    samples = stated.get("samples", False)
    team = NetworkTeam(nets, spec, layouts[source], output="logits", samples=samples, device=device)
    columns = SmacColumns.of(spec)
    if columns and source == "harl":
        return HarlSmacTeam(team, columns)
    # MPE's agents of one role have the same actions.
    is_mpe = spec.family == "pettingzoo" and "mpe" in spec.name.partition("?")[0]
    return HarlMpeTeam(team) if is_mpe and len(set(spec.agent_names)) > 1 else team


def _layouts(spec: EnvSpec, stated: LayoutFlags) -> dict[str, InputLayout]:
    """HARL adds nothing to an observation, but its fork of SMAC builds a different one."""
    plain = InputLayout(
        last_action=stated.get("last_action", False), agent_id=stated.get("agent_id", False)
    )
    columns = SmacColumns.of(spec)
    forks: dict[str, InputLayout] = {}
    if columns:
        forks = {"harl": columns.harl_layout(spec), "batpal": columns.batpal_layout(spec)}
    return {
        name: layout
        for name, layout in (forks | {"plain": plain}).items()
        if agrees({"last_action": layout.last_action, "agent_id": layout.agent_id}, stated)
    }


def _actor_files(file: Path) -> list[Path]:
    if not ACTOR_FILE.fullmatch(file.name):
        raise InputError(
            f"{file} is one HARL actor. Give the folder that holds actor_agent0.pt and the rest."
        )
    matches = [ACTOR_FILE.fullmatch(other.name) for other in file.parent.iterdir()]
    files = [file.with_name(f"actor_agent{agent}.pt") for agent in range(sum(map(bool, matches)))]
    if missing := [other for other in files if not other.is_file()]:
        raise InputError(f"{missing[0]} is missing. HARL saves one file for every agent.")
    return files


def _same(first: Weights, second: Weights) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def _build(file: Path, weights: Weights, activation: str) -> HarlNet:
    if any("log_std" in name or "logstd" in name or name.startswith("pi.") for name in weights):
        raise InputError(f"{file} has continuous actions, and turncoat audits discrete ones only.")
    try:
        return HarlNet.from_weights(weights, activation)
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{file} is not one of HARL's MLP actors with a single discrete action. Load it in "
            "your own module and pass that to turncoat.module_team."
        ) from error
