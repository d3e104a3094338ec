"""BenchMARL's checkpoints, and the `hparams0.txt` of its CSV logger. `config.pkl` is not read."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from turncoat.core.env import EnvSpec
from turncoat.nets.layered import Layer
from turncoat.store.importers.configs import validated
from turncoat.store.importers.describe import (
    Actor,
    SavedTeam,
    UnknownVariantError,
    activation_named,
    sequential,
    top_names,
    unstacked,
)
from turncoat.store.importers.layout_flags import LayoutFlags
from turncoat.store.importers.run_envs import RunEnv
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError
from turncoat.util.files import read_bytes
from turncoat.util.torch_files import as_state_dict, read_torch_file

NAME = "BenchMARL"
# Where each algorithm's loss keeps the agents' network.
GAUSSIAN = dict.fromkeys(("mappo", "ippo", "masac", "isac"), "actor_network_params")
DETERMINISTIC = dict.fromkeys(("maddpg", "iddpg"), "actor_network_params")
Q_LEARNERS = dict.fromkeys(("qmix", "vdn"), "local_value_network_params") | {
    "iql": "value_network_params"
}
NETWORKS = GAUSSIAN | DETERMINISTIC | Q_LEARNERS


class Hparams(BaseModel):
    algorithm_name: str
    algorithm_config: dict[str, Any]
    network: str = Field(alias="model_name")
    network_config: dict[str, Any] = Field(alias="model_config")
    experiment_config: dict[str, Any] = {}
    continuous_actions: bool
    environment_name: str
    task_name: str
    task_config: dict[str, Any] | None = None


def detect(file: Path) -> bool:
    names = top_names(file)
    return "state" in names and any(name.startswith("loss_") for name in names)


def run_env(file: Path) -> RunEnv | None:
    run = _hparams(file)
    options = dict(run.task_config or {})
    if run.environment_name == "vmas":
        discrete = {} if run.continuous_actions else {"continuous_actions": False}
        return RunEnv.of_vmas(run.task_name, discrete | options)
    if run.environment_name == "pettingzoo":
        task = str(options.pop("task", run.task_name))
        if task.startswith("simple") and run.continuous_actions:
            options["continuous_actions"] = True
        return RunEnv.of_pettingzoo(task, options)
    return RunEnv.elsewhere(f"{run.environment_name} {run.task_name}")


def read(file: Path, spec: EnvSpec, stated: LayoutFlags) -> SavedTeam:
    run = _hparams(file)
    algorithm = run.algorithm_name
    if algorithm not in NETWORKS:
        raise UnknownVariantError(file, NAME, f"the algorithm {algorithm}")
    if run.network not in ("mlp", "gru", "lstm"):
        raise UnknownVariantError(file, NAME, f"the model {run.network}")
    if run.environment_name not in ("vmas", "pettingzoo") and spec.family in ("battle", "smac"):
        raise UnknownVariantError(file, NAME, f"a task of {run.environment_name}")
    activation = _activation(file, run, stated)
    content = read_torch_file(file)
    assert isinstance(content, dict)
    actors = {
        name.removeprefix("loss_"): _actors(_weights(loss, NETWORKS[algorithm], file), activation)
        for name, loss in content.items()
        if str(name).startswith("loss_")
    }
    is_greedy = run.experiment_config.get("evaluation_deterministic_actions", True)
    is_gaussian = run.continuous_actions and algorithm in GAUSSIAN
    squashes = run.algorithm_config.get("use_tanh_normal" if is_gaussian else "use_tanh_mapping", 1)
    is_policy = not run.continuous_actions and algorithm not in Q_LEARNERS
    return SavedTeam(
        framework=NAME,
        actors=actors,
        output="actions" if run.continuous_actions else "logits" if is_policy else "q",
        samples=is_policy and not is_greedy,
        outputs_per_dim=2 if is_gaussian else 1,
        squash=None if not squashes else "tanh" if is_gaussian else "centred-tanh",
    )


def _activation(file: Path, run: Hparams, stated: LayoutFlags) -> str:
    settings = {key.removeprefix("mlp_"): value for key, value in run.network_config.items()}
    for key in ("activation_kwargs", "norm_class"):
        if settings.get(key):
            raise UnknownVariantError(file, NAME, f"{key}={settings[key]}")
    if not str(layer := settings.get("layer_class")).endswith("linear.Linear'>"):
        raise UnknownVariantError(file, NAME, f"layer_class={layer}")
    return stated.get("activation") or activation_named(
        str(settings.get("activation_class")), file, NAME
    )


def _weights(loss: object, network: str, file: Path) -> Weights:
    """Under the model's own names, without those of the modules that wrap it."""
    wrappers = re.compile(rf"{network}\.(module\.\d+\.|module\.)*")
    own = {
        name[found.end() :]: value
        for name, value in (loss.items() if isinstance(loss, dict) else ())
        if (found := wrappers.match(str(name))) and not re.search(r"(^|\.)__\w+$", name)
    }
    return as_state_dict(own, file)


def _actors(weights: Weights, activation: str) -> Actor | list[Actor]:
    def actor(own: Weights) -> Actor:
        cells = [
            Layer(found[1], f"{found[0].removesuffix('weight_hh')}{{}}")
            for name in sorted(own)
            if (found := re.fullmatch(r"(gru|lstm)\.params\.\1s\.\d\.weight_hh", name))
        ]
        return Actor([*cells, *sequential("mlp.params", own, activation, ends_bare=True)], own)

    first = weights.get("mlp.params.0.weight")
    if first is None or first.ndim != 3:
        return actor(weights)
    return [actor(own) for own in unstacked(weights, len(first))]


def _hparams(file: Path) -> Hparams:
    folder = file.resolve().parent
    run = folder.parent if folder.name == "checkpoints" else folder
    places = [*sorted(run.glob("*/texts/hparams0.txt")), run / "hparams0.txt"]
    if not (found := [place for place in places if place.is_file()]):
        raise InputError(
            f"{file} is a checkpoint of BenchMARL, and its model and task are in the run's "
            f"texts/hparams0.txt, which is not in {run}. Copy it there. If the run had no CSV "
            "logger, load the team in your own module and pass that to turncoat.module_team."
        )
    lines = read_bytes(found[0]).decode("utf-8-sig", errors="replace").splitlines()
    pairs = (line.partition(":") for line in lines)
    settings = {key.strip(): _literal(value.strip()) for key, _, value in pairs}
    return validated(Hparams, settings, found[0])


def _literal(text: str) -> Any:
    """A value as Python prints it. What is no literal, such as a class, stays text."""
    quoted = re.sub(r"<[^<>]*>|\b\w+\([^()]*\)|-?\binf\b", lambda found: repr(found[0]), text)
    for attempt in (text, quoted):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(attempt)
    return text
