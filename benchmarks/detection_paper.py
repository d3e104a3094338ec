"""The detection paper's teams and attackers: its own monitor again, then ours in its place.

    python benchmarks/detection_paper.py CHECKPOINTS --out benchmarks/results/detection_paper.json

CHECKPOINTS holds `foraging/` and `tag/`, each with `team/`, `predictors/` and `attackers/<λ>/`, and
`tag/prey_params.pt`, from github.com/kiarashkaz/anomaly-detection-in-cMARL. Exits with status 1 if
a return or an AUC is over three standard errors from the one in the original environment.
"""

import math
import sys
from pathlib import Path

from detection_common import fit, measure, paper_source, parse_arguments, report
from detection_original import (
    FIGURES,
    ORIGINAL,
    ORIGINAL_ATTACKED_EPISODES,
    ORIGINAL_CLEAN,
    ORIGINAL_CLEAN_EPISODES,
)

from turncoat.analysis.detection import summarise_detection
from turncoat.attacks.imported import load_imported_attacker
from turncoat.core.threat import Threat
from turncoat.store.subject import open_subject

CLEAN_EPISODES, ATTACKED_EPISODES = 2000, 1000
STARTS = {"fixed": (0, 0), "random": (0, 9)}


def errors_apart(
    value: float, interval: tuple[float, float], original: float, ratio: float
) -> float:
    """In standard errors of the difference. We played `ratio` times the original's episodes."""
    error = (interval[1] - interval[0]) / 2 / 1.96
    return (value - original) / (error * math.sqrt(1 + ratio))


def study(checkpoints: Path, name: str, seed: int) -> dict:
    papers = checkpoints / name / "predictors"
    with open_subject(paper_source(checkpoints, name)) as subject:
        monitors = {
            "paper": fit(subject, seed, watch=0, score="normality", predictors=papers)[0],
            "paper's predictors, our score": fit(subject, seed, watch=0, predictors=papers)[0],
            "ours": fit(subject, seed, watch=0)[0],
        }
        rows = []
        performance, clean = measure(subject, monitors, CLEAN_EPISODES, seed)
        clean_return = {
            "return": performance.return_mean,
            "original": ORIGINAL_CLEAN[name][0],
            "errors_apart": errors_apart(
                performance.return_mean,
                performance.intervals["return_mean"],
                ORIGINAL_CLEAN[name][0],
                CLEAN_EPISODES / ORIGINAL_CLEAN_EPISODES,
            ),
        }
        for (_, penalty, start), figures in filter(lambda row: row[0][0] == name, ORIGINAL.items()):
            attack = load_imported_attacker(
                checkpoints / name / "attackers" / penalty, subject.spec
            )
            threat = Threat(victims=(0,), start=STARTS[start])
            performance, alarms = measure(
                subject, monitors, ATTACKED_EPISODES, seed, attack, threat
            )
            detections = {
                key: summarise_detection(alarms[key], clean[key], monitor.threshold)
                for key, monitor in monitors.items()
            }
            original = dict(zip(FIGURES, figures, strict=True))
            paper, ratio = detections["paper"], ATTACKED_EPISODES / ORIGINAL_ATTACKED_EPISODES
            measured = {
                "return": (performance.return_mean, performance.intervals["return_mean"]),
                "auc": (paper.auc, paper.intervals["auc"]),
            }
            rows.append(
                {
                    "penalty": penalty,
                    "start": start,
                    "original": original,
                    "return": performance.return_mean,
                    "errors_apart": {
                        key: errors_apart(*measured[key], original[key], ratio) for key in measured
                    },
                    "monitors": {key: found.model_dump() for key, found in detections.items()},
                }
            )
    means = {
        key: sum(row["monitors"][key]["alarm_rate"] for row in rows) / len(rows) for key in monitors
    }
    return {"clean": clean_return, "mean_alarm_rate": means, "rows": rows}


def main() -> None:
    arguments = parse_arguments(__doc__, ["foraging", "tag"])
    results = {name: study(arguments.checkpoints, name, arguments.seed) for name in arguments.teams}
    report(arguments, results)
    gaps = [result["clean"]["errors_apart"] for result in results.values()]
    for result in results.values():
        gaps += [gap for row in result["rows"] for gap in row["errors_apart"].values()]
    sys.exit(max(map(abs, gaps)) > 3)


if __name__ == "__main__":
    main()
