"""A job's key: a hash of everything that decides its result."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import turncoat
from turncoat.store.weights import checksum

JobKind = Literal["train", "predictors", "monitor", "attack", "evaluate", "curves"]

KEY_LENGTH = 24
PACKAGE = Path(turncoat.__file__).parent
# Parts of the package that no job runs, and those that training does not.
NO_JOB_RUNS = ("cli/", "report/", "audits/")
NO_TRAINING_RUNS = ("attacks/", "monitor/")


def digest(*content: object) -> str:
    return checksum(json.dumps(content, sort_keys=True).encode())[:KEY_LENGTH]


def source_hashes(files: Iterable[Path], root: Path) -> dict[str, str]:
    """The same on any machine, whatever its line endings."""
    return {
        file.relative_to(root).as_posix(): checksum(file.read_bytes().replace(b"\r\n", b"\n"))
        for file in files
        if file.is_file()
    }


@functools.cache
def build_of(step: JobKind) -> str:
    """Changes with turncoat's code, since many commits share one version number."""
    unused = NO_JOB_RUNS + NO_TRAINING_RUNS * (step == "train")
    used = {name: code for name, code in _sources(PACKAGE).items() if not name.startswith(unused)}
    return digest(turncoat.__version__, used)


@functools.cache
def _sources(package: Path) -> dict[str, str]:
    """Read once, since a process keeps the code that it started with."""
    return source_hashes([*package.rglob("*.py"), *package.rglob("*.toml")], package)
