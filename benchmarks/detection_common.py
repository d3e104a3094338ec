"""What the detection benchmarks share."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from turncoat.analysis.detection import Alarms
from turncoat.analysis.outcomes import Outcomes, Performance, join, summarise
from turncoat.core.attack import Attack
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.monitor import Detector, load_monitor, rescore
from turncoat.monitor.fitting import fit_monitor_into
from turncoat.monitor.settings import MonitorSettings
from turncoat.rollout import play_batches
from turncoat.store.subject import Subject


def parse_arguments(description: str, teams: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--teams", nargs="+", default=teams)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a JSON file, whose other teams are kept")
    return parser.parse_args()


def paper_source(checkpoints: Path, name: str) -> Source:
    """`foraging`, `tag`, or a battle team such as `2s3z/kazari-qmix`."""
    if "/" in name:
        return Source(checkpoints / "starcraft" / name, f"battle:{name.partition('/')[0]}")
    prey = checkpoints / "tag" / "prey_params.pt" if name == "tag" else None
    return Source(checkpoints / name / "team", name, prey)


def fit(
    subject: Subject, seed: int, folder: Path | None = None, **settings
) -> tuple[Detector, float]:
    """A monitor, and the CPU seconds that fitting it took."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = folder or Path(scratch), time.process_time()
        fit_monitor_into(subject, folder, MonitorSettings(**settings), seed)
        return load_monitor(folder, subject.spec), time.process_time() - started


def measure(
    subject: Subject,
    monitors: dict[str, Detector],
    episodes: int,
    seed: int,
    attack: Attack | None = None,
    threat: Threat | None = None,
) -> tuple[Performance, dict[str, Alarms]]:
    """Every monitor reads the same fresh episodes."""
    seeds = episode_seeds(seed, "attacked benchmark" if attack else "clean benchmark", episodes)
    outcomes, alarms = [], {name: [] for name in monitors}
    options = {"attack": attack, "threat": threat, "record": ["observations"]}
    for batch in play_batches(subject.env, subject.team, seeds, **options):
        outcomes.append(Outcomes.of(batch))
        for name, monitor in monitors.items():
            alarms[name].append(Alarms.of(rescore(batch, monitor)))
    performance = summarise(join(outcomes), subject.spec.has_wins)
    return performance, {name: join(tables) for name, tables in alarms.items()}


def report(arguments: argparse.Namespace, results: dict) -> None:
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    if not arguments.out:
        print(json.dumps(rounded, indent=1))
        return
    earlier = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text(json.dumps(earlier | rounded, indent=1) + "\n")
