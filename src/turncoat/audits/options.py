"""An audit's options. It imports nothing heavy."""

from pathlib import Path

from turncoat.core.options import (
    STRENGTH_HELP,
    ExecutorOptions,
    ListText,
    OutOptions,
    ResponseOptions,
    Several,
    TeamOptions,
)
from turncoat.util.options import option

MAX_REQUIRED_HITS = 1000


class SuiteOptions(ExecutorOptions, TeamOptions, OutOptions):
    preset: str = option("standard", "quick, standard or thorough.")


class AuditOptions(ResponseOptions, SuiteOptions):
    time: float | None = option(
        None, "Give the best verdict that this time allows.", (1, 10**7), metavar="SECONDS"
    )
    attack: Several = option(
        None, "Add this attack to the suite. It may be repeated.", metavar="NAME|PATH"
    )
    access: str | None = option(
        None,
        "The most that attackers have: sensors, observation, scores or simulator (the default).",
        panel="Threat",
        metavar="LEVEL",
    )
    victims: ListText = option(
        None, "The agents that may be hit, by number or name. Default: any.", panel="Threat"
    )
    strength: float = option(1.0, STRENGTH_HELP, (0, 1), panel="Threat", metavar="SHARE")
    break_at: float = option(
        0.5,
        "The share of its wins whose loss breaks a team.",
        (0.001, 1),
        panel="Gate",
        metavar="SHARE",
    )
    require_hits: int | None = option(
        None,
        "Exit with 1 unless it takes this many hits to break the team.",
        (1, MAX_REQUIRED_HITS),
        panel="Gate",
        metavar="K",
    )
    baseline: str | Path | None = option(
        None,
        "Exit with 1 if the team is weaker than in this earlier audit.",
        panel="Gate",
        metavar="DIR",
    )
