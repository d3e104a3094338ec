"""XuanCe's PyTorch checkpoints, and the `config.json` of its benchmarks."""

import re
from pathlib import Path

from pydantic import BaseModel

from turncoat.core.env import EnvSpec
from turncoat.nets.layered import Layer
from turncoat.store.importers.configs import first_config, read_config
from turncoat.store.importers.describe import (
    Actor,
    SavedTeam,
    UnknownVariantError,
    activation_named,
    layers_in,
    norm_if_saved,
    recurrent,
    sequential,
    starting_with,
    top_names,
)
from turncoat.store.importers.layout_flags import LayoutFlags, layout_question
from turncoat.store.importers.run_envs import RunEnv
from turncoat.store.weights import Weights
from turncoat.util.progress import tell
from turncoat.util.torch_files import as_state_dict, read_torch_file

NAME = "XuanCe"
HEAD = re.compile(r"(actor|eval_Qhead)\.([^.]+)\.(?:module\.)?(?:model|mu|output)\.0\.weight")
# Agents that talk, or act on their neighbours' actions, have parts beyond these.
KNOWN_PART = re.compile(
    r"(actor|(actor_)?representation|eval_Qhead|.*(target|critic|mixer|qtran|Qtot|centralized).*)",
    re.IGNORECASE,
)

ALGORITHMS = (
    *("IQL", "VDN", "QMIX", "CWQMIX", "OWQMIX", "QTRAN_base", "QTRAN_alt", "IAC", "VDAC", "COMA"),
    *("IPPO", "MAPPO", "IDDPG", "MADDPG", "ITD3", "MATD3", "ISAC", "MASAC"),
)
ACTIVATIONS = ("relu", "leaky-relu", "tanh", "sigmoid", "elu")
SQUASHES = ("sigmoid", "tanh", "softmax", "identity")
NEWEST_CHECKED = (1, 4, 4)


class XuanceConfig(BaseModel):
    agent: str | None = None
    env_name: str = ""
    env_id: str = ""
    continuous_action: bool | None = None
    use_parameter_sharing: bool | None = None
    activation: str | None = None
    activation_action: str | None = None
    normalize: str | None = None


class MetaData(BaseModel):
    xuance_version: str = ""


def detect(file: Path) -> bool:
    names = top_names(file)
    is_its_own = any(re.match(r"(actor_|target_)?representation\.", name) for name in names)
    return is_its_own or any(map(HEAD.fullmatch, names))


def run_env(file: Path) -> RunEnv | None:
    config = _config(file)
    if config.env_name.casefold() in ("starcraft2", "sc2"):
        return RunEnv.of_map(config.env_id)
    if config.env_name.casefold() == "mpe":
        options = {"continuous_actions": True} if config.continuous_action else {}
        return RunEnv.of_pettingzoo(config.env_id, options)
    return RunEnv.elsewhere(f"{config.env_name} {config.env_id}") if config.env_name else None


def read(file: Path, spec: EnvSpec, stated: LayoutFlags) -> SavedTeam:
    config, weights = _config(file), _weights(file)
    if config.agent not in (None, *ALGORITHMS):
        raise UnknownVariantError(file, NAME, f"the algorithm {config.agent}")
    if config.normalize not in (None, "LayerNorm"):
        raise UnknownVariantError(file, NAME, f"normalize={config.normalize}")
    heads = [match for name in weights if (match := HEAD.fullmatch(name))]
    others = [name for name in weights if not KNOWN_PART.fullmatch(name.partition(".")[0])]
    if others or not heads:
        raise UnknownVariantError(file, NAME, layers_in(others or list(weights)))
    head, agents = heads[0][1], [match[2] for match in heads]
    is_gaussian = not heads[0][0].endswith(".model.0.weight")
    if ".mu." in heads[0][0] and any(".rnn." in name for name in weights):
        # It learns from whole sequences, and then acts without ever advancing its memory.
        raise UnknownVariantError(file, NAME, "a recurrent Gaussian actor")
    is_continuous = config.continuous_action
    if is_continuous is None or is_gaussian or head != "actor":
        is_continuous = is_gaussian or (head == "actor" and bool(spec.box))
    activation = stated.get("activation") or config.activation
    squash = (stated.get("squash") or _squash(file, config)) if is_continuous else "identity"
    if not activation or not squash:
        raise _question(file, stated, activation, squash)
    activation = activation_named(activation, file, NAME)
    last = Layer(squash if squash == "softmax" else activation_named(squash, file, NAME))
    is_shared = len(agents) == 1 and config.use_parameter_sharing is not False
    actors = [_actor(weights, head, agent, activation, last, is_shared) for agent in agents]
    is_sac = any(name.startswith("critic_1") for name in weights)
    if is_sac and is_continuous:
        tell("Note: XuanCe's SAC agents sample in its tests, and here they take the mean action.")
    return SavedTeam(
        framework=NAME,
        actors=(
            dict(zip(agents, actors, strict=True)) if is_shared or actors[1:] else {"": actors}
        ),
        output="q" if head != "actor" else "actions" if is_continuous else "logits",
        samples=is_sac and not is_continuous,
        agent_id=(is_shared,),
    )


