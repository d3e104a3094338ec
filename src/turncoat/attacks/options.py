"""The attacks' options that are flags of the command. It imports nothing heavy.

Any other option of an attack goes in its name, as in `mine.py:make?depth=3`. An option that is
None is left to the attack.
"""

from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from turncoat.core.options import MAX_BUDGET, Several, ThreatOptions
from turncoat.util.options import Options, option


def _option(text: str, between: tuple[float, float] | None = None, **display: Any) -> Any:
    return option(None, text, between, panel="Attack", **display)


class ThresholdOptions(Options):
    threshold: float | None = _option("For gap, entropy and surprise-capped.", (-1e6, 1e6))


class TunedOptions(Options):
    hits: float | None = _option("Tune a rule to this many hits an episode.", (0, MAX_BUDGET))

    @model_validator(mode="after")
    def _has_one_setting(self) -> Self:
        return self.require_at_most_one("probability", "threshold", "hits")


class AccidentOptions(Options):
    probability: float | None = _option("Of a strike, for random attacks and accidents.", (0, 1))


class ChanceRuleOptions(AccidentOptions, TunedOptions):
    pass


class SignalRuleOptions(TunedOptions, ThresholdOptions):
    pass


class FitOptions(Options):
    steps: int | None = _option("Environment steps to fit a learned attack for.", (1, 10**10))


class PenaltyOptions(FitOptions):
    penalty: float | None = _option("The papers' λ, for opt, learned-timing and dyn.", (0, 10**6))


class DynOptions(PenaltyOptions):
    detection_rate: float | None = _option("How often dyn may be caught.", (0, 1))

    @model_validator(mode="after")
    def _has_one_objective(self) -> Self:
        return self.require_at_most_one("penalty", "detection_rate")


class CappedOptions(FitOptions, ThresholdOptions):
    pass


class GuideOptions(Options):
    guide: Several = _option(
        "A fitted attack to start from, or for obs-* to induce. It may be repeated.", metavar="DIR"
    )


class ObservationOptions(GuideOptions, FitOptions):
    pass


class LookaheadOptions(GuideOptions):
    rollouts: int | None = _option("New plans in a search, for lookahead.", (8, 10**5))


class AttackFlags(LookaheadOptions, DynOptions, SignalRuleOptions, ChanceRuleOptions):
    """Each attack takes some of these."""


class AttackConfig(AttackFlags, ThreatOptions):
    """An attack as a user asks for it."""

    attack: Any = option(
        None, "A name, a fitted attack's folder, or file.py:factory.", metavar="NAME|PATH"
    )
    fitted: str | Path | None = _option("Where fit-attack stored your own attack.", metavar="DIR")
