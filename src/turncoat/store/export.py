"""Writes one of our teams as a checkpoint that PyMARL and EPyMARL can evaluate."""

import io
import json
import shlex
import shutil
import uuid
from collections import OrderedDict
from pathlib import Path
from typing import Any, Literal

import torch

from turncoat.core.env import EnvSpec
from turncoat.envs.foraging.env import make_foraging
from turncoat.envs.tag import has_own_prey
from turncoat.nets.team import NetworkTeam
from turncoat.store.importers.configs import CONFIG_FILE, EXPORT_VERSION
from turncoat.store.importers.locate import AGENT_FILE, MIXER_FILE, OPTIMISER_FILE
from turncoat.store.importers.run_envs import map_of
from turncoat.store.output import JOB_FILE, LOCK_FILE
from turncoat.store.teams import TEAM_FILE, TeamCard, read_card, read_team
from turncoat.store.weights import Weights, prefixed, under
from turncoat.util.errors import InputError
from turncoat.util.files import PARTIAL_SUFFIX, write_atomically
from turncoat.util.records import Record

# Loading replaces the optimiser's settings: these suit PyMARL's RMSprop and EPyMARL's Adam.
OPTIMISER_SETTINGS = {
    "lr": 0.0005,
    "eps": 0.00001,
    "weight_decay": 0,
    "alpha": 0.99,
    "momentum": 0,
    "centered": False,
    "betas": (0.9, 0.999),
    "amsgrad": False,
}

PymarlConfig = Literal["qmix", "vdn", "iql"]


class Export(Record):
    """Where the checkpoint is, and the commands that evaluate it from each code base's root."""

    folder: str
    config: str
    pymarl_command: str | None  # None where only EPyMARL has such agents or such an environment
    epymarl_command: str
    epymarl_setup: str | None  # what to install or register before that command can run


def export_pymarl(team_folder: Path, spec: EnvSpec, out_folder: Path) -> Export:
    """Write `<out_folder>/<step>/`. Teams with no QMIX or VDN mixer go out as IQL's agents."""
    team_folder, out_folder = Path(team_folder), Path(out_folder)
    if not (team_folder / TEAM_FILE).is_file():
        raise InputError(f"{team_folder} holds no {TEAM_FILE}. Give a team that turncoat trained.")
    card = read_card(team_folder)
    team, weights = read_team(team_folder, spec)
    if card.layout.obs_order is not None or card.layout.trailing_zeros or card.harl_activation:
        raise InputError(f"{team_folder} is a team of HARL's, which PyMARL cannot run.")
    if spec.box:
        raise InputError(f"{team_folder} has continuous actions, which PyMARL cannot play.")
    algorithm = _algorithm(card, weights, spec)
    agent = _agent_weights(team)
    mixer = under("mixer", weights) if algorithm == "qmix" else {}
    settings = _settings(team, mixer)
    # The Q-learner loads an optimiser even to evaluate, and checks only its parameter count.
    group = OPTIMISER_SETTINGS | {"params": list(range(len(agent) + len(mixer)))}
    files = {
        AGENT_FILE: _saved(OrderedDict(agent)),
        OPTIMISER_FILE: _saved({"state": {}, "param_groups": [group]}),
        CONFIG_FILE: json.dumps({"format_version": EXPORT_VERSION} | settings, indent=2).encode(),
    }
    if algorithm != "iql":
        files[MIXER_FILE] = _saved(OrderedDict(mixer))
    folder = out_folder / str(card.steps)
    _write_folder(folder, files)
    return _describe(folder, algorithm, settings, team)


def _algorithm(card: TeamCard, weights: Weights, spec: EnvSpec) -> PymarlConfig:
    # Outside SMAC, EPyMARL's state is the joined observations, which our mixer may not take.
    state_size = spec.state_size if map_of(spec) else spec.n_agents * spec.obs_size
    mixer_input = weights.get("mixer.hyper_b_1.weight")
    if mixer_input is not None and mixer_input.shape[-1] == state_size:
        return "qmix"
    return "vdn" if card.algo == "vdn" else "iql"


def _agent_weights(team: NetworkTeam) -> Weights:
    nets = team.nets
    return nets[0].state_dict() if len(nets) == 1 else prefixed("agents", nets.state_dict())


def _settings(team: NetworkTeam, mixer: Weights) -> dict[str, Any]:
    """Under EPyMARL's names. They also let our importer read the team back."""
    first = team.nets[0].state_dict()
    settings = {
        "hidden_dim": len(first["fc1.weight"]),
        "use_rnn": "rnn.weight_hh" in first,
        "obs_last_action": team.layout.last_action,
        "obs_agent_id": team.layout.agent_id,
        "agent_output_type": "q",
        "action_selector": "epsilon_greedy",
    }
    if team.output == "logits" or team.samples:
        settings |= {
            "agent_output_type": "pi_logits",
            "action_selector": "multinomial",
            "test_greedy": not team.samples,
        }
    if mixer:
        settings["mixing_embed_dim"] = len(mixer["hyper_b_1.weight"])
        settings["hypernet_embed"] = len(mixer["hyper_w_1.0.weight"])
    return settings


