"""The settings that a training run recorded in `config.json`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from pydantic import AliasPath, BaseModel, Field, ValidationError

from turncoat.core.env import EnvSpec
from turncoat.store.importers.layout_flags import LayoutFlags
from turncoat.store.importers.locate import run_folder
from turncoat.util.errors import InputError, describe_invalid
from turncoat.util.files import read_bytes, require_version
from turncoat.util.progress import tell

CONFIG_FILE = "config.json"
LOG_HEAD_BYTES = 2**18  # the first save is logged right after the first episode
EXPORT_VERSION = 1
SMAC_FAMILIES = ("battle", "smac")


class RunConfig(BaseModel):
    """How a run scored its team, under the names that all three code bases use."""

    format_version: int = EXPORT_VERSION  # only in what `turncoat export` wrote
    map_name: Any = Field(None, validation_alias=AliasPath("env_args", "map_name"))
    time_limit: int | None = Field(None, validation_alias=AliasPath("env_args", "time_limit"))
    reward_scalarisation: str | None = None
    evaluation_epsilon: float | None = None

    def differences(self, spec: EnvSpec) -> Iterator[str]:
        """Why the run's own figures may differ from those on `spec`."""
        played = map_of(spec)
        if played and self.map_name and str(self.map_name).casefold() != played.casefold():
            yield f"played the map {self.map_name}, and this is {played}"
        if self.time_limit and self.time_limit < spec.max_steps:
            yield (
                f"cut episodes at {self.time_limit} steps, not {spec.max_steps}: for that, give "
                f"`env` the option time_limit={self.time_limit}"
            )
        if self.reward_scalarisation == "mean" and "reward=mean" not in spec.name.casefold():
            yield "took the mean of the agents' rewards, and this is their sum"
        if self.evaluation_epsilon:
            yield f"explored in its tests (ε = {self.evaluation_epsilon:g}), and this team does not"


Config = TypeVar("Config", bound=RunConfig)


class SacredConfig(RunConfig):
    """The part of PyMARL's and EPyMARL's settings that decides how the agents play."""

    seed: int | None = None
    obs_last_action: bool | None = None
    obs_agent_id: bool | None = None
    agent_output_type: Literal["q", "pi_logits"] | None = None
    action_selector: str | None = None
    test_greedy: bool = True
    learner: str | None = None

    def reading(self) -> LayoutFlags:
        outputs = {"q": "q", "pi_logits": "logits", None: None}
        samples = {
            "epsilon_greedy": False,
            "soft_policies": True,
            "multinomial": not self.test_greedy,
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


def map_of(spec: EnvSpec) -> str | None:
    """SMAC's name for the map, where the environment is one of SMAC's."""
    is_smac = spec.family in SMAC_FAMILIES
    return spec.name.partition(":")[2].partition("?")[0].strip() if is_smac else None


def sacred_configs(agent_file: Path) -> list[SacredConfig]:
    """The run's own config, or all that could be its own."""
    file = agent_file.resolve()
    run = run_folder(file)
    return _first_of(SacredConfig, file.parent, run) or _configs_tied_to(run)


def harl_configs(actor_file: Path) -> list[HarlConfig]:
    """HARL keeps `config.json` beside its `models` folder."""
    folder = actor_file.resolve().parent
    return _first_of(HarlConfig, folder, *[folder.parent] * (folder.name == "models"))


def common_reading(configs: Sequence[SacredConfig]) -> LayoutFlags:
    facts = [set(config.reading().items()) for config in configs]
    return cast(LayoutFlags, dict(set.intersection(*facts)) if facts else {})


def mention_differences(configs: Sequence[RunConfig], spec: EnvSpec) -> None:
    found = [set(config.differences(spec)) for config in configs]
    for difference in sorted(set.intersection(*found) if found else ()):
        tell(f"Note: by its {CONFIG_FILE}, the run {difference}.")


def _first_of(kind: type[Config], *folders: Path) -> list[Config]:
    files = [folder / CONFIG_FILE for folder in folders if (folder / CONFIG_FILE).is_file()]
    return [_read(kind, file) for file in files[:1]]


def _configs_tied_to(run: Path) -> list[SacredConfig]:
    """Sacred numbers its folders, so a run is tied to one by its name or by the log."""
    models = next((folder for folder in run.parents if folder.name == "models"), None)
    if models is None:
        return []
    sacred, token = models.parent / "sacred", run.relative_to(models).as_posix()
    # EPyMARL: models/<name>_seed<seed>_<map>_<time> and sacred/<name>/<map>/<number>.
    if named := re.fullmatch(r"(.+?)_seed(\d+)_(.+)_\d{4}-\d\d-\d\d.*", token):
        files = sorted((sacred / named[1] / named[3]).glob(f"*/{CONFIG_FILE}"))
        configs = []
        for file in files:
            with suppress(InputError):  # most are other runs', and a killed run leaves a stub
                configs.append(_read(SacredConfig, file))
        return [config for config in configs if config.seed == int(named[2])]
    # PyMARL: sacred/<number>/cout.txt says "Saving models to results/models/<run>/<step>".
    logs = [log for log in sorted(sacred.glob("*/cout.txt")) if _mentions(log, f"models/{token}/")]
    return [config for log in logs for config in _first_of(SacredConfig, log.parent)]


def _mentions(log: Path, text: str) -> bool:
    try:
        with log.open("rb") as file:
            return text.encode(errors="replace") in file.read(LOG_HEAD_BYTES).replace(b"\\", b"/")
    except OSError:
        return False


def _read(kind: type[Config], file: Path) -> Config:
    try:
        config = kind.model_validate_json(read_bytes(file).decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(
            f"Cannot read the run's settings in {file} ({describe_invalid(error)}). "
            "Repair the file or move it away."
        ) from error
    require_version(file, config.format_version, EXPORT_VERSION)
    return config
