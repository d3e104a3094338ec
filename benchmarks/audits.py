"""Time an audit or a hardening on every core: python benchmarks/audits.py audit zoo:3m-qmix"""

import argparse
import tempfile
from pathlib import Path

from recording import figures, record, turncoat

parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the command.")
parser.add_argument("command", choices=["audit", "harden"])
parser.add_argument("team")
parser.add_argument("--out", help="keep the results here")
arguments, options = parser.parse_known_args()

with tempfile.TemporaryDirectory() as scratch:
    result, cost = turncoat(
        arguments.command, arguments.team, *options, "--out", arguments.out or scratch
    )
del cost["cpu_seconds"]  # it leaves the workers out
if arguments.command == "audit":
    row = figures(result, "hits_to_break", "largest_budget_tried") | {
        "verdict": " ".join(result["verdict"])
    }
else:
    row = {side: figures(result[side], "hits_to_break", "win_rate") for side in ("first", "second")}
team = "/".join(Path(arguments.team).parts[-2:])
record("audits", " ".join([arguments.command, team, *options]), row | cost)
