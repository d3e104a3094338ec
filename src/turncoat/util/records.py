"""The base of settings and results."""

from importlib import import_module

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Plain, validated, immutable data."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    def _repr_html_(self) -> str:
        """How a notebook shows it. The report layer lies above this one, so it is found late."""
        return import_module("turncoat.report.notebook").html_for(self)
