"""Audit a trained cooperative multi-agent team."""
