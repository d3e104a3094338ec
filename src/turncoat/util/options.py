"""A group of options is one model. The command, the function and the study file all read it."""

from typing import Any, NamedTuple, Self, get_args

from pydantic import ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from turncoat.util.arguments import require_text
from turncoat.util.errors import InputError, unknown_name
from turncoat.util.records import Record

REQUIRED: Any = ...


class Display(NamedTuple):
    """How the command shows an option."""

    panel: str | None = None
    metavar: str | None = None
    flag: str | None = None  # where it is not the option's name
    positional: bool = False


def option(
    default: Any, text: str, between: tuple[float, float] | None = None, **display: Any
) -> Any:
    low, high = between or (None, None)
    extra: dict[str, Any] = {"display": Display(**display), "between": between}
    return Field(default, description=text, ge=low, le=high, json_schema_extra=extra)


def display_of(field: FieldInfo) -> Display:
    return _extra(field).get("display", Display())


def number_type(field: FieldInfo) -> type | None:
    """`int` or `float`, for an option that takes only that or None."""
    kinds = set(get_args(field.annotation) or [field.annotation]) - {type(None)}
    return next((kind for kind in (int, float) if kinds == {kind}), None)


class Options(Record):
    """Refuses a bad value with an `InputError` that names its field."""

    model_config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, /, *positional: Any, **named: Any) -> None:
        fields = type(self).model_fields
        try:
            super().__init__(**dict(zip(fields, positional, strict=False)), **named)
        except ValidationError as error:
            raise _explain(error, fields) from None

    @field_validator("*", mode="before")
    @classmethod
    def _is_plain(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        if isinstance(value, bool) and number_type(cls.model_fields[name]):
            raise InputError(f"`{name}` must be a number, not {value}.")
        require_text(value)
        return value

    @property
    def given(self) -> dict[str, Any]:
        """The options that are not None."""
        return {name: value for name, value in self if value is not None}

    def changed(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    @classmethod
    def within(cls, whole: Record, **changes: Any) -> Self:
        """This group's share of a larger set of options."""
        return cls(**{name: value for name, value in whole if name in cls.model_fields} | changes)

    def require_at_most_one(self, *names: str) -> Self:
        if len(given := [name for name in names if name in self.given]) > 1:
            raise InputError(f"Give only one of `{'` and `'.join(given)}`.")
        return self


def _extra(field: FieldInfo) -> dict[str, Any]:
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


def _explain(error: ValidationError, fields: dict[str, FieldInfo]) -> InputError:
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return cause
    name, kind = str((*problem["loc"], "options")[0]), problem["type"]
    if kind == "extra_forbidden":
        return unknown_name("option", name, fields)
    if kind == "missing":
        return InputError(f"`{name}` is required.")
    rule = problem["msg"].replace("Input should", "must").removeprefix("Value error, ")
    between = _extra(fields[name]).get("between") if name in fields else None
    if between and kind in ("greater_than_equal", "less_than_equal", "finite_number"):
        rule = "must be between {:,} and {:,}".format(*between)
    return InputError(f"`{name}` {rule}, not {problem['input']!r:.60}.")