def _actor(
    weights: Weights, head: str, agent: str, activation: str, last: Layer, is_shared: bool
) -> Actor:
    has_own = f"actor_representation.{agent}." if head == "actor" else None
    is_apart = has_own and starting_with((has_own,), weights)
    body, head = f"{'actor_' * bool(is_apart)}representation.{agent}", f"{head}.{agent}"
    own = starting_with((f"{body}.", f"{head}."), weights)
    own = {name: tensor for name, tensor in own.items() if not re.search("log_?std", name)}
    before = [
        *sequential(f"{body}.model", own, activation),
        *norm_if_saved(f"{body}.input_norm", own),
        *sequential(f"{body}.mlp", own, activation),
        *recurrent(f"{body}.rnn", own),
        *norm_if_saved(f"{body}.norm_rnn", own),
    ]
    after = [
        *sequential(f"{head}.model", own, activation, ends_bare=True),
        *sequential(f"{head}.mu", own, activation, ends_bare=True),
        *sequential(f"{head}.output", own, activation),
        *[Layer("linear", f"{head}.out_mu.{{}}")] * (f"{head}.out_mu.weight" in own),
    ]
    if is_shared and before:  # the id joins after the representation
        ending = next(layer for layer in reversed(before) if layer.source)
        is_cell = ending.kind in ("gru", "lstm")
        made = own[ending.source.format("weight_hh" if is_cell else "weight")].shape
        taken = own[after[0].source.format("weight")].shape
        late = sum(taken[1:2]) - sum(made[1:2] if is_cell else made[:1])
        before.append(Layer("late-inputs", arguments=(late,)))
    return Actor([*before, *after, last], own)


def _weights(file: Path) -> Weights:
    """Later releases save the optimiser too. Distributed training wraps each part in a module."""
    content = read_torch_file(file)
    saved = as_state_dict(content.get("policy", content) if isinstance(content, dict) else {}, file)
    return {name.replace(".module.", "."): tensor for name, tensor in saved.items()}


def _squash(file: Path, config: XuanceConfig) -> str | None:
    """In every release that writes a config.json, MAPPO builds its actor without the setting."""
    if config.agent != "MAPPO":
        return config.activation_action
    notes = _run_folder(file) / "meta_data.json"
    version = read_config(MetaData, notes).xuance_version if notes.is_file() else ""
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
    return "identity" if numbers <= NEWEST_CHECKED else None


def _run_folder(file: Path) -> Path:
    folder = file.resolve().parent
    return folder.parent if folder.name == "best_model" else folder


def _config(file: Path) -> XuanceConfig:
    return first_config(XuanceConfig, file.resolve().parent, _run_folder(file)) or XuanceConfig()


def _question(
    file: Path, stated: LayoutFlags, activation: str | None, squash: str | None
) -> Exception:
    firsts: list[LayoutFlags] = [{}] if activation else [{"activation": a} for a in ACTIVATIONS]
    lasts: list[LayoutFlags] = [{}] if squash else [{"squash": name} for name in SQUASHES]
    return layout_question(
        file,
        [(stated | first | last, "") for first in firsts for last in lasts],
        "\nThese are the run's activation and activation_action. MAPPO ignores the second, at "
        "least from XuanCe 1.3.2 to 1.4.4: there it is no-squash.",
    )
