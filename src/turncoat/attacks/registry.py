"""Every attack by name. A new attack is one file and one line here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from turncoat.attacks import rules
from turncoat.attacks.rules import Rule, RuleAttack, tune_rule
from turncoat.attacks.target import Target
from turncoat.core.attack import Attack
from turncoat.core.errors import InputError, look_up
from turncoat.core.threat import Norm


@dataclass(frozen=True)
class AttackKind:
    name: str
    alias: str | None  # the papers' abbreviation
    summary: str
    build: Callable[[Target], Attack]
    options: tuple[str, ...] = ()  # the fields of AttackOptions that it takes
    bound: tuple[Norm, float] | None = None  # its default, if it perturbs observations

    def prepare(self, target: Target) -> Attack:
        """Tune or fit the attack against the target."""
        require_options(self.name, self.options, target)
        return self.build(target)


def require_options(name: str, accepted: tuple[str, ...], target: Target) -> None:
    if extra := [option for option in target.options.given if option not in accepted]:
        takes = f" It takes --{', --'.join(accepted)}." if accepted else ""
        raise InputError(f"The attack {name} has no use for --{extra[0]}: leave it out.{takes}")


ATTACKS = (
    AttackKind(
        "random",
        "Ra-R",
        "a random action at random steps",
        partial(tune_rule, Rule(rules.chance, rules.random_action, sees=("observation",))),
        ("probability", "hits"),
    ),
    AttackKind(
        "random-worst",
        "Ra-L",
        "the lowest-scored action at random steps",
        partial(tune_rule, Rule(rules.chance, rules.worst_action)),
        ("probability", "hits"),
    ),
    AttackKind(
        "gap",
        "Ru-B",
        "the lowest-scored action where the softmax gap is wide",
        partial(tune_rule, Rule(rules.softmax_gap, rules.worst_action)),
        ("threshold", "hits"),
    ),
    AttackKind(
        "entropy",
        None,
        "the lowest-scored action where the policy's entropy is low",
        partial(tune_rule, Rule(rules.negative_entropy, rules.worst_action)),
        ("threshold", "hits"),
    ),
    AttackKind(
        "dense-worst",
        "Ru-D",
        "the lowest-scored action at every step",
        lambda target: RuleAttack(Rule(rules.chance, rules.worst_action)),
    ),
)
BY_NAME = {kind.name: kind for kind in ATTACKS} | {
    kind.alias: kind for kind in ATTACKS if kind.alias
}


def attack_kind(name: str) -> AttackKind:
    return look_up("attack", name, BY_NAME)
