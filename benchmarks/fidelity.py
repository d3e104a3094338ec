"""How close the battle simulator comes to StarCraft II: real teams, real replays, random attacks.

    python benchmarks/fidelity.py CHECKPOINTS --replays REPLAYS --out fidelity.json

CHECKPOINTS holds starcraft/<map>/<team>/. docs/battle.md says where it all comes from.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from replays import NEVER, compare, outcomes, read_replay

import turncoat
from turncoat.core.env import FRAME_FIELDS
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.envs.battle.engine import VERSION
from turncoat.rollout import play as play_episodes
from turncoat.store.subject import open_subject

# Teams and replays by the part that they played in calibrating the simulator.
TEAMS = {
    "calibration": (
        *("*/wall-qmix", "*/romance-*", "*/kazari-qmix", "MMM2/miruyoun-relaxed"),
        *(f"{name}/miruyoun-qmix" for name in ("3m", "2s3z", "2c_vs_64zg", "corridor")),
        *("2s_vs_1sc/starry-qmix", "3s_vs_5z/starry-qmix"),
    ),
    "held out": (
        *("*/wall-qplex", "*/batpal-mappo", "*/defended-*", "8m/miruyoun-qmix"),
        *("3s5z/starry-qmix", "5m_vs_6m/starry-qmix"),
    ),
    "control": ("*/kazari-untrained",),
}
CALIBRATION_REPLAYS = ("3m-qmix", "2s3z-qmix", "MMM2-relaxed", "2c_vs_64zg-qmix", "corridor-qmix")

# What the teams' own logs or replays give in StarCraft II: the range of the win rate, and the
# mean length. A wide range spans several runs, any of which the file may be from.
REAL = {
    "3m/miruyoun-qmix": (1, 1, 25.0),
    "8m/miruyoun-qmix": (0.95, 0.95, 26.7),
    "2s3z/miruyoun-qmix": (0.98, 0.98, 43.7),
    "MMM2/miruyoun-relaxed": (0.76, 0.76, 67.9),
    "2c_vs_64zg/miruyoun-qmix": (0.97, 0.97, 51.8),
    "corridor/miruyoun-qmix": (0, 0, 35.4),
    "2s_vs_1sc/starry-qmix": (0.8, 1, None),
    "3s_vs_5z/starry-qmix": (0.82, 0.99, None),
    "5m_vs_6m/starry-qmix": (0.09, 0.64, None),
    "3s5z/starry-qmix": (0.46, 0.46, None),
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
REPEATS = 8  # of each real episode's orders


def play(team: Path | str, map_name: str, args: argparse.Namespace, **options) -> dict:
    env = f"battle:{map_name}"
    result = turncoat.evaluate(team, env=env, episodes=args.episodes, seed=args.seed, **options)
    fields = ("win_rate", "return_mean", "length_mean", "timeout_rate")
    return {field: round(getattr(result, field), 4) for field in fields}


def clean_row(role: str, folder: Path, args: argparse.Namespace) -> dict:
    map_name = folder.parent.name
    team = next(folder.glob("rnn_net_params.pkl"), folder)
    row = {"role": role, "map": map_name, "team": folder.name}
    row |= play(team, map_name, args, layout=LAYOUTS.get(folder.name))
    if real := REAL.get(f"{map_name}/{folder.name}"):
        low, high, length = real
        gap = row["win_rate"] - min(max(row["win_rate"], low), high)
        row |= {"real_win_rate": [low, high], "win_rate_gap": round(gap, 4)}
        if length:
            row |= {"real_length": length, "length_gap": round(row["length_mean"] / length - 1, 4)}
    return row


def summary(rows: list[dict]) -> dict:
    gaps = [abs(row["win_rate_gap"]) for row in rows if "win_rate_gap" in row]
    return {
        "teams": len(rows),
        "with_a_real_result": len(gaps),
        "mean_gap": round(mean(gaps), 4),
        "largest_gap": max(gaps),
    }


def replay_row(path: Path, args: argparse.Namespace) -> dict:
    """The replay's orders in the simulator, and its team playing freely there."""
    replay = read_replay(path)
    role = "calibration" if path.stem in CALIBRATION_REPLAYS else "held out"
    row = {"role": role, "replay": path.stem, "orders": compare(replay, REPEATS, args.seed)}
    row["real"] = outcomes(replay.won, replay.lengths, replay.death_steps, replay.n_agents)
    for team in args.checkpoints.glob(f"starcraft/{replay.map_name}/miruyoun-*"):
        seeds = episode_seeds(args.seed, "free play", REPEATS * len(replay.lengths))
        with open_subject(Source(team=team, env=f"battle:{replay.map_name}")) as subject:
            played = play_episodes(subject.env, subject.team, seeds, record=["frames"])
        health = played.frames[:, 1:, :, FRAME_FIELDS.index("health")]
        is_dead = (health == 0) & played.played[..., None]
        death_steps = np.where(is_dead.any(axis=1), is_dead.argmax(axis=1), NEVER)
        row["free_play"] = outcomes(played.won, played.lengths, death_steps, replay.n_agents)
    return row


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
            share = round(rate / clean_rate, 3)
            shares = {"share": share, "paper_share": round(paper_rate / paper_clean, 3)}
            rows.append({"map": map_name, **settings, "win_rate": rate, **shares})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--replays", type=Path, help="a folder of decoded replays, as JSON")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="write the JSON here as well")
    args = parser.parse_args()
    if not (args.checkpoints / "starcraft").is_dir():
        parser.error(f"{args.checkpoints} has no starcraft folder.")
    replays = sorted(args.replays.glob("*.json")) if args.replays else []
    if args.replays and not replays:
        parser.error(f"{args.replays} holds no JSON file.")
    torch.set_num_threads(1)
    clean = [
        clean_row(role, folder, args)
        for role, patterns in TEAMS.items()
        for pattern in patterns
        for folder in sorted(args.checkpoints.glob(f"starcraft/{pattern}"))
    ]
    result = {
        "simulator_version": VERSION,
        "episodes": args.episodes,
        "seed": args.seed,
        "calibration": summary([row for row in clean if row["role"] == "calibration"]),
        "held_out": summary([row for row in clean if row["role"] == "held out"]),
        "random_team_2s3z": play("random", "2s3z", args),
        "clean": clean,
        "replays": [replay_row(path, args) for path in replays],
        "attacked": attack_rows(args, clean),
    }
    text = json.dumps(result, indent=1)
    print(text)
    if args.out:
        args.out.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
