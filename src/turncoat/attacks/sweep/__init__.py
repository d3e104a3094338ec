"""An attacker that tries hits one by one on a few seeds, and learns which situations are deadly."""

from turncoat.attacks.sweep.attack import SWEEP, SweepAttack, SweepOptions, sweep

__all__ = ["SWEEP", "SweepAttack", "SweepOptions", "sweep"]
