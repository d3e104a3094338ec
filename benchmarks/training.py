"""Time from the command's start to a good team, on one core: python benchmarks/training.py 3m 8m"""

import argparse
import tempfile

from recording import figures, record, turncoat

CASES = {
    "3m": "battle:3m --until-win-rate 0.9 --steps 1000000",
    "2s3z": "battle:2s3z --until-win-rate 0.9 --steps 2000000",
    "8m": "battle:8m --until-win-rate 0.9 --steps 1000000",
    "tag": "tag --steps 5000000 --set exploration_steps=600000 --set discount=0.97",
    "foraging": "foraging --algo maa2c --until-return 0.78 --steps 20000000",
    # These are for peak memory: long enough to fill the replay.
    "25m": "battle:25m --steps 40000",
    "bane_vs_bane": "battle:bane_vs_bane --steps 40000",
    "bane_vs_bane-mappo": "battle:bane_vs_bane --algo mappo --steps 10000",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("cases", nargs="+", choices=CASES)
parser.add_argument("--seeds", nargs="+", type=int, default=[11, 12, 13])
parser.add_argument("--prey", help="EPyMARL's prey_params.pt, which the tag case plays against")
arguments = parser.parse_args()
if "tag" in arguments.cases and not arguments.prey:
    parser.error("the tag case needs --prey")

for case in arguments.cases:
    for seed in arguments.seeds:
        opponent = ["--opponent", arguments.prey] if case == "tag" else []
        with tempfile.TemporaryDirectory() as out:
            result, cost = turncoat(
                "train", *CASES[case].split(), *opponent, "--seed", seed, "--out", out
            )
        row = figures(result, "reached", "steps", "win_rate", "return_mean")
        record("training", f"{case} seed {seed}", row | cost)
