"""Full disks, taken folders, Ctrl-C, read-only installs and awkward paths."""

import errno
import io
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

import turncoat
from support import ROOT
from support.commands import RELEASED, contents, refusal, result_of, run
from turncoat.training.from_scratch import EvaluationCallback
from turncoat.util.progress import console

pytestmark = pytest.mark.usefixtures("released", "brief", "no_charts")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's /dev and /proc")
TURNCOAT = [sys.executable, "-m", "turncoat"]
AWKWARD = "é [b]old[1] (x) *? :cat: $a_$ 50%"
TRAIN = "train tree:matrix --steps 160 --algo maa2c --set hidden=4 --set round_episodes=16"
# {} is the folder of stored files.
WRITERS = [
    TRAIN,
    "audit zoo:tree1-optimal --preset tiny --workers 1",
    "fit-attack {}/teams/qmix --attack dyn --steps 16 --monitor {}/audit/monitor/monitor.json",
    "fit-monitor --log {}/log.npz --predictors {}/monitors/logged --false-alarm-rate 0.2",
    "harden {}/teams/qmix --steps 64 --set round_episodes=16 --preset tiny --workers 1",
    "study {}/study.toml --workers 1",
    "compare {}/audit {}/audit/results.json",
    "export {}/teams/vdn",
]
each_writer = pytest.mark.parametrize("line", WRITERS, ids=lambda line: line.split()[0])


def words_of(line, folder="."):
    return [word.replace("{}", str(folder)) for word in line.split()]


@contextmanager
def failing(name, after, error):
    """Calls of this function of `os` take effect, and after so many they raise too."""
    function, calls = getattr(os, name), itertools.count(1)

    def fail(*arguments):
        function(*arguments)
        if next(calls) > after:
            raise error

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, name, fail)
        yield


def full_disk(after):
    return failing("fsync", after, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))


@each_writer
def test_a_command_gets_past_a_full_disk_and_ctrl_c_on_awkward_paths(line, released):
    home = released.rename(released.with_name(AWKWARD))
    out = home / AWKWARD
    words = *words_of(line, home), "--out", out
    for writes in (0, 1):
        with full_disk(writes):
            message = refusal(*words)
        assert "No space left" in message and AWKWARD in message
    with failing("fsync", 1, KeyboardInterrupt()):
        assert run(*words).exit_code == 130
    assert not list(out.rglob("*.partial"))
    assert run(*words).exit_code == 0
    assert len(contents(out)) > 1


@pytest.mark.parametrize("writes", range(4, 9))
def test_the_best_team_survives_whichever_write_fails(writes):
    """A team's weights and card must match, and training replaces them again and again."""
    interrupt = failing("replace", writes, KeyboardInterrupt())
    for status, mishap in {2: full_disk(writes), 130: interrupt}.items():
        out = f"status {status}"
        with mishap, pytest.MonkeyPatch.context() as patch:
            scores = itertools.count()  # each check finds a better team
            patch.setattr(
                EvaluationCallback,
                "_selection_score",
                lambda *_, m=scores: next(m),
            )
            assert run(*TRAIN.split(), "--out", out).exit_code == status
        assert turncoat.evaluate(out, episodes=2).episodes == 2
    assert "Resuming" in run(*TRAIN.split(), "--out", "status 2").stderr


@each_writer
def test_a_folder_in_use_or_with_other_contents_is_refused_and_left_alone(line):
    Path("busy").mkdir()
    with FileLock("busy/.lock"):
        assert "in use" in refusal(*words_of(line), "--out", "busy")
    assert "another run" in refusal(*words_of(line), "--out", "teams/qtran")
    assert "other files" in refusal(*words_of(line), "--out", "teams")
    assert "Cannot use" in refusal(*words_of(line), "--out", "log.npz")
    assert contents(".") == contents(RELEASED)


def test_someones_own_job_json_is_not_taken_for_ours():
    Path("mine").mkdir()
    Path("mine/job.json").write_text('{"queue": "gpu"}')
    assert "Choose another --out" in refusal(*TRAIN.split(), "--out", "mine")
    assert [path.read_text() for path in Path("mine").iterdir()] == ['{"queue": "gpu"}']


def test_a_finished_result_is_shown_on_a_full_disk():
    result = result_of(*TRAIN.split(), "--out", "new")
    with full_disk(0):
        assert result_of(*TRAIN.split(), "--out", "new") == result


