"""The settings that a training run recorded beside its checkpoints."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import yaml
from pydantic import AliasPath, BaseModel, Field, ValidationError

from turncoat.store.importers.layout_flags import LayoutFlags
from turncoat.store.importers.locate import run_folder
from turncoat.util.errors import InputError, describe_invalid
from turncoat.util.files import read_bytes, require_version

CONFIG_FILE, LOG_FILE = "config.json", "cout.txt"
LOG_HEAD_BYTES = 2**18  # the first save is logged right after the first episode
EXPORT_VERSION = 1


def _env_arg(name: str) -> Any:
    return Field(None, validation_alias=AliasPath("env_args", name))


class RunConfig(BaseModel):
    """What a run played and how it scored its team, under the names that the code bases share."""

    format_version: int = EXPORT_VERSION  # only in what `turncoat export` wrote
    env: str | None = None
    env_args: dict[str, Any] = {}
    map_name: str | None = _env_arg("map_name")
    key: str | None = _env_arg("key")  # EPyMARL's Gymnasium id
    scenario: str | None = _env_arg("scenario")  # HARL's MPE task
    time_limit: int | None = _env_arg("time_limit")
    max_cycles: int | None = _env_arg("max_cycles")
    common_reward: bool = True
    reward_scalarisation: str | None = None
    evaluation_epsilon: float | None = None


Config = TypeVar("Config", bound=BaseModel)


class SacredConfig(RunConfig):
    """The part of PyMARL's, EPyMARL's and pymarl2's settings that decides how the agents play."""

    name: str | None = None
    seed: int | None = None
    obs_last_action: bool | None = None
    obs_agent_id: bool | None = None
    agent_output_type: Literal["q", "pi_logits"] | None = None
    action_selector: str | None = None
    test_greedy: bool = True
    learner: str | None = None
    qmix_pos_func: str = "abs"  # how pymarl2's mixer makes its weights positive

    def flags(self) -> LayoutFlags:
        outputs = {"q": "q", "pi_logits": "logits", None: None}
        samples = {
            "epsilon_greedy": False,
            "soft_policies": True,
            "multinomial": not self.test_greedy,
            "gumbel": not self.test_greedy,
        }
        facts = {
            "last_action": self.obs_last_action,
            "agent_id": self.obs_agent_id,
            "output": outputs[self.agent_output_type],
            # MADDPG has no selector, and takes a Gumbel sample in tests too.
            "samples": self.learner == "maddpg_learner" or samples.get(self.action_selector or ""),
        }
        return cast(LayoutFlags, {key: value for key, value in facts.items() if value is not None})


class HarlConfig(RunConfig):
    activation: str | None = Field(
        None, validation_alias=AliasPath("algo_args", "model", "activation_func")
    )


def sacred_configs(agent_file: Path) -> list[SacredConfig]:
    """The run's own config, or all that could be its own."""
    file = agent_file.resolve()
    run = run_folder(file)
    return _first_of(SacredConfig, file.parent, run) or _configs_tied_to(run)


def harl_configs(actor_file: Path) -> list[HarlConfig]:
    """HARL keeps `config.json` beside its `models` folder."""
    folder = actor_file.resolve().parent
    return _first_of(HarlConfig, folder, *[folder.parent] * (folder.name == "models"))


def common_flags(configs: Sequence[SacredConfig]) -> LayoutFlags:
    facts = [set(config.flags().items()) for config in configs]
    return cast(LayoutFlags, dict(set.intersection(*facts)) if facts else {})


def first_config(kind: type[Config], *folders: Path) -> Config | None:
    return next(iter(_first_of(kind, *folders)), None)


def _first_of(kind: type[Config], *folders: Path) -> list[Config]:
    files = [folder / CONFIG_FILE for folder in folders if (folder / CONFIG_FILE).is_file()]
    return [read_config(kind, file) for file in files[:1]]


def _configs_tied_to(run: Path) -> list[SacredConfig]:
    """Sacred numbers its folders, so a run is tied to one by its name or by the log."""
    models = next((folder for folder in run.parents if folder.name == "models"), None)
    if models is None:
        return []
    sacred, token = models.parent / "sacred", run.relative_to(models).as_posix()
    # EPyMARL: models/<name>_seed<seed>_<map>_<time> and sacred/<name>/<map>/<number>.
    if named := re.fullmatch(r"(.+?)_seed(\d+)_(.+)_\d{4}-\d\d-\d\d.*", token):
        configs = _readable(sorted((sacred / named[1] / named[3]).glob("*/")))
        if seeded := [config for config in configs if config.seed == int(named[2])]:
            return seeded
    # PyMARL has sacred/<number>, and pymarl2 sacred/<map>/<name>/<number>. Both have
    # models/<name>__<time>, and log "Saving models to results/models/<run>/<step>".
    files = sorted([*sacred.glob(f"*/{CONFIG_FILE}"), *sacred.glob(f"*/*/*/{CONFIG_FILE}")])
    logs = {file.parent: _log_head(file.parent) for file in files}
    if tied := [folder for folder, log in logs.items() if f"models/{token}/" in log]:
        return [read_config(SacredConfig, folder / CONFIG_FILE) for folder in tied]
    unlogged = _readable([folder for folder, log in logs.items() if not log.strip()])
    return [config for config in unlogged if config.name == run.name.rpartition("__")[0]]


def _readable(folders: Sequence[Path]) -> list[SacredConfig]:
    configs = []
    for folder in folders:
        with suppress(InputError):  # most are other runs', and a killed run leaves a stub
            configs += _first_of(SacredConfig, folder)
    return configs


def _log_head(folder: Path) -> str:
    """Empty where Sacred was told to capture nothing."""
    try:
        with (folder / LOG_FILE).open("rb") as file:
            return file.read(LOG_HEAD_BYTES).decode(errors="replace").replace("\\", "/")
    except OSError:
        return ""


def read_config(kind: type[Config], file: Path) -> Config:
    """From JSON, or from YAML that holds plain data."""
    text = read_bytes(file).decode("utf-8-sig", errors="replace")
    try:
        settings = yaml.safe_load(text) if file.suffix == ".yaml" else json.loads(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _unreadable(file, " ".join(str(error).split())) from error
    config = validated(kind, settings, file)
    if isinstance(config, RunConfig):
        require_version(file, config.format_version, EXPORT_VERSION)
    return config


def validated(kind: type[Config], settings: object, file: Path) -> Config:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise _unreadable(file, describe_invalid(error)) from error


def _unreadable(file: Path, cause: str) -> InputError:
    return InputError(
        f"Cannot read the run's settings in {file} ({cause}). Repair the file or move it away."
    )
