"""Run a grid of experiments from one file."""

from turncoat.workflows.study.command import Study, study

__all__ = ["Study", "study"]
