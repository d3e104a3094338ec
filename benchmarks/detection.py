"""The default monitor, watching all agents: its false alarms, its speed and what it catches.

    python benchmarks/detection.py CHECKPOINTS --out benchmarks/results/detection.json

Times are CPU times on one core. Exits with status 1 if a count of false alarms is outside the
range that holds 99.8% of correctly calibrated monitors.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from detection_common import fit, measure, paper_source, parse_arguments, report
from scipy.stats import betabinom

from turncoat.analysis.detection import Alarms, summarise_alarms, summarise_detection
from turncoat.attacks.config import build_attack
from turncoat.attacks.imported import load_imported_attacker
from turncoat.attacks.options import AttackConfig
from turncoat.core.attack import Attack
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.monitor import Detector, Observer
from turncoat.rollout import play
from turncoat.store.subject import Subject, open_subject

TEAMS = ["foraging", "tag", "2s3z/kazari-qmix", "MMM/kazari-qmix"]
RATES = (0.01, 0.05)
CLEAN_EPISODES, ATTACKED_EPISODES = 2000, 400
ATTACKS = {
    "2 random hits on agent 0": AttackConfig(attack="random", probability=0.2, victims=0, budget=2),
    "2 worst hits on any agent": AttackConfig(
        attack="random-worst", probability=0.03, victims="any", budget=2
    ),
}


def false_alarms(monitor: Detector, clean: Alarms) -> dict:
    """A conformal threshold's count of false alarms is beta-binomial, if peaks do not tie."""
    calibrated_on, played = len(monitor.clean_peaks), len(clean.peaks)
    rank = int((calibrated_on + 1) * monitor.false_alarm_rate)
    low, high = betabinom(played, rank, calibrated_on + 1 - rank).interval(0.998)
    found = summarise_alarms(clean, monitor.threshold)
    return found.model_dump() | {"holds": bool(low <= round(found.alarm_rate * played) <= high)}


def streaming_milliseconds(subject: Subject, monitor: Detector) -> float:
    seeds = episode_seeds(0, "streaming", 50)
    episodes = play(subject.env, subject.team, seeds, record=["observations"])
    observer = Observer(monitor, 1)
    lived, started = episodes.alive[..., 1], time.process_time()
    for episode in range(len(episodes)):
        observer.reset()
        for step in np.flatnonzero(lived[episode]):
            now = episode, step
            observer.step(episodes.obs[now][1], episodes.executed[now], episodes.alive[now])
    return 1000 * (time.process_time() - started) / lived.sum()


def attackers(subject: Subject) -> Iterator[tuple[str, Attack, Threat]]:
    for label, config in ATTACKS.items():
        _, attack, threat = build_attack(subject, config, None, 0)
        yield label, attack, threat
    for folder in sorted(Path(subject.name).parent.glob("kazari-attackers/*")):
        attack = load_imported_attacker(folder, subject.spec)
        yield f"the paper's attacker, penalty {folder.name}", attack, Threat(victims=(0,))


def study(subject: Subject, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        default, seconds = fit(subject, seed, Path(folder))
        reuse = {"predictors": folder, "calibration_episodes": CLEAN_EPISODES // 2}
        monitors = {
            "evidence": default,
            "normality": fit(subject, seed, score="normality", **reuse)[0],
            "pooled": fit(subject, seed, pooled=True, **reuse)[0],
        }
    _, clean = measure(subject, monitors, CLEAN_EPISODES, seed)
    attacks = {}
    for label, attack, threat in attackers(subject):
        _, alarms = measure(subject, monitors, ATTACKED_EPISODES, seed, attack, threat)
        attacks[label] = {
            key: summarise_detection(alarms[key], clean[key], monitor.threshold).model_dump()
            for key, monitor in monitors.items()
        }
    return {
        "env_version": subject.spec.version,
        "fit_seconds": seconds,
        "streaming_ms": streaming_milliseconds(subject, default),
        "calibration_episodes": len(default.clean_peaks),
        "false_alarms": {
            rate: false_alarms(default.at_rate(rate), clean["evidence"]) for rate in RATES
        },
        "attacks": attacks,
    }


def main() -> None:
    arguments = parse_arguments(__doc__, TEAMS)
    results = {}
    for name in arguments.teams:
        with open_subject(paper_source(arguments.checkpoints, name)) as subject:
            results[name] = study(subject, arguments.seed)
    report(arguments, results)
    checks = [check for result in results.values() for check in result["false_alarms"].values()]
    sys.exit(not all(check["holds"] for check in checks))


if __name__ == "__main__":
    main()
