"""Every attack by name. A new attack is one file and one line here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from turncoat.attacks import rules
from turncoat.attacks.context import AttackContext, AttackOptions
from turncoat.attacks.learned import kinds
from turncoat.attacks.lookahead import lookahead
from turncoat.attacks.observation import observation_attack
from turncoat.attacks.rules import Rule, RuleAttack, tune_rule
from turncoat.core.attack import Attack
from turncoat.core.threat import Norm
from turncoat.util.arguments import flag
from turncoat.util.errors import InputError, look_up

DEFAULT_BUDGET = 8


@dataclass(frozen=True)
class AttackKind:
    name: str
    alias: str | None  # the papers' abbreviation
    summary: str
    build: Callable[[AttackContext], Attack]
    options: tuple[str, ...] = ()  # the fields of AttackOptions that it takes
    bound: tuple[Norm, float] | None = None  # its default, if it perturbs observations
    default_budget: int | None = None  # where neither a budget nor a penalty is given

    @property
    def learns(self) -> bool:
        return "steps" in self.options

    def prepare(self, target: AttackContext) -> Attack:
        """Tune or fit the attack against the target."""
        require_options(self.name, self.options, target.options)
        return self.build(target)


def require_options(name: str, accepted: tuple[str, ...], options: AttackOptions) -> None:
    if extra := [option for option in options.given if option not in accepted]:
        takes = f" It takes {', '.join(map(flag, accepted))}." if accepted else ""
        raise InputError(f"The attack {name} has no use for {flag(extra[0])}: leave it out.{takes}")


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
        partial(tune_rule, rules.GAP_RULE),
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
        lambda target: RuleAttack(Rule(rules.always, rules.worst_action)),
    ),
    AttackKind(
        "learned-timing",
        "RL-F",
        "learns when to force the lowest-scored action",
        kinds.learned_timing,
        ("penalty", "steps"),
        default_budget=DEFAULT_BUDGET,
    ),
    AttackKind(
        "opt",
        None,
        "learns whom to hit, when, and with which action",
        kinds.opt,
        ("penalty", "steps"),
        default_budget=DEFAULT_BUDGET,
    ),
    AttackKind("act", None, "learns to play the victim against its team", kinds.act, ("steps",)),
    AttackKind(
        "dyn",
        None,
        "learns to do damage without alarming a monitor",
        kinds.dyn,
        ("penalty", "detection_rate", "steps"),
    ),
    AttackKind(
        "surprise-capped",
        None,
        "learns to do damage with only the actions that a monitor finds likely",
        kinds.surprise_capped,
        ("threshold", "steps"),
    ),
    AttackKind(
        "obs-jsma",
        "OBS",
        "induces a learned attacker's actions by shifting pairs of features",
        partial(observation_attack, "obs-jsma"),
        ("steps",),
        bound=("l1", 10.0),
    ),
    AttackKind(
        "obs-fgsm",
        "FGSM",
        "induces them by one gradient step on the observation",
        partial(observation_attack, "obs-fgsm"),
        ("steps",),
        bound=("linf", 0.1),
    ),
    AttackKind(
        "obs-pgd",
        "PGD",
        "induces them by ten projected gradient steps",
        partial(observation_attack, "obs-pgd"),
        ("steps",),
        bound=("linf", 0.1),
    ),
    AttackKind(
        "lookahead",
        None,
        "plans its hits on forks of the simulator, with no training",
        lookahead,
        ("rollouts",),
        default_budget=DEFAULT_BUDGET,
    ),
)
BY_NAME = {kind.name: kind for kind in ATTACKS} | {
    kind.alias: kind for kind in ATTACKS if kind.alias
}


def attack_kind(name: str) -> AttackKind:
    return look_up("attack", name, BY_NAME)
