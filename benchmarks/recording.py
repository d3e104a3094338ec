"""Times the `turncoat` command, and keeps each benchmark's latest rows under `results/`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from filelock import FileLock

RESULTS = Path(__file__).parent / "results"


def turncoat(*words):
    """The command's JSON result, and what it cost from its start to its exit."""
    command = [sys.executable, "-m", "turncoat", *map(str, words), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not output:
        raise SystemExit(f"Failed: turncoat {' '.join(command[3:])}")
    return json.loads(output), {
        "wall_seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "largest_process_mb": round(usage.ru_maxrss / 1024),
    }


def figures(result, *names):
    return {
        name: round(result[name], 4) if isinstance(result[name], float) else result[name]
        for name in names
    }


def record(benchmark, key, row):
    print(key, json.dumps(row), flush=True)
    path = RESULTS / f"{benchmark}.json"
    with FileLock(RESULTS / ".lock"):
        rows = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(dict(sorted((rows | {key: row}).items())), indent=1) + "\n")
