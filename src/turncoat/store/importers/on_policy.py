"""marlbenchmark/on-policy: one shared `actor.pt`, or an `actor_agent<i>.pt` for each agent."""

import math
import re
from pathlib import Path
from typing import Any

import torch
from pydantic import RootModel

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.nets.harl_teams import HarlSmacTeam, SmacColumns
from turncoat.nets.imported_team import ImportedTeam
from turncoat.nets.layered import Layer
from turncoat.store.importers import harl
from turncoat.store.importers.configs import read_config
from turncoat.store.importers.describe import (
    Actor,
    SavedTeam,
    build,
    norm_if_saved,
    recurrent,
    sequential,
    starting_with,
    top_names,
)
from turncoat.store.importers.fitting import fitted_team
from turncoat.store.importers.layout_flags import LayoutFlags, layout_question
from turncoat.store.importers.run_envs import RunEnv, task_of
from turncoat.store.weights import Weights
from turncoat.util.progress import tell
from turncoat.util.torch_files import read_state_dict

NAME = "marlbenchmark/on-policy"
TEMPLATE = "base.mlp.fc_h."  # a layer that is only copied, and never trained
GAINS = {"relu": math.sqrt(2), "tanh": 5 / 3}


class WandbConfig(RootModel[dict[str, Any]]):
    def value(self, name: str) -> Any:
        entry = self.root.get(name)
        return entry.get("value") if isinstance(entry, dict) else entry


def detect(file: Path) -> bool:
    names = top_names(file)
    return "base.mlp.fc1.0.weight" in names and any(name.startswith("act.") for name in names)


def run_env(file: Path) -> RunEnv | None:
    """Runs go to results/<env>/<task>/<algorithm>/<experiment>."""
    found = re.search(r".*/results/(MPE|StarCraft2\w*)/(\w+)/", file.resolve().as_posix())
    if not found:
        return None
    if found[1] == "StarCraft2":
        return RunEnv.of_map(found[2])
    if found[2] != "simple_spread":
        return RunEnv.elsewhere(f"on-policy's own {found[2]}")
    config, names = _config(file), {"num_agents": "n_agents", "episode_length": "time_limit"}
    options = {ours: config.value(theirs) for theirs, ours in names.items() if config.value(theirs)}
    return RunEnv.with_arguments("on-policy's own simple_spread", "spread:original", options)


def load(file: Path, spec: EnvSpec, stated: LayoutFlags, device: str) -> Team:
    is_shared = not harl.detect(file)
    saved = [read_state_dict(each) for each in ([file] if is_shared else harl.actor_files(file))]
    activation = stated.get("activation") or _activation(file, saved[0])
    actors = [_actor(weights, activation or "relu") for weights in saved]
    nets = [build(actor, file, NAME) for actor in actors]
    # Its fork of SMAC, which HARL took over, builds another observation.
    columns = SmacColumns.of(spec) if not spec.box else None
    layout = columns and columns.harl_layout(spec)
    sizes = {(net.input_size, net.output_size) for net in nets}
    team: Team
    if (
        columns
        and layout
        and sizes == {(layout.size(spec), spec.n_actions)}
        and len(nets) in (1, spec.n_agents)
    ):
        acting = {"output": "logits", "samples": stated.get("samples", False), "device": device}
        team = HarlSmacTeam(ImportedTeam(nets, spec, layout, **acting), columns)
    else:
        described = SavedTeam(
            framework=NAME,
            actors={"": actors[0] if is_shared else actors},
            output="actions" if "act.action_out.fc_mean.weight" in saved[0] else "logits",
        )
        team = fitted_team(file, described, spec, stated, device)
    if not activation:
        raise layout_question(
            file,
            [
                (stated | {"activation": "relu"}, "the default"),
                (stated | {"activation": "tanh"}, "with --use_ReLU, which turns ReLU off"),
            ],
        )
    _mention_own_mpe(file, spec)
    return team


def _actor(saved: Weights, activation: str) -> Actor:
    unused = starting_with((TEMPLATE, "act.action_out.logstd"), saved)
    weights = {name: tensor for name, tensor in saved.items() if name not in unused}
    layers = [
        *norm_if_saved("base.feature_norm", weights),
        *sequential("base.mlp.fc1", weights, activation),
    ]
    for block in range(len(weights)):
        layers += sequential(f"base.mlp.fc2.{block}", weights, activation)
    layers += [*recurrent("rnn.rnn", weights), *norm_if_saved("rnn.norm", weights)]
    head = "act.action_out." + ("fc_mean" if "act.action_out.fc_mean.bias" in weights else "linear")
    return Actor([*layers, Layer("linear", f"{head}.{{}}")], weights)


def _activation(file: Path, weights: Weights) -> str | None:
    """The template is still orthogonal, scaled by the gain of the activation that follows it."""
    if isinstance(uses_relu := _config(file).value("use_ReLU"), bool):
        return "relu" if uses_relu else "tanh"
    if (template := weights.get(f"{TEMPLATE}0.weight")) is None or template.ndim != 2:
        return None
    scales = torch.linalg.svdvals(template.float())
    return next((name for name, gain in GAINS.items() if (scales - gain).abs().max() < 0.01), None)


def _mention_own_mpe(file: Path, spec: EnvSpec) -> None:
    task = task_of(spec.name)
    if task == "spread:original":
        tell(
            "Note: on-policy's own Spread keeps its landmarks nearer the centre and adds up "
            "rewards in another way, so the returns that it logs differ from these."
        )
    elif (task == "spread" or task.startswith("mpe2:")) and run_env(file) is None:
        tell(
            f"Note: on-policy's own MPE has the mirror image of the moves of {spec.name}. A team "
            "that trained there plays badly here: for Spread, use `env=spread:original`."
        )


def _config(file: Path) -> WandbConfig:
    """Under Weights & Biases, the models are saved beside its config.yaml."""
    config = file.with_name("config.yaml")
    return read_config(WandbConfig, config) if config.is_file() else WandbConfig({})
