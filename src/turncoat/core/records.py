"""The base of settings and results."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Plain, validated, immutable data."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")
