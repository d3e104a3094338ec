"""Every attack by name. A new attack is one file and one line here."""

from turncoat.attacks import accidents, observation, rules
from turncoat.attacks.kind import AttackKind
from turncoat.attacks.learned import opt, stealthy
from turncoat.attacks.lookahead import LOOKAHEAD
from turncoat.attacks.script import SCRIPT
from turncoat.attacks.silence import SILENCE
from turncoat.attacks.sweep import SWEEP
from turncoat.util.errors import look_up

ATTACKS: tuple[AttackKind, ...] = (
    *rules.KINDS,
    SCRIPT,
    opt.LEARNED_TIMING,
    opt.OPT,
    stealthy.ACT,
    stealthy.DYN,
    stealthy.SURPRISE_CAPPED,
    *observation.KINDS,
    SWEEP,
    LOOKAHEAD,
    SILENCE,
    *accidents.KINDS,
)
BY_NAME = {kind.name: kind for kind in ATTACKS} | {
    kind.alias: kind for kind in ATTACKS if kind.alias
}


def attack_kind(name: str) -> AttackKind:
    return look_up("attack", name, BY_NAME)


def is_built_in(name: str) -> bool:
    return name.strip().casefold() in map(str.casefold, BY_NAME)
