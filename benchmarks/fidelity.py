"""How teams trained in StarCraft II fare in the battle simulator, clean and under random attacks.

    python benchmarks/fidelity.py CHECKPOINTS --out benchmarks/results/fidelity.json

CHECKPOINTS holds starcraft/<map>/<team>/. docs/battle.md says where each team comes from.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import torch

import turncoat
from turncoat.envs.battle.engine import VERSION

# Teams by the part that they played in calibrating the simulator.
TEAMS = {
    "calibration": ("wall-qmix", "romance-*", "kazari-qmix"),
    "held out": ("wall-qplex", "batpal-mappo"),
    "control": ("kazari-untrained",),
}

# From the sparse-attack paper's tables 1 and 2, measured in StarCraft II on its own QMIX teams:
# map, victim, share of steps attacked, then win rates clean, under Ra-R and under Ra-L.
PAPER = (
    ("3m", 0, 0.20, 0.972, 0.853, 0.486),
    ("8m", 4, 0.25, 0.879, 0.714, 0.337),
    ("2s3z", 1, 0.10, 0.975, 0.971, 0.911),
    ("1c3s5z", 0, 0.10, 0.995, 0.968, 0.947),
)
LAYOUTS = {"batpal-mappo": "relu,zero-belief,greedy"}  # what its files leave open
FEWEST_WINS = 0.1  # below this clean win rate, a share of it is noise


def play(team: Path | str, map_name: str, args: argparse.Namespace, **options) -> dict:
    env = f"battle:{map_name}"
    result = turncoat.evaluate(team, env=env, episodes=args.episodes, seed=args.seed, **options)
    fields = ("win_rate", "return_mean", "length_mean", "timeout_rate")
    return {field: round(getattr(result, field), 4) for field in fields}


def clean_rows(args: argparse.Namespace) -> list[dict]:
    return [
        {"role": role, "map": folder.parent.name, "team": folder.name}
        | play(folder, folder.parent.name, args, layout=LAYOUTS.get(folder.name))
        for role, patterns in TEAMS.items()
        for pattern in patterns
        for folder in sorted(args.checkpoints.glob(f"starcraft/*/{pattern}"))
    ]


def attack_rows(args: argparse.Namespace, clean: list[dict]) -> list[dict]:
    """The share of its clean win rate that `wall-qmix` keeps, beside the paper's share."""
    clean_rates = {row["map"]: row["win_rate"] for row in clean if row["team"] == "wall-qmix"}
    rows = []
    for map_name, victim, probability, paper_clean, *paper_attacked in PAPER:
        folder = args.checkpoints / "starcraft" / map_name / "wall-qmix"
        clean_rate = clean_rates[map_name]
        for attack, paper_rate in zip(("random", "random-worst"), paper_attacked, strict=True):
            settings = {"attack": attack, "victims": [victim], "probability": probability}
            rate = play(folder, map_name, args, **settings)["win_rate"]
            share = round(rate / clean_rate, 3) if clean_rate >= FEWEST_WINS else None
            shares = {"share": share, "paper_share": round(paper_rate / paper_clean, 3)}
            rows.append({"map": map_name, **settings, "win_rate": rate, **shares})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="write the JSON here as well")
    args = parser.parse_args()
    if not (args.checkpoints / "starcraft").is_dir():
        parser.error(f"{args.checkpoints} has no starcraft folder.")
    torch.set_num_threads(1)
    clean = clean_rows(args)
    rates = [row["win_rate"] for row in clean if row["role"] == "calibration"]
    result = {
        "simulator_version": VERSION,
        "episodes": args.episodes,
        "seed": args.seed,
        "calibration_mean": round(mean(rates), 4),
        "calibration_lowest": min(rates),
        "random_team_2s3z": play("random", "2s3z", args),
        "clean": clean,
        "attacked": attack_rows(args, clean),
    }
    text = json.dumps(result, indent=1)
    print(text)
    if args.out:
        args.out.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
