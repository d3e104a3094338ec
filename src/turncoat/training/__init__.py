"""Runs a trainer to its end, with checks, checkpoints and resuming."""
