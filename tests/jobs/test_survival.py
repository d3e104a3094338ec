"""Work outlives its driver and its workers, and gives the same results wherever it runs."""

import importlib.util
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from types import ModuleType
from unittest import mock

import pytest

from turncoat.api.study import study
from turncoat.audits.suite import PRESETS
from turncoat.util.errors import InputError

GAME = """
from turncoat.envs.tree import TreeGame

def make():
    return TreeGame([[8, 0, 1], [2, 3, 4], [5, 6, -7]], n_agents=2)
def policy(obs):
    return 0
"""
STUDY = """
envs = "game.py:make"
teams = [{ train = "vdn", steps = 32, settings = { optimiser = "adam" } }, "random"]
episodes = 30
monitors = ["none", { watch = 0, episodes = 10, updates = 1, calibration_episodes = 20 }]
attacks = [{ name = "random", hits = 0.3 }]
curves = false
"""
# Kills once so many jobs are stored, while others are under way.
DRIVER = """
import contextlib, os, signal, sys
from pathlib import Path
from turncoat import study
from turncoat.jobs import log

def kill_driver():
    os.kill(os.getpid(), signal.SIGKILL)

def kill_ray_worker():
    # This test's own process namespace holds nothing but the cluster that it started.
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().startswith((b"ray::call_quietly", b"ray::IDLE")):
                os.kill(int(process.name), signal.SIGKILL)
                print("killed a worker")

def add_then_kill(self, job, output, add=log.JobLog.add):
    add(self, job, output)
    if len(self.finished) == 4:
        kill()

log.JobLog.add = add_then_kill
kill, options = eval(sys.argv[1])
print(study("files/study.toml", out="files/out", **options).model_dump_json())
"""
AUDITOR = """
import sys, turncoat
from turncoat.audits.suite import PRESETS, Preset

small = {"budgets": (1, 2), "episodes": 30, "planned_episodes": 8, "effort": 0.02, "optional": ()}
PRESETS["tiny"] = Preset(name="tiny", **small)
turncoat.audit("files/game.py:policy", env="files/game.py:make", preset="tiny", **eval(sys.argv[1]))
"""
# The head has no cores, so the worker does every job. It cannot see the study's files.
CLUSTER = """
set -e
ip link set lo up
start="$PYTHON -m ray.scripts.scripts start --disable-usage-stats --node-ip-address=127.0.0.1"
start="$start --object-store-memory=80000000 --include-log-monitor=false"
$start --head --port=6379 --num-cpus=0 --include-dashboard=false --no-monitor \
    --temp-dir="$RAY_FILES"
unshare --mount sh -ec "mount -t tmpfs none files; $start --address=127.0.0.1:6379 --num-cpus=1"
$PYTHON driver.py 'kill_ray_worker, {"ray": "127.0.0.1:6379"}'
$PYTHON auditor.py '{"ray": "127.0.0.1:6379", "out": "on-ray"}'
"""
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The study's folder, and its results on one local worker."""
    home = tmp_path_factory.mktemp("survival")
    (home / "files").mkdir()
    (home / "files/game.py").write_text(GAME)
    (home / "files/study.toml").write_text(STUDY)
    (home / "driver.py").write_text(DRIVER)
    (home / "auditor.py").write_text(AUDITOR)
    result = study(home / "files/study.toml", out=home / "local", workers=1)
    assert result.ran == result.jobs > 10
    return home, (home / "local/results.csv").read_text()


@pytest.fixture
def home(undisturbed):
    shutil.rmtree(undisturbed[0] / "files/out", ignore_errors=True)
    return undisturbed[0]


def test_killing_the_driver_loses_no_finished_job(home, undisturbed):
    # Capturing waits for every process that holds the pipes, so the workers must have left too.
    command = [sys.executable, "driver.py", "kill_driver, {'workers': 2}"]
    killed = subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=600)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    resumed = study(home / "files/study.toml", out=home / "files/out", workers=1)
    assert (resumed.reused, resumed.ran) == (4, resumed.jobs - 4)
    assert (home / "files/out/results.csv").read_text() == undisturbed[1]


def test_ray_gives_the_local_study_and_audit_though_a_worker_is_killed(
    home, undisturbed, monkeypatch
):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed: pip install 'turncoat[ray]'")
    probe = [*ISOLATED, "ip", "link", "set", "lo", "up"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs `unshare` and `ip`, to keep Ray in a network with only loopback")
    with tempfile.TemporaryDirectory() as ray_files:  # short, since it holds sockets
        settings = {
            "PYTHON": sys.executable,
            "RAY_FILES": ray_files,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        ran = subprocess.run(
            [*ISOLATED, "sh", "-c", CLUSTER],
            cwd=home,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "killed a worker" in ran.stdout
    result = json.loads(ran.stdout.splitlines()[-1])
    assert result["failures"] == {}
    stored = (home / "files/out/jobs.jsonl").read_text().splitlines()
    assert len(stored) == result["ran"] == result["jobs"]
    assert (home / "files/out/results.csv").read_text() == undisturbed[1]

    monkeypatch.chdir(home)
    monkeypatch.setattr(sys, "argv", ["", "{'workers': 1, 'out': 'here'}"])
    with mock.patch.dict(PRESETS):
        exec(AUDITOR, {})
    assert json.loads((home / "on-ray/results.json").read_text())["hits_to_break"] == 1
    for name in ("episodes.csv", "monitor/monitor.safetensors", "attackers/opt/attack.json"):
        assert (home / "on-ray" / name).read_bytes() == (home / "here" / name).read_bytes()


def test_a_wrong_ray_address_is_refused_before_ray_starts(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ModuleType("ray"))  # any use of it fails
    monkeypatch.setenv("RAY_ADDRESS", "local")  # which would have Ray start a cluster
    monkeypatch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        for address, message in [
            (closed, "No Ray cluster answers"),
            ("local", "HOST:PORT"),
            ("auto", "not 'local'"),
            (f"http://{closed}", "HOST:PORT"),
        ]:
            with pytest.raises(InputError, match=message):
                study(home / "files/study.toml", out=home / "files/out", ray=address)
        with pytest.raises(InputError, match="one GPU"):
            study(home / "files/study.toml", out=home / "files/out", ray=closed, device="cuda:1")
