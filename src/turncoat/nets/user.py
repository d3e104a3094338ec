"""A user's own policy as a team."""

from typing import Any

from turncoat.core.env import EnvSpec
from turncoat.core.errors import InputError
from turncoat.core.team import Team


def as_team(policy: Any, spec: EnvSpec, device: str, *, is_factory: bool = False) -> Team:
    team = policy() if is_factory else policy
    if not isinstance(team, Team):
        raise InputError(f"A {type(team).__name__} is not a team.")
    return team
