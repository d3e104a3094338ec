"""A user's own PyTorch modules or plain functions, as a team."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import nn

from turncoat.core.env import EnvSpec
from turncoat.core.team import Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.nets.user.checks import OUTPUTS, parameters_of, running
from turncoat.nets.user.functions import FunctionTeam
from turncoat.nets.user.module_inputs import OBS_FORMS
from turncoat.nets.user.modules import ModuleInterface, ModuleTeam
from turncoat.nets.user.subclasses import CheckedTeam
from turncoat.util.errors import InputError, look_up

__all__ = ["Policy", "as_team", "function_team", "module_team"]

_OBSERVATION_NAMES = ("obs", "observation")


@dataclass(frozen=True)
class Policy:
    """A team that is waiting for its environment."""

    build: Callable[[EnvSpec, str], Team]

    def __call__(self, spec: EnvSpec, device: str = "cpu") -> Team:
        return self.build(spec, device)


def module_team(
    modules: nn.Module | Sequence[nn.Module],
    *,
    output: str | None = None,
    samples: bool = False,
    last_action: bool = False,
    agent_id: bool = False,
    memory_size: int | tuple[int, ...] | None = None,
    observation: str | None = None,
    per_dimension: bool | None = None,
) -> Policy:
    """One module that all agents share, or a list with one for each. A copy plays.

    A module maps a batch of inputs to `output` for each action: "q" (the default), "logits" or
    "probabilities". An agent takes its best legal action or, with `samples`, draws one. Where
    actions are continuous, `output` is "actions" (the default), or "gaussian" for means and then
    log standard deviations, and the action is clipped to its box.

    The input is the observation, then `last_action` and the one-hot `agent_id` if asked for. A
    recurrent module takes and returns its memory too, which starts at zero: `memory_size` is its
    width, or a tuple of widths as for an LSTM cell.

    Two more are needed only where the module leaves them open. `observation` is "native" for the
    env's own form as tensors, or "flat" for Gymnasium's flattening. `per_dimension` says whether
    MultiDiscrete actions get a group of scores per dimension, or one score per joint action.
    """
    interface = ModuleInterface(
        output=None if output is None else look_up("output", output, OUTPUTS),
        samples=samples,
        layout=InputLayout(last_action=last_action, agent_id=agent_id),
        memory_size=memory_size,
        observation=None if observation is None else look_up("observation", observation, OBS_FORMS),
        per_dimension=per_dimension,
    )
    return Policy(partial(ModuleTeam, modules, interface))


def function_team(
    functions: Callable[..., Any] | Sequence[Callable[..., Any]],
    *,
    output: str | None = None,
    samples: bool = False,
    per_dimension: bool | None = None,
) -> Policy:
    """One function that all agents share, or a list with one for each.

    A function maps one agent's observation to its action, both in the env's own terms, or to
    scores, with `output`, `samples` and `per_dimension` as in `module_team`. It may also take
    `legal`, `agent`, `last_action` or `memory`. With `memory`, which starts as None, it returns
    the next one too.
    """
    kind = None if output is None else look_up("output", output, OUTPUTS)
    return Policy(partial(FunctionTeam, functions, kind, samples, per_dimension))


def as_team(policy: Any, spec: EnvSpec, device: str, *, is_factory: bool = False) -> Team:
    """A Team, a Policy, bare modules or functions, or a factory that returns one of those."""
    if is_factory:
        policy = _call_factory(policy, spec)
    if isinstance(policy, Team):
        is_ours = isinstance(policy, NetworkTeam) or type(policy).__module__.startswith("turncoat.")
        return policy if is_ours else CheckedTeam(policy, spec.box)
    members = list(policy) if isinstance(policy, list | tuple) else [policy]
    if isinstance(policy, Policy):
        return policy(spec, device)
    if all(isinstance(member, nn.Module) for member in members):
        return module_team(policy)(spec, device)
    if all(callable(member) and not isinstance(member, nn.Module) for member in members):
        return function_team(policy)(spec, device)
    raise InputError(
        f"A {type(policy).__name__} is not a team. Give a PyTorch module, a function, a list of "
        "either with one per agent, or what module_team or function_team returns."
    )


def _call_factory(factory: Any, spec: EnvSpec) -> Any:
    """`module:name` may also name the policy itself."""
    if isinstance(factory, Policy | nn.Module):
        return factory
    first = next(iter(parameters_of(factory)), None)
    if first and first.name in _OBSERVATION_NAMES:
        return factory
    takes_spec = first and (first.default is first.empty or first.name == "spec")
    hint = "A factory takes nothing or the EnvSpec; a policy's first parameter is named obs."
    with running("The team's factory", hint if takes_spec else "Fix it and try again."):
        return factory(spec) if takes_spec else factory()