def test_awkward_names_are_read_and_shown_as_they_are(released, monkeypatch):
    home = released.rename(released.with_name(AWKWARD))
    shutil.copy(ROOT / "examples" / "ambush.toml", home)
    monkeypatch.setenv("COLUMNS", "500")
    line = "evaluate {}/teams/vdn --attack {}/attacks/opt --monitor {}/monitors/evidence"
    result = run(*words_of(line, home), "--episodes", 2)
    assert AWKWARD in result.stdout and AWKWARD in result.stderr
    assert result_of(*words_of("scan {}/log.npz --monitor {}/monitors/logged", home))["episodes"]
    assert AWKWARD in run(*words_of("evaluate random --env battle:{}/ambush.toml", home)).stdout


def test_a_tilde_means_home_or_else_itself(monkeypatch):
    monkeypatch.setenv("HOME", os.path.abspath("teams"))  # noqa: PTH100
    result_of("export", "~/vdn", "--out=~/exported")
    assert Path("teams/exported").is_dir() and not Path("~").exists()
    Path("teams").rename("~old teams")
    assert result_of("evaluate", "~old teams/vdn", "--episodes", 2)["episodes"] == 2


@pytest.mark.parametrize("name", ["caf\udce9", "x" * 300])
def test_a_name_that_cannot_be_stored_is_refused_at_once(name):
    assert "Error" in refusal("audit", "zoo:tree1-optimal", "--out", name)


@needs_linux
def test_a_full_log_does_not_stop_the_work(monkeypatch):
    with Path("/dev/full").open("wb", buffering=0) as full:
        monkeypatch.setattr(console, "_file", io.TextIOWrapper(full, write_through=True))
        # Rich keeps what it could not write, and would say it in a later test.
        monkeypatch.setattr(console._thread_locals, "buffer", [])
        assert result_of("evaluate", "teams/vdn", "--attack", "attacks/opt", "--episodes", 2)


@needs_linux
@pytest.mark.parametrize("line", ["--help", "--version"])
def test_a_full_stdout_is_an_error(line):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*TURNCOAT, *line.split()], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert done.stderr.startswith(b"Error: Cannot write") and done.stderr.count(b"\n") == 1


@contextmanager
def started(*arguments):
    """In a process group of its own, as at a terminal, even if this process ignores Ctrl-C."""
    with subprocess.Popen(
        [sys.executable, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def ctrl_c(process):
    """All that is then said. This returns only once every worker has gone too."""
    os.killpg(process.pid, signal.SIGINT)
    return process.communicate(timeout=60)[1]


@needs_linux
@pytest.mark.parametrize("module", ["typer", "torch"])
def test_ctrl_c_during_start_up_is_quiet(module):
    with started("-X", "importtime", *TURNCOAT[1:], "train", "tag", "--out", "new") as process:
        next(line for line in process.stderr if f" {module}." in line)
        assert "Traceback" not in ctrl_c(process)
    assert process.returncode in (-signal.SIGINT, 130)


@needs_linux
def test_ctrl_c_stops_an_audit_whose_workers_are_starting():
    def workers(pid):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for file in lists for child in file.read_text().split()]
        return [pid for pid in children if "Loky" in Path(f"/proc/{pid}/cmdline").read_text()]

    words = "audit zoo:tree1-optimal --workers 2 --out new".split()  # noqa: SIM905
    with started(*TURNCOAT[1:], *words) as process:
        while not workers(process.pid):
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(0.1)
        said = ctrl_c(process)
    assert said.splitlines() == ["Stopped. The same command resumes."]
    assert process.returncode == 130


@needs_linux
def test_ctrl_c_is_heard_though_native_code_swallows_it():
    code = """
import ctypes, signal, time
from turncoat.cli.stopping import stoppable, tidy_process
with tidy_process(), stoppable(resumes=False):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(3000):
        time.sleep(0.01)
"""
    with started("-c", code) as process:
        assert (process.communicate()[1], process.returncode) == ("Stopped.\n", 130)


@needs_linux
def test_a_read_only_install_works_without_a_home_folder(tmp_path):
    in_own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*in_own_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    code = """
import turncoat
from turncoat.training.from_scratch import EvaluationCallback
turncoat.compare("audit", "audit", out="new")
print(turncoat.evaluate("zoo:tree1-optimal", attack="random", episodes=2).episodes)
"""
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    package, scratch = Path(turncoat.__file__).parent, tmp_path / "scratch"
    scratch.mkdir()
    kept = {
        name: value for name, value in os.environ.items() if name.startswith(("PATH", "PYTHON"))
    }
    done = subprocess.run(
        [*in_own_mounts, "sh", "-c", script, package, sys.executable, "-c", code],
        env=kept | {"HOME": str(package), "TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "2\n", done.stderr
    assert "NUMBA_CACHE_DIR" in done.stderr and not list(scratch.iterdir())
