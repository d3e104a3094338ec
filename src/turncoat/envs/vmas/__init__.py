"""The scenarios of the `vmas` package, stepped as a batch."""

from turncoat.envs.vmas.env import make_vmas

__all__ = ["make_vmas"]
