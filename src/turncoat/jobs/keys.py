"""A job, and its key: a hash of everything that decides its result."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from turncoat.jobs.stage import Stage
from turncoat.store.sources import own_build
from turncoat.store.weights import checksum

KEY_LENGTH = 24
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


def build_of(kind: str) -> str:
    """Changes with the part of turncoat that this kind of job runs."""
    return own_build(NO_JOB_RUNS + NO_TRAINING_RUNS * (kind == "train"))
