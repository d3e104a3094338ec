"""A search over fixed lists of hits. The attacker that it finds looks at nothing while it plays."""

from turncoat.attacks.script.playback import ScriptAttack, script_attack_from
from turncoat.attacks.script.search import SCRIPT, ScriptOptions, find_script

__all__ = ["SCRIPT", "ScriptAttack", "ScriptOptions", "find_script", "script_attack_from"]
