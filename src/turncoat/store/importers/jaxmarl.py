"""JaxMARL's baselines: Flax parameters in a safetensors file, under keys joined by commas."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from turncoat.core.env import EnvSpec
from turncoat.nets.layered import Layer
from turncoat.store.importers.configs import read_config
from turncoat.store.importers.describe import (
    Actor,
    SavedTeam,
    UnknownVariantError,
    activation_named,
    layers_in,
    unstacked,
)
from turncoat.store.importers.layout_flags import LayoutFlags, layout_question
from turncoat.store.importers.run_envs import RunEnv, task_of
from turncoat.store.weights import Weights, read_weights
from turncoat.util.torch_files import as_state_dict

NAME = "JaxMARL"
PARAMETER = re.compile(r"(?:(?:agent|actor),)?(?:params,)?(\w+_\d+,.+|log_std)")
CELL = "ScannedRNN_0,GRUCell_0"
# JaxMARL's names for mpe2's arguments.
ARGUMENTS = {"num_agents": "N", "max_steps": "max_cycles", "local_ratio": "local_ratio"}
# The tasks that play as mpe2's do, step for step.
TASKS = (
    *("simple", "simple_spread", "simple_speaker_listener", "simple_reference"),
    *("simple_adversary", "simple_push", "simple_tag"),
)


class JaxmarlConfig(BaseModel):
    ALG_NAME: str = ""
    ENV_NAME: str = ""
    ENV_KWARGS: dict[str, Any] | None = None
    ACTIVATION: str | None = None


def detect(file: Path) -> bool:
    if file.suffix.casefold() == ".safetensors":
        with suppress(SafetensorError), safe_open(file, "pt") as content:
            return any(name.endswith(",kernel") for name in content.keys())  # noqa: SIM118
    return False


def run_env(file: Path) -> RunEnv | None:
    """Without a config, the baselines' folders and files are named after the environment."""
    config, place = _config(file), "/".join(file.resolve().parts[-2:])
    if not (task := re.search(rf"MPE_((?:{'|'.join(TASKS)})_v\d)", config.ENV_NAME or place)):
        other = re.search(r"(?i)\w*smax|overcooked|hanabi|MPE_[a-z_]+v\d", place)
        label = config.ENV_NAME or (other and other[0])
        return RunEnv.elsewhere(f"JaxMARL's {label}") if label else None
    given = dict(config.ENV_KWARGS or {})
    if given.get("num_landmarks", 3) == given.get("num_agents", 3):
        given.pop("num_landmarks", None)
    if given.get("action_type") == "Discrete":
        del given["action_type"]
    options = {ARGUMENTS[key]: given.pop(key) for key in ARGUMENTS if key in given}
    run = RunEnv.of_pettingzoo(task[1], options)
    return run._replace(changes=(*run.changes, *(f"{key}={given[key]}" for key in given)))


def read(file: Path, spec: EnvSpec, stated: LayoutFlags) -> SavedTeam:
    family, _, task = task_of(spec.name).partition(":")
    if family == "mpe2" and task not in TASKS:
        raise UnknownVariantError(file, NAME, f"its own {task}, which is not known to be mpe2's")
    saved = as_state_dict(read_weights(file), file)
    weights = {found[1]: saved[name] for name in saved if (found := PARAMETER.fullmatch(name))}
    others = [name for name in weights if not re.match(rf"Dense_\d+,|{CELL},", name)]
    if others or "Dense_0,kernel" not in weights:
        raise UnknownVariantError(file, NAME, layers_in(others or list(saved)))
    kernel, config = weights["Dense_0,kernel"], _config(file)
    parts = unstacked(weights, len(kernel)) if kernel.ndim == 3 else [weights]
    dense = sum(name.startswith("Dense_") and name.endswith(",kernel") for name in weights)
    is_recurrent = f"{CELL},in,kernel" in weights
    # IPPO keeps its critic in the same module, after the actor's three layers.
    value = weights.get(f"Dense_{dense - 1},kernel", kernel).shape[-1:]
    has_critic = dense == (5 if is_recurrent else 6) and value == (1,)
    algorithm = (config.ALG_NAME or file.stem).casefold()
    if is_recurrent:
        is_policy = has_critic or (dense == 3 and ("ppo" in algorithm or "output" in stated))
        is_known = is_policy or dense == 2
    else:
        is_policy = has_critic
        is_known = has_critic or re.search("vdn|iql|qmix", algorithm) or stated.get("output") == "q"
    if not is_known:
        raise UnknownVariantError(file, NAME, layers_in(list(weights)))
    activation = stated.get("activation", "relu")
    if is_policy and not is_recurrent:
        if not (named := stated.get("activation") or config.ACTIVATION):
            answers = [(stated | {"activation": name}, "") for name in ("tanh", "relu")]
            raise layout_question(file, answers, "\nThis is the run's ACTIVATION.")
        activation = activation_named(named, file, NAME)
    try:
        actors = [_actor(part, 3 if is_policy else dense, activation) for part in parts]
    except (KeyError, RuntimeError) as error:
        raise UnknownVariantError(file, NAME, layers_in(list(weights))) from error
    return SavedTeam(
        framework=NAME,
        actors={"": actors if kernel.ndim == 3 else actors[0]},
        output="logits" if is_policy else "q",
        samples=is_policy,
        agent_id=(True, False),
        masks_padding=not is_policy,
    )


def _actor(flax: Weights, dense: int, activation: str) -> Actor:
    """Flax's kernels are transposed, and its GRU has a matrix for each gate and two biases less."""
    weights: Weights = {}
    layers: list[Layer] = []
    for number in range(dense):
        name = f"Dense_{number}"
        weights |= {
            f"{name}.weight": flax[f"{name},kernel"].t(),
            f"{name}.bias": flax[f"{name},bias"],
        }
        layers += [Layer("linear", f"{name}.{{}}"), Layer(activation)]
    if (bias := flax.get(f"{CELL},hn,bias")) is not None:
        for side in "ih":
            kernels = [flax[f"{CELL},{side}{gate},kernel"].t() for gate in "rzn"]
            weights[f"{CELL}.weight_{side}h"] = torch.cat(kernels)
        weights[f"{CELL}.bias_ih"] = torch.cat([flax[f"{CELL},i{gate},bias"] for gate in "rzn"])
        weights[f"{CELL}.bias_hh"] = torch.cat([0 * bias, 0 * bias, bias])
        layers.insert(2, Layer("gru", f"{CELL}.{{}}"))
    elif any(name.startswith(CELL) for name in flax):
        raise KeyError(CELL)
    return Actor(layers[:-1], weights)


def _config(file: Path) -> JaxmarlConfig:
    """The seeds of one run, `<run>_vmap<i>`, share `<run>_config.yaml`."""
    config = file.with_name(re.sub(r"_vmap\d+$", "", file.stem) + "_config.yaml")
    return read_config(JaxmarlConfig, config) if config.is_file() else JaxmarlConfig()
