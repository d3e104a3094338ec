"""Finds the checkpoint that a user means, among the folders that training left."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from turncoat.util.errors import InputError
from turncoat.util.progress import tell

AGENT_FILE = "agent.th"
MIXER_FILE = "mixer.th"
OPTIMISER_FILE = "opt.th"
CRITIC_FILE = "critic.th"
SIDECAR_FILES = (MIXER_FILE, OPTIMISER_FILE, CRITIC_FILE, "agent_opt.th", "critic_opt.th")
WEIGHT_SUFFIXES = (
    *(".th", ".pt", ".pth", ".pt2", ".ckpt", ".bin", ".pkl", ".pickle", ".zip", ".npz"),
    *(".safetensors", ".msgpack", ".flax", ".onnx", ".h5", ".keras"),
)
NUMBERED = re.compile(r"(?<=^checkpoint_)\d+|\d+(?=_steps\.zip$)")  # by BenchMARL and SB3
MAX_FOLDERS = 20_000
MAX_LISTED = 12


def find_checkpoint(path: Path, names: Sequence[str]) -> Path | None:
    """The file itself, or one of these names in a folder, a run or a tree that holds one run."""
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} is not a checkpoint file or folder. Check the path.")
        if path.name in SIDECAR_FILES and path.with_name(AGENT_FILE).is_file():
            raise InputError(f"{path} does not hold the agents. Give the {AGENT_FILE} beside it.")
        return path
    files: list[Path] = []
    for folder, below, inside in _walk(path):
        if here := [Path(folder, name) for name in names if name in inside]:
            files += here
            below.clear()
    if not files:
        return None
    latest = {run_folder(file): file for file in sorted(files, key=_step)}
    runs = sorted(latest)
    if len(runs) > 1:
        raise several(path, f"{len(runs)} runs", [latest[run].parent for run in runs])
    file = latest[runs[0]]
    if len(files) > 1:
        tell(f"Using step {_step(file)}, the highest of {len(files)} in {runs[0]}.")
    elif file.parent != path:
        tell(f"Using {file.parent}.")
    return file


def files_like(top: Path, patterns: Sequence[str]) -> list[Path]:
    """In each folder, only the last of the files whose names differ in a step's number alone."""
    latest: dict[str, Path] = {}
    for folder, _, inside in _walk(top):
        named = [name for name in inside if any(fnmatch(name.lower(), p) for p in patterns)]
        for name in sorted(named, key=lambda name: (len(name), name)):
            latest[str(Path(folder, NUMBERED.sub("", name)))] = Path(folder, name)
    return sorted(latest.values())


def several(path: Path, what: str, choices: Sequence[Path]) -> InputError:
    listed = "".join(f"\n  {choice}" for choice in choices[:MAX_LISTED])
    more = "\n  ..." if len(choices) > MAX_LISTED else ""
    return InputError(f"{path} holds {what}. Give one of them:{listed}{more}")


def weight_files(top: Path) -> list[Path]:
    """The first few files in a tree whose names suggest weights of any format."""
    files = (Path(folder, name) for folder, _, inside in _walk(top) for name in sorted(inside))
    found = (file for file in files if file.suffix.casefold() in WEIGHT_SUFFIXES)
    return [*itertools.islice((f for f in found if f.name not in SIDECAR_FILES), MAX_LISTED)]


def run_folder(file: Path) -> Path:
    """PyMARL saves into `<run>/<step>/`."""
    return file.parent.parent if _step(file) >= 0 else file.parent


def _step(file: Path) -> int:
    return int(file.parent.name) if file.parent.name.isdecimal() else -1


def _walk(top: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    for count, (folder, below, inside) in enumerate(os.walk(top, followlinks=True)):
        if count == MAX_FOLDERS:
            raise InputError(f"{top} holds over {count:,} folders. Give the folder of one run.")
        below[:] = sorted(name for name in below if not name.startswith("."))
        yield folder, below, inside
