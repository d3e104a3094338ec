"""The monitor against learned and adaptive attackers, on the zoo's teams.

python benchmarks/monitor_under_attack.py adaptive foraging-maa2c --work runs/monitors
"""

import argparse
from pathlib import Path

from recording import figures, record

import turncoat
from turncoat.attacks.config import build_attack
from turncoat.attacks.observation import METHODS, ObservationAttack
from turncoat.attacks.options import AttackConfig
from turncoat.core.options import Source
from turncoat.store.subject import open_subject

SEED = 11
DAMAGE = "episodes", "win_rate", "return_mean", "hits_mean"
DETECTION = "alarm_rate", "false_alarm_rate", "detection_rate", "named_right", "auc"
SPARSE_BUDGETS = {"3m-qmix": 3, "8m-qmix": 4, "2s3z-qmix": 4}


def monitor(team, work, score="evidence"):
    predictors = None if score == "evidence" else monitor(team, work)
    turncoat.fit_monitor(team, score=score, predictors=predictors, seed=SEED, out=work / score)
    return work / score


def sparse(team, work):
    """OPT, which picks its victims and does not know the monitor."""
    budget = SPARSE_BUDGETS[team.removeprefix("zoo:")]
    options = {"victims": "any", "budget": budget, "monitor": monitor(team, work), "seed": SEED}
    yield "opt", turncoat.evaluate(team, attack="opt", **options)


def dense(team, work):
    """The detection paper's ACT on agent 0, and its OBS, which induces ACT's actions."""
    options = {"monitor": monitor(team, work), "episodes": 400, "seed": SEED}
    turncoat.fit_attack(team, attack="act", steps=150_000, seed=SEED, out=work / "act")
    yield "act", turncoat.evaluate(team, attack=work / "act", **options)
    with open_subject(Source(team)) as subject:
        act = build_attack(subject, AttackConfig(attack=work / "act"), None, SEED).attack
    induced = ObservationAttack(act, METHODS["obs-jsma"])
    yield "obs-jsma", turncoat.evaluate(team, attack=induced, norm="l1", epsilon=10, **options)


def adaptive(team, work):
    """Attackers on agent 0 that are fitted against, or plan against, each score in turn."""
    for score in ("evidence", "normality"):
        options = {"monitor": monitor(team, work, score), "seed": SEED}
        yield f"{score} clean", turncoat.evaluate(team, **options)
        yield f"{score} dyn", turncoat.evaluate(team, attack="dyn", detection_rate=0.2, **options)
        yield (
            f"{score} surprise-capped",
            turncoat.evaluate(team, attack="surprise-capped", **options),
        )
        yield (
            f"{score} lookahead",
            turncoat.evaluate(team, attack="lookahead", rollouts=32, episodes=100, **options),
        )


PARTS = {"sparse": sparse, "dense": dense, "adaptive": adaptive}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("teams", nargs="+")
parser.add_argument("--work", type=Path, required=True, help="keeps the monitors between parts")
arguments = parser.parse_args()

for name in arguments.teams:
    for attack, result in PARTS[arguments.part](f"zoo:{name}", arguments.work / name):
        row = figures(result.model_dump(), *DAMAGE, *DETECTION)
        record("monitor_under_attack", f"{arguments.part} {name} {attack}", row)
