"""The options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option


def _in(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


TEAM_HELP = "A folder of ours, zoo:NAME, someone's checkpoint file or folder, or module:factory."
Team = Annotated[str, Argument(help=TEAM_HELP, metavar="TEAM", show_default=False)]
Out = Annotated[str, Option(help="A new folder, or that of the same run to resume.", metavar="DIR")]
Preset = Annotated[str, Option(help="quick, standard or thorough.")]
Steps = Annotated[int | None, Option(help="Environment steps to learn from.")]
Settings = Annotated[
    list[str] | None, Option("--set", help="Change a learner setting.", metavar="NAME=VALUE")
]

Env = Annotated[str | None, _in("Team", "Its environment, such as battle:3m. Ours know their own.")]
Opponent = Annotated[str | None, _in("Team", "EPyMARL's prey file, for Tag.", metavar="FILE")]
Layout = Annotated[str | None, _in("Team", "Settles how to read a checkpoint, if you are asked.")]

Victims = Annotated[str | None, _in("Threat", "Agents such as 0,6, or any, or best:M. Default: 0.")]
Budget = Annotated[int | None, _in("Threat", "The most hits in an episode, over all victims.")]
Start = Annotated[str | None, _in("Threat", "The attack's first step: N, A-B or random.")]
Norm = Annotated[str | None, _in("Threat", "Of an observation's change: l1, l2 or linf.")]
Epsilon = Annotated[float | None, _in("Threat", "The bound on that norm.")]
Access = Annotated[
    str | None,
    _in("Threat", "All that the attacker may see: observation,scores,gradients,monitor,simulator."),
]
LastAction = Annotated[
    str | None, _in("Threat", "What a victim is told it did: executed or intended.")
]

Probability = Annotated[float | None, _in("Attack", "Of a strike, for the random attacks.")]
Threshold = Annotated[float | None, _in("Attack", "For gap, entropy and surprise-capped.")]
Hits = Annotated[float | None, _in("Attack", "Tune a rule to this many hits an episode.")]
Penalty = Annotated[float | None, _in("Attack", "The papers' λ, for opt, learned-timing and dyn.")]
DetectionRate = Annotated[float | None, _in("Attack", "How often dyn may be caught.")]
FitSteps = Annotated[int | None, _in("Attack", "Environment steps to fit a learned attack for.")]
Rollouts = Annotated[int | None, _in("Attack", "Simulations per step, for lookahead.")]
Guide = Annotated[
    str | None, _in("Attack", "A fitted attack for lookahead to improve on.", metavar="DIR")
]
Monitor = Annotated[str | None, Option(help="A folder that fit-monitor wrote.", metavar="DIR")]

Seed = Annotated[int, _in("Running", "The same seed gives the same results. Default: 0.")]
Device = Annotated[str, _in("Running", "Where networks run: cpu (the default) or cuda.")]
Workers = Annotated[int, _in("Running", "Cores to spread the playing over. Default: 1.")]
AllWorkers = Annotated[int | None, _in("Running", "Processes to use. Default: the cores, up to 8.")]
Json = Annotated[bool, _in("Running", "Print one JSON object.", "--json")]
