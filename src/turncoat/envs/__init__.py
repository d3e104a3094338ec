"""Environments by name: our own batched simulators, and adapters for everyone else's."""

from turncoat.envs.names import EnvLike, env_names, make_env, runs_foreign_code

__all__ = ["EnvLike", "env_names", "make_env", "runs_foreign_code"]
