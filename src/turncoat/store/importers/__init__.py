"""Other people's checkpoints: PyMARL, EPyMARL and HARL."""

from pathlib import Path

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.store.importers.harl import import_harl
from turncoat.store.importers.layout_flags import LayoutFlags, parse_layout
from turncoat.store.importers.locate import ACTOR_FILE, find_checkpoint
from turncoat.store.importers.pymarl import import_pymarl
from turncoat.store.weights import Weights
from turncoat.util.errors import InputError
from turncoat.util.progress import tell
from turncoat.util.torch_files import read_state_dict

__all__ = ["env_of_run", "import_team", "read_state_dict"]


def env_of_run(path: Path) -> str | None:
    """The environment that a checkpoint's run names, if it is one of our simulators."""
    return None


def import_team(
    path: Path, spec: EnvSpec, layout: str | None, device: str, opponent: str | Path | None = None
) -> tuple[Team, Weights]:
    """The team in a file or folder, and `mixer.*` if a QMIX mixer that fits came with it."""
    stated = parse_layout(layout)
    if spec.family == "tag" and opponent is None:
        tell("Note: this is turncoat's own prey. For the one the team knows, add `opponent`.")
    try:
        return _import_file(find_checkpoint(Path(path)), spec, stated, device)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Check the path."
        ) from error


def _import_file(
    file: Path, spec: EnvSpec, stated: LayoutFlags, device: str
) -> tuple[Team, Weights]:
    weights = read_state_dict(file)
    if ACTOR_FILE.fullmatch(file.name) or any("act.action_out" in name for name in weights):
        return import_harl(file, weights, spec, stated, device), {}
    if "fc1.weight" in weights or "agents.0.fc1.weight" in weights:
        return import_pymarl(file, weights, spec, stated, device)
    raise InputError(
        f"{file} holds {', '.join(list(weights)[:3]) or 'no weights'}, which is not the agent of "
        "PyMARL, EPyMARL or HARL. Load it in your own module and pass that to "
        "turncoat.module_team."
    )
