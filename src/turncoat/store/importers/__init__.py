"""Other people's checkpoints. A new format is one module here, and one line of `FORMATS`."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.envs.tag import has_own_prey
from turncoat.store.importers import benchmarl, harl, jaxmarl, on_policy, onnx, pymarl, sb3, xuance
from turncoat.store.importers.configs import harl_configs, sacred_configs
from turncoat.store.importers.describe import SavedTeam
from turncoat.store.importers.fitting import fitted_team
from turncoat.store.importers.layout_flags import LayoutFlags, OpenLayoutError, parse_layout
from turncoat.store.importers.locate import (
    AGENT_FILE,
    MAX_LISTED,
    files_like,
    find_checkpoint,
    several,
    weight_files,
)
from turncoat.store.importers.run_envs import RunEnv, common_env, mention_other_env, name_to_open
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError
from turncoat.util.progress import silently, tell
from turncoat.util.torch_files import UnknownFormatError, read_state_dict, read_torch_file

__all__ = ["env_of_run", "import_team", "read_state_dict"]


Load = Callable[[Path, EnvSpec, LayoutFlags, str], tuple[Team, Weights]]


class CheckpointFormat(NamedTuple):
    file_name: str  # or a pattern: what marks a folder as holding such a team
    detect: Callable[[Path], bool]
    load: Load
    run_env: Callable[[Path], RunEnv | None]


def _format(
    file_name: str,
    detect: Callable[[Path], bool],
    load: Callable[[Path, EnvSpec, LayoutFlags, str], Team],
    run_env: Callable[[Path], RunEnv | None] = lambda _: None,
) -> CheckpointFormat:
    """One whose files hold nothing else that turncoat could train from."""

    def noted(file: Path, spec: EnvSpec, stated: LayoutFlags, device: str) -> tuple[Team, Weights]:
        team = load(file, spec, stated, device)
        mention_other_env(run_env(file), spec)
        return team, {}

    return CheckpointFormat(file_name, detect, noted, run_env)


def _described(
    read: Callable[[Path, EnvSpec, LayoutFlags], SavedTeam],
) -> Callable[[Path, EnvSpec, LayoutFlags, str], Team]:
    def load(file: Path, spec: EnvSpec, stated: LayoutFlags, device: str) -> Team:
        return fitted_team(file, read(file, spec, stated), spec, stated, device)

    return load


# The first that detects a file reads it. Those that go by its content come before those that go by
# its name, and PyTorch's files come last, since damage to one is reported at once.
FORMATS = {
    "ONNX": _format("*.onnx", onnx.detect, onnx.load),
    "JaxMARL": _format("*.safetensors", jaxmarl.detect, _described(jaxmarl.read), jaxmarl.run_env),
    "Stable-Baselines3": _format("*.zip", sb3.detect, _described(sb3.read)),
    "marlbenchmark/on-policy": _format(
        "actor.pt", on_policy.detect, on_policy.load, on_policy.run_env
    ),
    "HARL": CheckpointFormat(
        "actor_agent0.pt", harl.detect, harl.load, lambda file: common_env(harl_configs(file))
    ),
    "PyMARL, EPyMARL, pymarl2": CheckpointFormat(
        AGENT_FILE, pymarl.detect, pymarl.load, lambda file: common_env(sacred_configs(file))
    ),
    "XuanCe": _format("*.pth", xuance.detect, _described(xuance.read), xuance.run_env),
    "BenchMARL": _format(
        "checkpoint_*.pt", benchmarl.detect, _described(benchmarl.read), benchmarl.run_env
    ),
}

PREY_QUESTION = (
    "A team's result on Tag depends on the prey that it trained with. Add one of:"
    "\n  `opponent=path/to/prey_params.pt`    EPyMARL's pretrained prey (PretrainedTag)"
    "\n  `opponent=own`    turncoat's own scripted prey"
)


def env_of_run(path: Path) -> str | None:
    """The environment that a checkpoint's run names, if any. One that we lack is refused."""
    with _explaining_faults(), silently():
        file, found = _identify(path)
        run = found.run_env(file)
        return name_to_open(run, path) if run else None


def import_team(
    path: Path, spec: EnvSpec, layout: str | None, device: str, opponent: str | Path | None = None
) -> tuple[Team, Weights]:
    """The team in a file or folder, and `mixer.*` if a QMIX mixer that fits came with it."""
    stated = parse_layout(layout)
    prey_is_open = opponent is None and has_own_prey(spec)
    with _explaining_faults():
        file, found = _identify(Path(path), spec)
        try:
            loaded = found.load(file, spec, stated, device)
        except OpenLayoutError as error:
            raise InputError(f"{error}\n{PREY_QUESTION}") if prey_is_open else error from None
    if prey_is_open:
        raise InputError(PREY_QUESTION)
    return loaded


def _identify(path: Path, spec: EnvSpec | None = None) -> tuple[Path, CheckpointFormat]:
    names = [known.file_name for known in FORMATS.values()]
    file = find_checkpoint(path, [name for name in names if "*" not in name])
    file = file or _only_team_in(path, [name for name in names if "*" in name], spec)
    if file is None:
        raise _no_team_in(
            path, f"{path} holds no team.json, and no checkpoint that turncoat knows."
        )
    if found := _format_of(file):
        return file, found
    content = read_torch_file(file)
    keys = list(content)[:3] if isinstance(content, dict) else [f"a {type(content).__name__}"]
    raise UnknownFormatError(f"{file} holds {', '.join(map(str, keys)) or 'no weights'}")


def _only_team_in(folder: Path, patterns: list[str], spec: EnvSpec | None) -> Path | None:
    found = filter(_format_of, files_like(folder, patterns))
    files = [*itertools.islice(found, max(MAX_LISTED, spec.n_agents if spec else 0) + 1)]
    if len(files) > 1 and not onnx.are_one_team(files, spec):
        raise several(folder, "several checkpoints", files)
    if len(files) == 1:
        tell(f"Using {files[0]}.")
    return files[0] if files else None


def _format_of(file: Path) -> CheckpointFormat | None:
    return next((known for known in FORMATS.values() if known.detect(file)), None)


def _no_team_in(folder: Path, finding: str) -> InputError:
    """Points to a file only if that file would be read."""
    files = weight_files(folder)
    for file in files:
        with suppress(InputError):
            if _format_of(file):
                return InputError(f"{finding} Give the agents' file itself, such as {file}.")
    if files:
        return UnknownFormatError(f"{folder} holds {files[0].relative_to(folder)}")
    return InputError(
        f"{finding} Check the path. If the team is in another format, turncoat does not read it: "
        "load it in your own module and pass that to turncoat.module_team."
    )


@contextmanager
def _explaining_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path."
        ) from error
    except UnknownFormatError as error:
        raise InputError(
            f"{error.finding}. That format is not read: turncoat reads the stock checkpoints of "
            f"{', '.join(FORMATS)}. Load it in your own module and pass that to "
            "turncoat.module_team."
        ) from error
