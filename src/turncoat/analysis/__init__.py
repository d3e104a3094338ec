"""Metrics and intervals, from Episodes alone."""
