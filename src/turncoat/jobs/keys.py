"""A job, and its key: a hash of everything that decides its result."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from turncoat.jobs.stage import Stage
from turncoat.store.weights import checksum

KEY_LENGTH = 24
PACKAGE = Path(__file__).parents[1]
# Parts of the package that no job runs, and those that training does not.
NO_JOB_RUNS = ("api/", "cli/", "report/")
NO_TRAINING_RUNS = ("attacks/", "audits/", "monitor/")


@dataclass(frozen=True, eq=False)
class Job:
    """`task(context, **arguments)` does the work. Its name is the job's kind."""

    key: str
    task: Callable[..., Any]
    label: str
    build: str
    stage: Stage
    seed: int
    arguments: Mapping[str, Any]
    needs: Mapping[str, "Job"] = field(repr=False)  # the job that makes each of its inputs


def make_job(
    task: Callable[..., Any],
    label: str,
    stage: Stage,
    seed: int,
    identity: object,
    needs: Mapping[str, Job | None],
    **arguments: Any,
) -> Job:
    """`identity` is what the arguments come to, as JSON data, with every default filled in."""
    kind, inputs = task.__name__, {role: job for role, job in needs.items() if job}
    build, input_keys = build_of(kind), {role: job.key for role, job in inputs.items()}
    subject = {name: part for name, part in stage.identity.items() if name != "turncoat"}
    key = digest(kind, build, subject, stage.device, seed, identity, input_keys)
    return Job(key, task, f"{kind}: {label}", build, stage, seed, arguments, inputs)


def digest(*content: object) -> str:
    return checksum(json.dumps(content, sort_keys=True).encode())[:KEY_LENGTH]


@functools.cache
def build_of(kind: str) -> str:
    """Changes with turncoat's code, since many commits share one version number."""
    unused = NO_JOB_RUNS + NO_TRAINING_RUNS * (kind == "train")
    used = {name: code for name, code in _sources(PACKAGE).items() if not name.startswith(unused)}
    return digest(used, version("numpy"), version("torch"))


@functools.cache
def _sources(package: Path) -> dict[str, str]:
    """Read once, since a process keeps the code that it started with. Line endings don't count."""
    return {
        file.relative_to(package).as_posix(): checksum(file.read_bytes().replace(b"\r\n", b"\n"))
        for file in (*package.rglob("*.py"), *package.rglob("*.toml"))
        if file.is_file()
    }
