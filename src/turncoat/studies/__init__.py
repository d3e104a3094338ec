"""Grids of experiments from one file."""
