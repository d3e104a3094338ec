"""Stable-Baselines3's zip of `policy.pth` and `data`. The pickles within `data` are left alone."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from turncoat.core.env import EnvSpec
from turncoat.nets.layered import Layer
from turncoat.store.importers.describe import (
    Actor,
    SavedTeam,
    UnknownVariantError,
    activation_named,
    recurrent,
    sequential,
)
from turncoat.store.importers.layout_flags import LayoutFlags
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError
from turncoat.util.files import damaged
from turncoat.util.torch_files import as_state_dict, read_from_zip, torch_content

NAME = "Stable-Baselines3"
# Each policy's module, and the activation that it has unless `policy_kwargs` names another.
POLICIES = {
    "stable_baselines3.common.policies": "tanh",
    "sb3_contrib.common.maskable.policies": "tanh",
    "sb3_contrib.common.recurrent.policies": "tanh",
    "stable_baselines3.dqn.policies": "relu",
    "stable_baselines3.td3.policies": "relu",
    "stable_baselines3.sac.policies": "relu",
    "sb3_contrib.tqc.policies": "relu",
}
IDLE = re.compile(r"critic|value_net|_target\.|log_std|^vf_features_extractor")
SAC_CLIP_MEAN = 2.0


def detect(file: Path) -> bool:
    with (
        suppress(zipfile.BadZipFile, ValueError, NotImplementedError),
        zipfile.ZipFile(file) as zipped,
    ):
        return {"data", "policy.pth"} <= set(zipped.namelist())
    return False


def read(file: Path, spec: EnvSpec, stated: LayoutFlags) -> SavedTeam:
    data = _data(file)
    options, observed, acted = (
        _part(data, name) for name in ("policy_kwargs", "observation_space", "action_space")
    )
    module = str(_part(data, "policy_class").get("__module__"))
    if module not in POLICIES:
        raise UnknownVariantError(file, NAME, f"a policy from {module[:80]}")
    if "Flatten" not in str(options.get("features_extractor_class", "Flatten")):
        raise UnknownVariantError(file, NAME, "its own features extractor")
    is_image = observed.get("dtype") == "uint8" and np.size(observed.get("_shape", ())) == 3
    if is_image or _kind(observed) == "Dict":
        raise UnknownVariantError(file, NAME, "an image or a Dict as its observation")
    if _kind(acted) not in ("Box", "Discrete", "MultiDiscrete"):
        raise UnknownVariantError(file, NAME, f"{_kind(acted)} actions")
    saved = as_state_dict(torch_content(read_from_zip(file, "policy.pth"), file), file)
    weights = {name: tensor for name, tensor in saved.items() if not IDLE.search(name)}
    is_on_policy = "action_net.weight" in weights
    _require_raw_observations(file, is_on_policy and data.get("_last_original_obs"), stated)
    _require_same_box(file, acted, spec)
    named = stated.get("activation") or str(options.get("activation_fn", POLICIES[module]))
    layers = _layers(weights, activation_named(named, file, NAME))
    if "actor.mu.0.weight" in weights and not module.endswith("td3.policies"):  # SAC with gSDE
        limit = options.get("clip_mean", SAC_CLIP_MEAN)
        if type(limit) not in (int, float) or not limit > 0:
            raise UnknownVariantError(file, NAME, f"clip_mean={limit}")
        layers.append(Layer("clamp", arguments=(-limit, limit)))
    is_box = _kind(acted) == "Box"
    return SavedTeam(
        framework=NAME,
        actors={"": Actor(layers, weights)},
        output="actions" if is_box else "logits" if is_on_policy else "q",
        agent_id=(False, True),  # SuperSuit's agent_indicator_v0 appends it
        may_stack_frames=True,
        squash="tanh" if options.get("squash_output") or not is_on_policy else None,
    )


def _layers(weights: Weights, activation: str) -> list[Layer]:
    """Each algorithm has a few of these parts."""
    heads = [name for name in ("action_net", "actor.mu") if f"{name}.weight" in weights]
    return [
        *recurrent("lstm_actor", weights),
        *sequential("mlp_extractor.shared_net", weights, activation),
        *sequential("mlp_extractor.policy_net", weights, activation),
        *sequential("actor.latent_pi", weights, activation),
        *sequential("actor.mu", weights, activation, ends_bare=True),
        *sequential("q_net.q_net", weights, activation, ends_bare=True),
        *(Layer("linear", f"{name}.{{}}") for name in heads),
    ]


def _require_raw_observations(file: Path, was_wrapped: object, stated: LayoutFlags) -> None:
    """VecNormalize keeps its statistics in a pickle of their own."""
    nearby = [*file.parent.glob("*.pkl"), *file.with_suffix("").glob("*.pkl")]
    beside = [other for other in nearby if "norm" in other.name.casefold()]
    if (was_wrapped or beside) and "as_observed" not in stated:
        sign = (
            "was trained" if was_wrapped else f"lies beside {beside[0].name}, so may have trained"
        )
        raise InputError(
            f"{file} {sign} under VecNormalize, whose statistics are in a pickle that is not read. "
            "If it left the observations alone, or your `env` normalises them, use "
            "`layout=as-observed`. Otherwise load it in your own module and pass that to "
            "turncoat.module_team."
        )


def _require_same_box(file: Path, acted: dict[str, Any], spec: EnvSpec) -> None:
    """The bounds are there as NumPy prints them."""
    if _kind(acted) == "Box" and spec.box:
        for name, ours in (("low", spec.box.low), ("high", spec.box.high)):
            theirs = np.array(re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", str(acted.get(name))), float)
            if len(theirs) == spec.box.dims and not np.allclose(theirs, ours, rtol=1e-3):
                raise InputError(
                    f"{file} does not fit {spec.name}: its actions have {name}={theirs.tolist()}. "
                    "Name the environment that it was trained on, with its wrappers, in `env`."
                )


def _data(file: Path) -> dict[str, Any]:
    with suppress(UnicodeDecodeError, json.JSONDecodeError, RecursionError):
        if isinstance(data := json.loads(read_from_zip(file, "data")), dict):
            return data
    raise damaged(file, "its `data` is not JSON")


def _part(data: dict[str, Any], name: str) -> dict[str, Any]:
    return data[name] if isinstance(data.get(name), dict) else {}


def _kind(space: dict[str, Any]) -> str:
    """From such as <class 'gymnasium.spaces.box.Box'>."""
    return str(space.get(":type:", "unknown")).rpartition(".")[2].strip("'>")[:40]
