"""Environments by name: our own batched simulators, and adapters for everyone else's."""

from turncoat.envs.names import env_names, make_env, runs_foreign_code

__all__ = ["env_names", "make_env", "runs_foreign_code"]
