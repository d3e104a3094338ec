"""Other people's checkpoints. A new format is one module here, and one line of `FORMATS`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.envs.tag import has_own_prey
from turncoat.store.importers import harl, pymarl
from turncoat.store.importers.configs import RunConfig, harl_configs, sacred_configs
from turncoat.store.importers.layout_flags import LayoutFlags, OpenLayoutError, parse_layout
from turncoat.store.importers.locate import AGENT_FILE, find_checkpoint, weight_files
from turncoat.store.importers.run_envs import simulator_of
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError
from turncoat.util.progress import silently
from turncoat.util.torch_files import UnknownFormatError, read_state_dict, read_torch_file

__all__ = ["env_of_run", "import_team", "read_state_dict"]


class CheckpointFormat(NamedTuple):
    file_name: str  # what marks a folder as holding such a team
    detect: Callable[[Path], bool]
    load: Callable[[Path, EnvSpec, LayoutFlags, str], tuple[Team, Weights]]
    configs: Callable[[Path], Sequence[RunConfig]]  # the run's own, or all that could be


FORMATS = {
    "HARL": CheckpointFormat("actor_agent0.pt", harl.detect, harl.load, harl_configs),
    "PyMARL, EPyMARL": CheckpointFormat(AGENT_FILE, pymarl.detect, pymarl.load, sacred_configs),
}

PREY_QUESTION = (
    "A team's result on Tag depends on the prey that it trained with. Add one of:"
    "\n  `opponent=path/to/prey_params.pt`    EPyMARL's pretrained prey (PretrainedTag)"
    "\n  `opponent=own`    turncoat's own scripted prey"
)


def env_of_run(path: Path) -> str | None:
    """The simulator that a checkpoint's run names, if it names one. Another env is refused."""
    with _explaining_faults(), silently():
        file, found = _identify(path)
        return simulator_of(found.configs(file), path)


def import_team(
    path: Path, spec: EnvSpec, layout: str | None, device: str, opponent: str | Path | None = None
) -> tuple[Team, Weights]:
    """The team in a file or folder, and `mixer.*` if a QMIX mixer that fits came with it."""
    stated = parse_layout(layout)
    prey_is_open = opponent is None and has_own_prey(spec)
    with _explaining_faults():
        file, found = _identify(Path(path))
        try:
            loaded = found.load(file, spec, stated, device)
        except OpenLayoutError as error:
            raise InputError(f"{error}\n{PREY_QUESTION}") if prey_is_open else error from None
    if prey_is_open:
        raise InputError(PREY_QUESTION)
    return loaded


def _identify(path: Path) -> tuple[Path, CheckpointFormat]:
    names = [known.file_name for known in FORMATS.values()]
    file = find_checkpoint(path, names)
    if file is None:
        raise _no_team_in(path, f"{path} holds no team.json, {' or '.join(names)}.")
    if found := _format_of(file):
        return file, found
    content = read_torch_file(file)
    keys = list(content)[:3] if isinstance(content, dict) else [f"a {type(content).__name__}"]
    raise UnknownFormatError(f"{file} holds {', '.join(map(str, keys)) or 'no weights'}")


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
        read = " and ".join(f"{known.file_name} ({name})" for name, known in FORMATS.items())
        raise InputError(
            f"{error.finding}. That format is not read: turncoat reads the stock {read}. Load it "
            "in your own module and pass that to turncoat.module_team."
        ) from error
