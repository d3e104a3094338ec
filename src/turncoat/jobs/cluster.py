"""Workers on a Ray cluster that is already running."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from urllib.parse import urlsplit

from turncoat.jobs.executors import Executor, call_quietly
from turncoat.util.errors import InputError
from turncoat.util.progress import tell

CONNECT_SECONDS = 5
RETRIES = 3  # of a job whose worker died
FEWEST_UNDER_WAY = 64  # a queue tells an autoscaler to add machines


@contextmanager
def ray_executor(address: str, workers: int | None, device: str) -> Iterator[Executor]:
    """`workers` caps the jobs under way. Leaving the block stops whatever still runs."""
    if device.partition(":")[2] not in ("", "0"):
        raise InputError("Ray shows each job one GPU of its own choice: pass `device=cuda`.")
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address  # as Ray does, but so it gets checked
    ray = _import_ray()
    _require_listener(address)
    if ray.is_initialized():
        raise InputError("This process is connected to Ray already. Call ray.shutdown() first.")
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ImportError, RuntimeError, ValueError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        needs = {"CPU": 1, "GPU": int(device.startswith("cuda"))}
        offered = ray.cluster_resources()
        if lacking := [name for name, count in needs.items() if offered.get(name, 0) < count]:
            tell(f"The cluster has no {lacking[0]} yet. Waiting for a machine with one to join.")
        # Without max_calls=0, Ray starts a new process for each job that has a GPU.
        task = ray.remote(num_cpus=1, num_gpus=needs["GPU"], max_retries=RETRIES, max_calls=0)
        remote = task(call_quietly).remote
        cpus = int(offered.get("CPU", 1))
        capacity = workers or max(2 * cpus, FEWEST_UNDER_WAY)
        yield Executor(lambda *call: remote(*call).future(), min(cpus, capacity), capacity)
    finally:
        ray.shutdown()


def _import_ray() -> ModuleType:
    # Under `uv run`, Ray would otherwise upload the whole current folder to the cluster.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    try:
        import ray
    except ImportError as error:
        raise InputError("`ray` needs Ray: `pip install 'turncoat[ray]'`.") from error
    return ray


def _require_listener(address: str) -> None:
    """Ray itself would retry for minutes or, given some words, start a cluster of its own."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme not in ("", "ray") or not parts.hostname or not parts.port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except ValueError:
        raise InputError(f"`ray` takes the head's HOST:PORT, or 'auto', not {address!r}.") from None
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`, "
            "or leave out `ray`."
        ) from error
