"""Guards around a user's policy: whatever it does wrong becomes one clear error."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias, get_args

import numpy as np

from turncoat.core.arrays import Floats
from turncoat.core.env import EnvSpec
from turncoat.core.native import NativeBox, NativeSpaces
from turncoat.core.team import BOX_OUTPUTS, Output, Sight
from turncoat.util.errors import InputError
from turncoat.util.factories import describe_failure

Scores: TypeAlias = Literal["q", "logits", "probabilities", "actions", "gaussian"]
OUTPUTS: dict[str, Scores] = {name: name for name in get_args(Scores)}
CHECK_BOTH = "Check the policy and `env`."


@contextmanager
def running(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} failed with {describe_failure(error)}. {remedy}") from error


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The named ones; none for a built-in that hides its signature."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def require_one_each(policies: int, spec: EnvSpec) -> None:
    if policies != spec.n_agents:
        raise InputError(
            f"The team lists {policies} policies, and {spec.name} has {spec.n_agents} agents. "
            "List one per agent, or give a single one for all to share."
        )


def native_spaces(spec: EnvSpec) -> tuple[NativeSpaces, ...]:
    """A batched env has no other terms than ours, apart from the padding of unequal agents."""
    if spec.native is not None:
        return spec.native
    used = (spec.obs_low != 0) | (spec.obs_high != 0)
    sizes = spec.obs_size - used[:, ::-1].argmax(axis=1)
    # What is always zero for the largest agent too is no padding.
    sizes[sizes == sizes.max()] = spec.obs_size
    plain = [NativeSpaces.plain(size, spec.n_actions) for size in sizes.tolist()]
    if (box := spec.box) is None:
        return tuple(plain)
    dims = box.dims - ((box.low != 0) | (box.high != 0))[:, ::-1].argmax(axis=1)
    dims[dims == dims.max()] = box.dims
    return tuple(
        replace(native, actions=NativeBox(tuple(low[:size]), tuple(high[:size]), (size,)))
        for native, low, high, size in zip(
            plain, box.low.tolist(), box.high.tolist(), dims.tolist(), strict=True
        )
    )


def fitting_output(output: Scores | None, samples: bool, spec: EnvSpec) -> Scores | None:
    """What the policy gives. In a box that is the action itself, unless it says otherwise."""
    if spec.box is None:
        if output in BOX_OUTPUTS:
            raise InputError(
                f"output={output!r} is for continuous actions, and those of {spec.name} are "
                f"discrete. {CHECK_BOTH}"
            )
        return output
    if output not in (None, *BOX_OUTPUTS) or (samples and output != "gaussian"):
        raise InputError(
            f"The actions of {spec.name} are continuous, so a policy returns the action itself, or "
            "with output='gaussian' its means and log standard deviations. Only those are sampled."
        )
    return output or "actions"


def team_output(output: Scores | None) -> Output:
    return "logits" if output == "probabilities" else output or "choices"


def finite_points(
    outputs: Annotated[Floats, "row agent output"], sight: Sight
) -> Annotated[Floats, "row agent output"]:
    """The dead need no action."""
    if (lacking := sight.alive & ~np.isfinite(outputs).all(axis=-1)).any():
        raise InputError(
            f"The policy of agent {np.argwhere(lacking)[0, 1]} gave NaN or an infinite action. "
            "Check its weights, and `env`."
        )
    return np.where(sight.alive[..., None], outputs, np.float32(0))


def finite_scores(
    scores: Annotated[Floats, "row agent action"], sight: Sight
) -> Annotated[Floats, "row agent action"]:
    """Only the living agents' legal actions need a score. The rest become zero if they lack one."""
    finite = np.isfinite(scores)
    lacking = sight.legal & sight.alive[..., None] & ~finite
    if lacking.any():
        _, agent, action = np.argwhere(lacking)[0]
        raise InputError(
            f"The policy of agent {agent} gave NaN, an infinite score or none for its legal action "
            f"{action}. It must give a finite score for each of the agent's actions: check its "
            "weights, and `env`."
        )
    return np.where(finite, scores, np.float32(0))


def checked_scores(
    scores: Annotated[Floats, "row agent action"],
    sight: Sight,
    output: Scores | None,
    samples: bool,
) -> Annotated[Floats, "row agent action"]:
    """Scores are NaN past the end of what the policy gave."""
    if output in BOX_OUTPUTS:
        return finite_points(scores, sight)
    scores = finite_scores(scores, sight)
    if samples and output != "probabilities" and _are_probabilities(scores[sight.alive]):
        raise InputError(
            "The policy's scores are all positive and sum to 1, so a softmax would distort them. "
            "Pass output='probabilities'."
        )
    return scores


def _are_probabilities(scores: Annotated[Floats, "slot action"]) -> bool:
    # A handful of logits can sum to one by chance.
    sum_to_one = (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-5)
    return bool(len(scores) >= 8 and sum_to_one)


def illegal(agent: int, action: object, legal: Sequence[object], remedy: str) -> InputError:
    return InputError(
        f"The policy of agent {agent} chose the illegal action {action}; the legal ones were "
        f"[{', '.join(map(str, legal)):.300}]. {remedy}"
    )


def not_repeatable() -> InputError:
    return InputError(
        "The policy gave two answers to the same input, so no run could be repeated. In place of "
        "drawing at random, return probabilities and pass output='probabilities', samples=True "
        "(for continuous actions, output='gaussian'). In place of keeping state, take and return "
        "a memory."
    )
