"""Spells options as flags: in a command's signature, and in the messages that name them."""

import inspect
import re
from collections.abc import Mapping
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Argument, Option

from turncoat.api.options import COMMAND_OPTIONS, signature_of
from turncoat.util.arguments import flag
from turncoat.util.errors import InputError
from turncoat.util.options import display_of, number_type

_NAMED = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")
_FLAGS = {
    name: display.flag or flag(name)
    for model in COMMAND_OPTIONS.values()
    for name, field in model.model_fields.items()
    if not (display := display_of(field)).positional
}


def as_flags(message: str) -> str:
    """Turns `budget` into --budget, and `env=tag` into --env tag."""

    def spell(match: re.Match[str]) -> str:
        name, value = match.groups()
        return f"{_FLAGS[name]} {value or ''}".strip() if name in _FLAGS else match[0]

    return _NAMED.sub(spell, message)


def signature_for(command: str) -> inspect.Signature:
    """What Typer reads a command's arguments and options from."""
    model = COMMAND_OPTIONS[command]
    parameters = [
        parameter.replace(annotation=_annotation(name, model.model_fields[name]))
        for name, parameter in signature_of(model).parameters.items()
    ]
    json = Option("--json", help="Print one JSON object.", rich_help_panel="Running")
    more: dict[str, tuple[Any, Any]] = {"json": (Annotated[bool, json], False)}
    if command == "list":  # a script may pass the same two to every command; they change no name
        more |= {name: (Annotated[str, Option(hidden=True)], "") for name in ("seed", "device")}
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in more.items()
    ]
    return inspect.Signature(parameters)


def arguments_for(command: str, typed: Mapping[str, Any]) -> dict[str, Any]:
    """An option that was not given is left to the function's own default."""
    fields = COMMAND_OPTIONS[command].model_fields
    return {
        name: _pairs(name, value) if _container(fields[name]) is Mapping else value
        for name, value in typed.items()
        if name in fields and value is not None
    }


def _container(field: FieldInfo) -> Any:
    return next(filter(None, map(get_origin, get_args(field.annotation))), None)


def _annotation(name: str, field: FieldInfo) -> Any:
    display = display_of(field)
    shown: dict[str, Any] = {"help": field.description, "metavar": display.metavar}
    if display.positional:
        return Annotated[str | None, Argument(**shown, show_default=False)]
    kind: Any = bool if field.annotation is bool else number_type(field) or str
    return Annotated[
        list[str] | None if _container(field) else kind | None,
        Option(_FLAGS[name], **shown, rich_help_panel=display.panel, show_default=kind is not bool),
    ]


def _pairs(name: str, pairs: list[str]) -> dict[str, str]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"`{name}` takes NAME=VALUE, such as lr=0.001, not {malformed[0]!r}.")
    return {key.strip(): value.strip() for key, value in (pair.split("=", 1) for pair in pairs)}
