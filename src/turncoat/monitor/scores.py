"""The table of scores. A new one is a dataclass in a file of its own, and a line here."""

from typing import Any

from turncoat.core.options import MAX_WINDOW
from turncoat.envs.options import given_twice, split_options
from turncoat.monitor.evidence import Evidence, RatioWeights
from turncoat.monitor.normality import Normality
from turncoat.monitor.score import Score
from turncoat.monitor.user_score import UserScore
from turncoat.nets.user.checks import parameters_of
from turncoat.util.errors import InputError, one_of, require_range
from turncoat.util.factories import load_attribute

SCORE_TYPES: dict[str, type[Score]] = {
    "evidence": Evidence,
    "normality": Normality,
}
SCORES = {name: kind.summary for name, kind in SCORE_TYPES.items()}
FROM_PYTHON = "an object given in Python"


def is_users(score: Any) -> bool:
    """Whether this is an object or `file.py:factory`, rather than a name from the table."""
    return not isinstance(score, str) or ":" in score or ".py" in score.lower()


def score_name(score: Any, window: int | None = None) -> str:
    """What results call it. For a user's own, this runs its factory."""
    return users_score(score, window).name if is_users(score) else one_of("score", score, SCORES)


def make_score(name: str, window: int | None, weights: RatioWeights | None = None) -> Score:
    """One from the table."""
    kind = SCORE_TYPES[one_of("score", name, SCORES)]
    takes = {parameter.name for parameter in parameters_of(kind)}
    if window is not None:
        require_range("`window`", window, 1, MAX_WINDOW)
        if "window" not in takes:
            raise InputError("`window` belongs to the paper's score: add `score=normality`.")
    given = {"window": window, "weights": weights}
    return kind(**{key: value for key, value in given.items() if value and key in takes})


def users_score(score: Any, window: int | None) -> UserScore:
    """`window`, if there is one, and any options after the name go to its factory."""
    code, options = FROM_PYTHON, dict[str, Any]()
    if isinstance(score, str):
        code, (reference, options) = score.strip(), split_options(score)
        score = load_attribute(reference)
    if window is not None:
        if "window" in options:
            raise given_twice("window")
        options["window"] = window
    own = UserScore(score, options, code)
    if own.name.strip().casefold() in SCORES:
        own.name = f"own-{own.name}"
    return own
