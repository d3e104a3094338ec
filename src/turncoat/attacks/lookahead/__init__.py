"""An attacker that needs no training: it searches for plans on forks of the simulator."""

from turncoat.attacks.lookahead.build import LOOKAHEAD, lookahead
from turncoat.attacks.lookahead.planner import Lookahead

__all__ = ["LOOKAHEAD", "Lookahead", "lookahead"]
