"""A user's own score: an object with `advance`, or a class or function that builds one."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Floats, Ints
from turncoat.core.choices import log_softmax, sample
from turncoat.core.options import MAX_WINDOW
from turncoat.core.seeds import episode_seeds, uniform
from turncoat.monitor.score import Score
from turncoat.nets.user.checks import running
from turncoat.util.errors import InputError, require_range

REMEDY = "Fix the score and try again."
SAMPLE_PAIRS, SAMPLE_STEPS = 16, 200


class UserScore(Score):
    """It works on copies, and whatever it does wrong becomes one clear error."""

    def __init__(self, given: Any, options: Mapping[str, Any], code: str) -> None:
        """`options` are for the factory, and `code` says where it came from."""
        self.code, self.inner = code, given
        if callable(given) and (isinstance(given, type) or not hasattr(given, "advance")):
            with running("The score's factory", REMEDY):
                self.inner = given(**options)
        elif options:
            raise InputError(f"The score is already built, so it takes no `{min(options)}`.")
        if not callable(getattr(self.inner, "advance", None)):
            raise InputError(
                f"A {type(self.inner).__name__} is not a score. Give an object with a method "
                "advance(state, log_probs, actions), or a function that returns one."
            )
        usual_name = getattr(given, "__name__", type(given).__name__)
        self.name = str(getattr(self.inner, "name", usual_name))

    def state_size(self, n_actions: int) -> int:
        if not hasattr(self.inner, "state_size"):
            return 0
        with running("The score's state_size(n_actions)", "It returns a whole number."):
            size = int(self.inner.state_size(n_actions))
        require_range("The score's state_size", size, 0, 2 * (MAX_WINDOW + n_actions))
        return size

    def advance(
        self,
        state: Annotated[Floats, "pair state"],
        log_probs: Annotated[Floats, "pair action"],
        actions: Annotated[Ints, "pair"],
    ) -> tuple[Annotated[Floats, "pair state"], Annotated[Floats, "pair"]]:
        if not len(state):
            return state, np.zeros(0, np.float32)
        with running(
            "The score's advance", "It returns (state, suspicion), one row for each pair."
        ):
            after, suspicion = self.inner.advance(state.copy(), log_probs.copy(), actions.copy())
            after = _checked("state", after, state.shape)
            return after, _checked("suspicion", suspicion, actions.shape)

    def sample_suspicion(self, n_actions: int) -> Annotated[Floats, "step pair"]:
        """What it makes of fixed forecasts and actions, by which a stored monitor knows it."""
        first, again = (self._run_sample(n_actions) for _ in range(2))
        if not is_same_suspicion(first, again):
            raise InputError(
                f"The score {self.name} gave two answers to the same input. It may draw nothing at "
                "random, and must keep all that it remembers in `state`."
            )
        return first

    def _run_sample(self, n_actions: int) -> Annotated[Floats, "step pair"]:
        seeds = episode_seeds(0, "score sample", SAMPLE_PAIRS)
        sharpness = np.geomspace(0.5, 30, SAMPLE_PAIRS)[:, None]
        # Every other pair plays at random, and the rest as forecast.
        is_loyal = np.arange(SAMPLE_PAIRS)[:, None] % 2
        state: Floats = np.zeros((SAMPLE_PAIRS, self.state_size(n_actions)), np.float32)
        suspicion = np.empty((SAMPLE_STEPS, SAMPLE_PAIRS), np.float32)
        for step in range(SAMPLE_STEPS):
            log_probs = log_softmax(sharpness * uniform(seeds, "forecast", step, (n_actions,)))
            actions = sample(np.exp(is_loyal * log_probs), uniform(seeds, "action", step))
            state, suspicion[step] = self.advance(state, log_probs.astype(np.float32), actions)
        return suspicion


def is_same_suspicion(first: Floats, second: Floats) -> bool:
    """Up to the rounding of another machine, whatever the score's scale."""
    tolerance = 1e-5 * np.abs(first).max()
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-4, atol=tolerance)


def _checked(what: str, given: Any, shape: tuple[int, ...]) -> Floats:
    with np.errstate(over="ignore"):
        values = np.array(given, np.float32)
    if values.shape != shape:
        raise InputError(
            f"The score's advance gave a {what} of shape {values.shape}, not {shape}. It "
            "returns (state, suspicion), with a row for each pair and state_size columns of state."
        )
    if not np.isfinite(values).all():
        raise InputError(f"The score's advance returned NaN or infinity in its {what}. {REMEDY}")
    return values