def _describe(
    folder: Path, algorithm: PymarlConfig, settings: dict[str, Any], team: NetworkTeam
) -> Export:
    shared, smac_map = len(team.nets) == 1, map_of(team.spec)
    config = algorithm if shared else f"{algorithm}_ns"
    env, setup = ({"map_name": smac_map}, None) if smac_map else _gymma_env(team.spec)

    def command(options: dict[str, Any]) -> str:
        env_args = {f"env_args.{key}": value for key, value in env.items()}
        loading = {"checkpoint_path": folder.parent.resolve()}
        words = [f"{key}={value}" for key, value in (env_args | options | loading).items()]
        configs = f"--config={config}", f"--env-config={'sc2' if smac_map else 'gymma'}"
        return shlex.join(["python", "src/main.py", *configs, "with", *words])

    original = {"rnn_hidden_dim": settings["hidden_dim"]} | {
        key: value for key, value in settings.items() if key not in ("hidden_dim", "use_rnn")
    }
    # PyMARL's `evaluate` prints nothing. A run that starts at its last step tests once, and logs.
    original |= {"t_max": folder.name, "log_interval": 1}
    # Some of EPyMARL's configs keep exploring in tests, and its state has no last actions.
    extended = settings | {"evaluation_epsilon": 0.0, "evaluate": True}
    if smac_map and algorithm == "qmix":
        extended["env_args.state_last_action"] = True
    return Export(
        folder=str(folder),
        config=config,
        pymarl_command=command(original) if shared and smac_map and settings["use_rnn"] else None,
        epymarl_command=command(extended),
        epymarl_setup=setup,
    )


def _gymma_env(spec: EnvSpec) -> tuple[dict[str, Any], str | None]:
    """EPyMARL's `env_args` for an environment outside SMAC, and what they need first."""
    target, _, options = spec.name.partition(":")[2].partition("?")
    args: dict[str, Any] = {"key": "ENV_KEY", "time_limit": spec.max_steps}
    if spec.family == "foraging":
        task, task_id = make_foraging(target).task, f"Foraging-{target}-v3"
        arguments = {
            "players": task.n_players,
            "field_size": (task.height, task.width),
            "max_num_food": task.n_foods,
            "sight": task.sight,
            "force_coop": task.cooperative,
            "max_episode_steps": spec.max_steps,
            "min_player_level": 1,
            "max_player_level": 2,
            "min_food_level": 1,
            "max_food_level": None,
        }
        return args | {"key": f"foraging_task:{task_id}"}, (
            "Install lbforaging 2, and register the task by saving this as src/foraging_task.py:\n"
            "import gymnasium, lbforaging\n"
            f"gymnasium.register({task_id!r}, 'lbforaging.foraging:ForagingEnv', "
            f"kwargs={arguments})"
        )
    if has_own_prey(spec):
        key = f"turncoat.envs.gymma:turncoat-{spec.name.replace(':', '-')}-v0"
        return args | {"key": key}, (
            "Install turncoat[envs] beside EPyMARL. Only it has this team's prey, and the key "
            "makes it register its Tag with Gymnasium."
        )
    if spec.family == "tag":
        args["pretrained_wrapper"] = "PretrainedTag"
        if target:
            return args | {"key": "pz-mpe-simple-tag-v3"}, None
        return args | {"key": "mpe:SimpleTag-v0"}, (
            "Use an EPyMARL from before Gymnasium, with semitable/multiagent-particle-envs, "
            "which registers this key. PettingZoo's Tag has mirrored moves."
        )
    if spec.family == "gym" and not options:
        return args | {"key": target}, None
    return args, (
        f"Register {spec.name} with Gymnasium, with n_agents, tuple spaces and a list of "
        "rewards, and put its id in place of ENV_KEY."
    )


def _saved(content: object) -> bytes:
    """In the format from before PyTorch 1.6, which PyMARL's own install needs."""
    buffer = io.BytesIO()
    torch.save(content, buffer, _use_new_zipfile_serialization=False)
    return buffer.getvalue()


def _write_folder(folder: Path, files: dict[str, bytes]) -> None:
    """All of the files appear at once, or none does."""
    out = folder.parent
    partial = out / f".{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}"
    try:
        out.mkdir(parents=True, exist_ok=True)
        # PyMARL loads the highest step, so another run's steps would hide this one.
        names = {path.name for path in out.iterdir()} - {JOB_FILE, LOCK_FILE}
        if any(not name.endswith(PARTIAL_SUFFIX) for name in names):
            raise InputError(f"{out} already holds files. Choose another `out`, or remove it.")
        partial.mkdir()
        for name, content in files.items():
            write_atomically(partial / name, content)
        partial.rename(folder)
    except OSError as error:
        raise InputError(
            f"Cannot write {folder}: {error.strerror}. Choose another `out`."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
