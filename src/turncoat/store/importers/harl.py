"""HARL's `actor_agent<i>.pt` files, one per agent."""

import re
from pathlib import Path

import torch

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.harl import ACTIVATIONS, HarlNet
from turncoat.nets.harl_teams import HarlMpeTeam, HarlSmacTeam, SmacColumns
from turncoat.nets.team import NetworkTeam
from turncoat.store.importers.configs import harl_configs
from turncoat.store.importers.describe import UnknownVariantError
from turncoat.store.importers.layout_flags import LayoutFlags, agrees, layout_question
from turncoat.store.importers.run_envs import mention_differences, task_of
from turncoat.store.importers.shape_mismatch import count_mismatch, require_fit
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError, look_up
from turncoat.util.progress import tell
from turncoat.util.torch_files import UnknownFormatError, read_state_dict

ACTOR_FILE = re.compile(r"actor_agent\d+\.pt")
BELIEF_REMARK = (
    "\nThese are BATPAL's actors, and turncoat does not run its belief networks. A belief of zero "
    "is right for its baseline teams only. Load any other in your own module and pass that to "
    "turncoat.module_team."
)


def detect(file: Path) -> bool:
    return bool(ACTOR_FILE.fullmatch(file.name))


def load(file: Path, spec: EnvSpec, stated: LayoutFlags, device: str) -> tuple[Team, Weights]:
    if stated.get("output") == "q":
        raise InputError(f"{file} is a HARL actor, which gives logits: drop q from `layout`.")
    configs = harl_configs(file)
    recorded = stated.get("activation") or next((config.activation for config in configs), None)
    activation = (recorded or "relu").replace("_", "-").casefold()
    look_up("HARL activation", activation, ACTIVATIONS)
    files = actor_files(file)
    actors = [read_state_dict(other) for other in files]
    if all(_same(actor, actors[0]) for actor in actors):
        actors = actors[:1]
    nets = [_build(*pair, activation) for pair in zip(files, actors, strict=False)]
    if len({(net.input_size, net.head.out_features, net.memory_size) for net in nets}) > 1:
        raise InputError(f"The actors in {file.parent} differ in size. Are they from one run?")
    inputs, actions = nets[0].input_size, nets[0].head.out_features

    def mismatch(spec: EnvSpec) -> str | None:
        sizes = [layout.size(spec) for layout in _layouts(spec, stated).values()]
        reason = f"it takes {inputs} inputs, not {' or '.join(map(str, sizes))}"
        return count_mismatch(spec, actions, len(files)) or (None if inputs in sizes else reason)

    require_fit(file, spec, mismatch)
    layouts = _layouts(spec, stated)
    source = next(name for name, layout in layouts.items() if layout.size(spec) == inputs)
    is_batpal = source == "batpal"
    if not recorded or (is_batpal and "zero_belief" not in stated):
        raise _question(file, stated, asks_activation=not recorded, is_batpal=is_batpal)
    mention_differences(configs, spec)
    if task_of(spec.name) == "spread" and all(
        config.scenario in (None, "simple_spread_v2") for config in configs
    ):
        tell(
            "Note: HARL's simple_spread_v2 charges each agent for colliding with itself, so the "
            "returns that it logs are lower than these."
        )
    # HARL evaluates with the likeliest action, and BATPAL samples.
    samples = stated.get("samples", is_batpal)
    team = NetworkTeam(nets, spec, layouts[source], output="logits", samples=samples, device=device)
    columns = SmacColumns.of(spec)
    if columns and source == "harl":
        return HarlSmacTeam(team, columns), {}
    # MPE's agents of one role have the same actions.
    is_mpe = spec.family == "pettingzoo" and "mpe" in spec.name.partition("?")[0]
    return HarlMpeTeam(team) if is_mpe and len(set(spec.roles)) > 1 else team, {}


def _question(
    file: Path, stated: LayoutFlags, *, asks_activation: bool, is_batpal: bool
) -> InputError:
    """Neither the activation nor the use of a belief shows in the weights."""
    if is_batpal:
        stated = stated | {"zero_belief": True}
    answers = [(stated, "one of BATPAL's baseline teams")]
    if asks_activation:
        answers = [
            (stated | {"activation": name}, "HARL's default activation_func" * (name == "relu"))
            for name in ACTIVATIONS
        ]
    return layout_question(file, answers, BELIEF_REMARK if is_batpal else "")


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


def actor_files(file: Path) -> list[Path]:
    count = sum(map(detect, file.parent.iterdir()))
    files = [file.with_name(f"actor_agent{agent}.pt") for agent in range(count)]
    if missing := [other for other in files if not other.is_file()]:
        raise InputError(f"{missing[0]} is missing. HARL saves one file for every agent.")
    return files


def _same(first: Weights, second: Weights) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def _build(file: Path, weights: Weights, activation: str) -> HarlNet:
    if any("log_std" in name or "logstd" in name or name.startswith("pi.") for name in weights):
        raise UnknownVariantError(file, "HARL", "continuous actions")
    try:
        return HarlNet.from_weights(weights, activation)
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        raise UnknownFormatError(
            f"{file} is not one of HARL's MLP actors with a single discrete action"
        ) from error
