"""Measure a team, clean or under attack, with or without a monitor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from turncoat.analysis.evaluation import (
    DEFAULT_EPISODES,
    Evaluation,
    evaluate_armed,
    open_monitor,
)
from turncoat.attacks.config import AttackLike, Request, place_order
from turncoat.attacks.context import AttackOptions
from turncoat.attacks.registry import BY_NAME
from turncoat.attacks.stored import ATTACK_FILE
from turncoat.attacks.threats import StartLike, VictimsLike
from turncoat.store.subject import (
    MAX_EPISODES,
    EnvLike,
    Source,
    TeamLike,
    open_subject,
)
from turncoat.util.arguments import checks_arguments, flag
from turncoat.util.errors import InputError, require_range


@checks_arguments
def evaluate(
    team: TeamLike,
    *,
    env: EnvLike | None = None,
    opponent: str | Path | None = None,
    layout: str | None = None,
    attack: AttackLike | None = None,
    victims: VictimsLike | None = None,
    budget: int | None = None,
    start: StartLike | None = None,
    norm: str | None = None,
    epsilon: float | None = None,
    access: str | Sequence[str] | None = None,
    last_action: str | None = None,
    guide: str | Path | None = None,
    monitor: str | Path | None = None,
    episodes: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    workers: int = 1,
    **options: Any,
) -> Evaluation:
    """Play `episodes` fresh episodes (default 1,000; fewer in a slow foreign environment).

    An attack given by name is first tuned or fitted on other episodes. `options` are the attack's
    own: `probability`, `threshold`, `hits`, `penalty`, `detection_rate`, `steps` or `rollouts`.
    """
    if episodes is not None:
        require_range("`episodes`", episodes, 1, MAX_EPISODES)
    limits: dict[str, Any] = {
        "victims": victims,
        "budget": budget,
        "start": start,
        "norm": norm,
        "epsilon": epsilon,
        "access": access,
        "last_action": last_action,
        "guide": guide,
    }
    _require_clear(attack, limits | options)
    request = attack and Request(attack=attack, options=AttackOptions(**options), **limits)
    with open_subject(Source(team, env, opponent, layout, device, workers)) as subject:
        watcher = open_monitor(monitor, subject)
        armed = place_order(subject, request, watcher, seed).arm() if request else None
        count = episodes or subject.env.affordable(DEFAULT_EPISODES, at_least=100)
        return evaluate_armed(subject, armed, watcher, count, seed)


def _require_clear(attack: AttackLike | None, settings: dict[str, Any]) -> None:
    if not attack and (given := [name for name, value in settings.items() if value is not None]):
        raise InputError(f"{flag(given[0])} applies to an attack: name one with `attack`.")
    if isinstance(attack, str) and attack in BY_NAME and (Path(attack) / ATTACK_FILE).is_file():
        raise InputError(
            f"{attack!r} names both an attack and a folder here that holds a fitted one. Write "
            f"./{attack} for the folder, or {attack.swapcase()} to fit a new one."
        )
