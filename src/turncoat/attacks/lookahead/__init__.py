"""An attacker that needs no training: it searches for plans on forks of the simulator."""

from turncoat.attacks.lookahead.planner import LOOKAHEAD, Lookahead, lookahead

__all__ = ["LOOKAHEAD", "Lookahead", "lookahead"]
