"""Measure a team, clean or under attack, with or without a monitor."""

from pathlib import Path

from turncoat.analysis.evaluation import Evaluation, default_episodes, evaluate_attack, open_monitor
from turncoat.api.options import EvaluateOptions, takes
from turncoat.attacks.config import build_attack
from turncoat.attacks.options import AttackConfig
from turncoat.attacks.registry import BY_NAME
from turncoat.attacks.stored import ATTACK_FILE
from turncoat.core.options import Source
from turncoat.defence.config import defended
from turncoat.store.subject import open_subject
from turncoat.util.errors import InputError


@takes(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluation:
    """Play `episodes` fresh episodes (default 1,000; fewer in a slow foreign environment).

    An attack given by name is first tuned or fitted on other episodes.
    """
    attack, seed = options.attack, options.seed
    if attack is None and (given := AttackConfig.within(options).given):
        raise InputError(f"`{min(given)}` applies to an attack: name one with `attack`.")
    if isinstance(attack, str) and attack in BY_NAME and (Path(attack) / ATTACK_FILE).is_file():
        raise InputError(
            f"{attack!r} names both an attack and a folder here that holds a fitted one. Write "
            f"./{attack} for the folder, or {attack.swapcase()} to fit a new one."
        )
    with open_subject(Source.within(options)) as bare:
        monitor = open_monitor(options.monitor, bare, options.score)
        subject = defended(bare, monitor, options.respond)
        built = None if attack is None else build_attack(subject, options, monitor, seed)
        count = options.episodes or default_episodes(subject)
        return evaluate_attack(subject, built, monitor, count, seed)
