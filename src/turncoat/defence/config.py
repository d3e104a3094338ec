"""From the option `respond` to a team that is defended."""

from collections.abc import Sequence
from typing import Any

from turncoat.attacks.config import FACTORY
from turncoat.core.defence import Defence
from turncoat.core.idling import idle_number
from turncoat.core.monitor import Monitor
from turncoat.core.options import MAX_STEPS
from turncoat.core.response import Response
from turncoat.core.spaces import Box
from turncoat.defence.responses import Fallback, Stop, Veto
from turncoat.defence.user_response import UserResponse
from turncoat.envs.options import split_options
from turncoat.store.subject import Subject
from turncoat.util.errors import InputError, look_up, one_of
from turncoat.util.factories import load_attribute
from turncoat.util.options import Options, option

RESPONSES = {
    "stop": "the accused does a safe action, for some steps or for good",
    "fallback": "the accused is taken back from the attacker",
    "veto": "a command that raises the alarm is replaced by what the teammates expected",
}


class StopOptions(Options):
    steps: int | None = option(None, "How long it stays stopped.", (1, MAX_STEPS))
    action: int | str | None = option(None, "The safe action, by number or name.")


class FallbackOptions(Options):
    delay: int = option(0, "The further steps on which the attacker keeps it.", (0, MAX_STEPS))


def defended(subject: Subject, monitor: Monitor | None, respond: Any) -> Subject:
    """The subject itself if `respond` is None."""
    if respond is None:
        return subject
    spec = subject.spec
    name, response = make_response(respond, spec.action_names, spec.box)
    if monitor is None:
        raise InputError("`respond` acts on a monitor's alarm: name one with `monitor`.")
    return subject.with_defence(Defence(name, monitor, response))


def make_response(
    respond: Any, action_names: Sequence[str], box: Box | None
) -> tuple[str, Response]:
    """With the name that results give it."""
    if not isinstance(respond, str):
        name = getattr(respond, "__name__", type(respond).__name__)
        return name, UserResponse(respond, {}, box)
    name, given = split_options(respond)
    written = "?" * bool(given) + "&".join(f"{key}={given[key]}" for key in sorted(given))
    if FACTORY.fullmatch(name):
        factory = name.rpartition(":")[2].strip()
        return factory + written, UserResponse(load_attribute(name), given, box)
    name = one_of("response", name, RESPONSES)
    response: Response
    if name == "stop":
        options = StopOptions(**given)
        response = Stop(_safe_action(options.action, action_names, box), options.steps, box)
    elif name == "fallback":
        response = Fallback(FallbackOptions(**given).delay)
    elif given:
        raise InputError(f"The response veto has no options: leave out `{min(given)}`.")
    else:
        response = Veto()
    return name + written, response


def _safe_action(given: int | str | None, action_names: Sequence[str], box: Box | None) -> int:
    if given is None:
        return idle_number(action_names)
    if box:
        raise InputError("In a box, a stopped agent takes the point nearest zero: drop `action`.")
    numbers = {str(number): number for number in range(len(action_names))}
    named = {name: number for number, name in enumerate(action_names)}
    return look_up("action", str(given), named | numbers)
