"""Finds the checkpoint that a user means, among the folders that training left."""

import itertools
import os
import re
from pathlib import Path

from turncoat.util.errors import InputError
from turncoat.util.progress import tell

AGENT_FILE = "agent.th"
MIXER_FILE = "mixer.th"
OPTIMISER_FILE = "opt.th"
CRITIC_FILE = "critic.th"
ACTOR_OPTIMISER_FILE = "agent_opt.th"
ACTOR_FILE = re.compile(r"actor_agent(\d+)\.pt")
MAX_FOLDERS = 20_000
MAX_LISTED = 12

_FIRST_FILES = (AGENT_FILE, "actor_agent0.pt")
_COMPANIONS = (MIXER_FILE, OPTIMISER_FILE, CRITIC_FILE, ACTOR_OPTIMISER_FILE, "critic_opt.th")


def find_checkpoint(path: Path) -> Path:
    """The file itself, or the agents' file in a folder, a run or a tree that holds one run."""
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} is not a checkpoint file or folder. Check the path.")
        if path.name in _COMPANIONS:
            raise InputError(f"{path} does not hold the agents. Give the {AGENT_FILE} beside it.")
        return path
    files = _search(path)
    if not files:
        raise InputError(
            f"{path} holds no team.json, {' or '.join(_FIRST_FILES)}. Give the folder that "
            "training saved, or the checkpoint file itself."
        )
    latest = {run_folder(file): file for file in sorted(files, key=_step)}
    runs = sorted(latest)
    if len(runs) > 1:
        listed = "".join(f"\n  {latest[run].parent}" for run in runs[:MAX_LISTED])
        more = "\n  ..." if len(runs) > MAX_LISTED else ""
        raise InputError(f"{path} holds {len(runs)} runs. Give one of them:{listed}{more}")
    file = latest[runs[0]]
    if len(files) > 1:
        tell(f"Using step {_step(file)}, the highest of {len(files)} in {runs[0]}.")
    elif file.parent != path:
        tell(f"Using {file.parent}.")
    return file


def run_folder(file: Path) -> Path:
    """PyMARL saves into `<run>/<step>/`."""
    return file.parent.parent if _step(file) >= 0 else file.parent


def _step(file: Path) -> int:
    return int(file.parent.name) if file.parent.name.isdecimal() else -1


def _search(top: Path) -> list[Path]:
    found: list[Path] = []
    walk = os.walk(top, followlinks=True)
    for folder, below, names in itertools.islice(walk, MAX_FOLDERS):
        here = [Path(folder, name) for name in _FIRST_FILES if name in names]
        found += here
        below[:] = [] if here else [name for name in below if not name.startswith(".")]
    if next(walk, None):
        raise InputError(f"{top} holds over {MAX_FOLDERS:,} folders. Give the folder of one run.")
    return found
