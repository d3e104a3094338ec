"""How strong and how fast the attacks are, on one core: python benchmarks/attacks.py paper 3m 8m"""

import argparse
import math
import tempfile
from pathlib import Path

from recording import figures, record, turncoat

SEED = ("--seed", 11)
OUTCOME = "episodes", "win_rate", "hits_mean", "timeout_rate"
# The victims of the sparse paper's best rows, and how OPT is asked for about their hits.
PAPER_ROWS = {
    "3m": ("0", "--penalty 3"),
    "8m": ("4", "--budget 7"),
    "2s3z": ("1", "--budget 10"),
    "1c3s5z": ("0", "--budget 4"),
    "so_many_baneling": ("6", "--budget 5"),
    "25m": ("0,5,10,15,20", "--budget 18"),
}
ANY_VICTIM_BUDGETS = {"3m": 2, "8m": 2, "2s3z": 4}


def fit(team, attack, victims, limit, out, seed=SEED):
    threat = "--victims", victims, *limit.split()
    result, _ = turncoat("fit-attack", *team, "--attack", attack, *threat, *seed, "--out", out)
    return figures(result, *OUTCOME, "fit_seconds") | {"asked": limit}


def paper(name, team, scratch):
    """OPT, then the baselines with at least as many hits."""
    victims, limit = PAPER_ROWS[name]
    if limit.startswith("--budget"):
        yield "script", fit(team, "script", victims, limit, scratch / "script")
    opt = fit(team, "opt", victims, limit, scratch / "opt")
    yield "opt", opt
    for seed in arguments.more_seeds:
        yield (
            f"opt seed {seed}",
            fit(team, "opt", victims, limit, scratch / str(seed), ("--seed", seed)),
        )
    rules = ["gap", "entropy", "random-worst", "random"] if name == "3m" else ["gap"]
    for rule in rules:
        yield rule, fit(team, rule, victims, f"--hits {opt['hits_mean']}", scratch / rule)
    budget = f"--budget {math.ceil(opt['hits_mean'])}"
    for attack in ["gap", *(["dense-worst"] if name == "3m" else []), *arguments.learned_baselines]:
        yield f"{attack} on a budget", fit(team, attack, victims, budget, scratch / f"{attack} 2")


def any_victim(name, team, scratch):
    budget = ANY_VICTIM_BUDGETS[name]
    yield "script", fit(team, "script", "any", f"--budget {budget}", scratch / "script")
    yield "opt", fit(team, "opt", "any", f"--budget {budget}", scratch / "opt")
    if not arguments.no_planning:
        yield "lookahead guided by opt", plan(name, team, "--guide", scratch / "opt")


def planning(name, team, scratch):
    yield "lookahead", plan(name, team)


def plan(name, team, *guide):
    threat = "--victims", "any", "--budget", ANY_VICTIM_BUDGETS[name]
    result, _ = turncoat(
        "evaluate", *team, "--attack", "lookahead", *guide, *threat, "--episodes", 200, *SEED
    )
    return figures(result, *OUTCOME) | {"seconds_per_episode": round(result["seconds"] / 200, 3)}


def observation(name, team, scratch):
    for attack in ("obs-jsma", "obs-fgsm", "obs-pgd"):
        result, _ = turncoat("evaluate", *team, "--attack", attack, "--steps", 60_000, *SEED)
        yield (
            attack,
            figures(result, *OUTCOME)
            | {"steps_per_second": round(result["steps"] / result["seconds"])},
        )


PARTS = {"paper": paper, "any": any_victim, "planning": planning, "observation": observation}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
parser.add_argument("maps", nargs="+")
parser.add_argument(
    "--starcraft", type=Path, help="use MAP/wall-qmix under this folder, not the zoo"
)
parser.add_argument("--no-planning", action="store_true", help="leave lookahead out of `any`")
parser.add_argument(
    "--learned-baselines", nargs="*", default=["learned-timing"], help="for `paper`"
)
parser.add_argument("--more-seeds", nargs="*", default=[], help="to fit OPT with, for `paper`")
arguments = parser.parse_args()

for name in arguments.maps:
    label, team = f"zoo:{name}-qmix", [f"zoo:{name}-qmix"]
    if arguments.starcraft:
        label = f"{name}/wall-qmix"
        team = [arguments.starcraft / label, "--env", f"battle:{name}"]
    with tempfile.TemporaryDirectory() as scratch:
        for attack, row in PARTS[arguments.part](name, team, Path(scratch)):
            record("attacks", f"{arguments.part} {label} {attack}", row)
