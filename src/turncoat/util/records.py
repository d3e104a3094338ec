"""The base of settings and results."""

from collections.abc import Callable
from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Plain, validated, immutable data."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    # Set by the layer that can draw a record, which lies above this one.
    to_html: ClassVar[Callable[["Record"], str] | None] = None

    def _repr_html_(self) -> str | None:
        """How a notebook shows it."""
        return Record.to_html(self) if Record.to_html else None
