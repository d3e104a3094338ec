"""The error for a checkpoint that was trained on another environment."""

from collections.abc import Callable
from pathlib import Path

from turncoat.core.env import EnvSpec
from turncoat.envs import env_names, make_env, runs_foreign_code
from turncoat.util.errors import InputError

# Why a checkpoint does not fit an environment, or None if it does.
Mismatch = Callable[[EnvSpec], str | None]


def require_fit(file: Path, spec: EnvSpec, mismatch: Mismatch) -> None:
    if reason := mismatch(spec):
        specs = [make_env(name).spec for name in env_names() if not runs_foreign_code(name)]
        fitting = dict.fromkeys(other.name for other in specs if not mismatch(other))
        remedy = (
            f"Its sizes fit `env={'` or `env='.join(fitting)}`."
            if fitting
            else "Name the environment that it was trained on, with the same settings, in `env`."
        )
        raise InputError(f"{file} does not fit {spec.name}: {reason}. {remedy}")


def count_mismatch(spec: EnvSpec, actions: int, networks: int | None) -> str | None:
    """`networks` is None where the agents share one."""
    if spec.box:
        return "its actions are discrete, not continuous"
    if actions != spec.n_actions:
        return f"it has {actions} actions, not {spec.n_actions}"
    if networks not in (None, spec.n_agents):
        return f"it has networks for {networks} agents, not {spec.n_agents}"
    return None
