"""Plumbing that knows nothing of teams or games."""
