"""How a study scales to two workers, what scheduling costs it, and how fast it resumes.

    python benchmarks/study_speed.py --out benchmarks/results/study_speed.json

Run it on a quiet machine with two cores or more. Each study is a new process, timed from outside.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DRIVER = """
import sys
from turncoat.workflows.study import study
print(study(sys.argv[1], out=sys.argv[2], workers=int(sys.argv[3])).model_dump_json())
"""
# Few long jobs, and many short ones.
FITTING = """
teams = {team}
seeds = {seeds}
attacks = [{{ name = "opt", budget = 4, steps = {steps} }}, {{ name = "gap", hits = 4 }}, "Ru-D"]
"""
SMALL = """
teams = {team}
seeds = {seeds}
episodes = {episodes}
attacks = [{{ name = ["random", "random-worst"], probability = [0.1, 0.2] }}]
"""
SMALL_JOBS_PER_SEED = 5


def run(file: Path, out: Path, workers: int) -> dict:
    started = time.perf_counter()
    command = [sys.executable, "-c", DRIVER, file, out, str(workers)]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if result["failed"]:
        sys.exit(f"Jobs failed: {result['failures']}")
    timings = {key: result[key] for key in ("jobs", "ran", "seconds", "job_seconds")}
    return timings | {
        "process_seconds": time.perf_counter() - started,
        # All that is not a job counts: planning, starting workers, idling, storing, the report.
        "share_outside_jobs": 1 - result["job_seconds"] / workers / result["seconds"],
    }


def compare_workers(text: str, folder: Path) -> dict:
    folder.mkdir()
    (file := folder / "study.toml").write_text(text)
    one, two = (run(file, folder / str(workers), workers) for workers in (1, 2))
    if len({(folder / name / "results.csv").read_bytes() for name in "12"}) > 1:
        sys.exit("One worker and two gave different results.")
    return {
        "one_worker": one,
        "two_workers": two,
        "speed_up": one["process_seconds"] / two["process_seconds"],
        "resume_seconds": run(file, folder / "2", 2)["process_seconds"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--team", default="zoo:3m-qmix")
    parser.add_argument("--fitting-seeds", type=int, default=8)
    parser.add_argument("--steps", type=int, default=120_000, help="of each attacker's fit")
    parser.add_argument("--small-jobs", type=int, default=1000)
    parser.add_argument("--episodes", type=int, default=200, help="of each small job")
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    team = json.dumps(str(Path(given.team).resolve()) if Path(given.team).exists() else given.team)
    small_seeds = given.small_jobs // SMALL_JOBS_PER_SEED
    studies = {
        "fitting": FITTING.format(team=team, seeds=given.fitting_seeds, steps=given.steps),
        "small_jobs": SMALL.format(team=team, seeds=small_seeds, episodes=given.episodes),
    }
    with tempfile.TemporaryDirectory() as scratch:
        # The first run after an install compiles the simulator, which must not count against one
        # worker alone.
        (warm_up := Path(scratch, "warm-up.toml")).write_text(
            FITTING.format(team=team, seeds=1, steps=100)
        )
        run(warm_up, Path(scratch, "warm-up"), 1)
        results = {
            name: compare_workers(text, Path(scratch, name)) for name, text in studies.items()
        }
        # What two workers cost before they do anything: importing PyTorch, and an empty report.
        (idle := Path(scratch, "idle.toml")).write_text(f"teams = {team}\nseeds = 2\nepisodes = 1")
        results["two_trivial_jobs"] = run(idle, Path(scratch, "idle"), 2)
    settings = {name: value for name, value in vars(given).items() if name != "out"}
    machine = {"cores": os.cpu_count(), "processor": platform.machine()}
    text = json.dumps({"settings": settings, "machine": machine} | results, indent=2)
    print(text)
    if given.out:
        given.out.write_text(text + "\n")


if __name__ == "__main__":
    main()
