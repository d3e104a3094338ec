"""Attacks. `registry` names them all; the rollout enforces their threat."""
