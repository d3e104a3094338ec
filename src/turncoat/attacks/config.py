"""Turns the attack that a user asks for into one that is ready to play, with its threat."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from turncoat.attacks.context import AttackContext, AttackOptions
from turncoat.attacks.imported import load_imported_attacker
from turncoat.attacks.registry import BY_NAME, AttackKind, attack_kind, require_options
from turncoat.attacks.stored import ATTACK_FILE, AttackCard, read_attack, write_attack
from turncoat.attacks.threats import (
    StartLike,
    VictimsLike,
    parse_access,
    parse_start,
    parse_victims,
)
from turncoat.attacks.victims import best_victims, scouting
from turncoat.core.attack import Attack
from turncoat.core.monitor import Monitor
from turncoat.core.threat import Threat
from turncoat.store.subject import Subject
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, require_range
from turncoat.util.progress import tell

AttackLike: TypeAlias = str | Path | Attack
PAPERS_VICTIM = (0,)


@dataclass(frozen=True, kw_only=True)
class Request:
    """None leaves a setting to the attack: to its default, or to what it was fitted with."""

    attack: AttackLike
    victims: VictimsLike | None = None
    budget: int | None = None
    start: StartLike | None = None
    norm: str | None = None
    epsilon: float | None = None
    access: str | Sequence[str] | None = None
    last_action: str | None = None
    guide: str | Path | None = None
    options: AttackOptions = field(default_factory=AttackOptions)
    effort: float = 1.0


class Armed(NamedTuple):
    name: str
    attack: Attack
    threat: Threat


class Order(NamedTuple):
    """A request that has been checked, before any tuning or fitting."""

    name: str
    source: AttackKind | Attack
    target: AttackContext
    best_of: int | None  # the size of the victim set still to be chosen

    def arm(self) -> Armed:
        target = self.target
        if self.best_of:
            victims = best_victims(
                target, self._attack(scouting(target, self.best_of)), self.best_of
            )
            target = replace(target, threat=replace(target.threat, victims=victims))
        return Armed(self.name, self._attack(target), target.threat)

    def _attack(self, target: AttackContext) -> Attack:
        return self.source if isinstance(self.source, Attack) else self.source.prepare(target)


def place_order(subject: Subject, request: Request, monitor: Monitor | None, seed: int) -> Order:
    target = AttackContext(
        env=subject.env,
        team=subject.team,
        threat=Threat(victims=PAPERS_VICTIM),
        monitor=monitor,
        options=request.options,
        effort=request.effort,
        seed=seed,
        device=subject.source.device,
    )
    name, source, threat = _find(request.attack, subject, target)
    require_options(name, source.options if isinstance(source, AttackKind) else (), request.options)
    if (request.norm or request.epsilon is not None) and not threat.epsilon and name != "custom":
        raise InputError(
            f"`norm` and `epsilon` bound the obs-* attacks: leave them out for {name}."
        )
    if request.guide is not None:
        if name != "lookahead":
            raise InputError(f"`guide` is for lookahead: leave it out for {name}.")
        target = replace(target, guide=_find_stored(request.guide, subject, target)[1])
    best_of = _best_of(request.victims, subject)
    threat = _amended(
        threat, replace(request, victims="any") if best_of else request, subject, seed
    )
    threat.victims_in(subject.spec)
    return Order(name, source, replace(target, threat=threat), best_of)


def _find(
    attack: AttackLike, subject: Subject, target: AttackContext
) -> tuple[str, AttackKind | Attack, Threat]:
    if isinstance(attack, Attack):
        return "custom", attack, target.threat
    is_name = isinstance(attack, str) and attack.strip().lower() in map(str.lower, BY_NAME)
    if not is_name and (os.path.exists(attack) or os.sep in str(attack)):  # noqa: PTH110
        return _find_stored(attack, subject, target)
    kind = attack_kind(str(attack))
    threat = target.threat
    if target.options.penalty is None:
        threat = replace(threat, budget=kind.default_budget)
    if kind.bound:
        threat = replace(threat, norm=kind.bound[0], epsilon=kind.bound[1])
    return kind.name, kind, threat


def _find_stored(
    path: str | Path, subject: Subject, target: AttackContext
) -> tuple[str, Attack, Threat]:
    path = user_path(path)
    folder = path.parent if path.stem == Path(ATTACK_FILE).stem and path.is_file() else path
    if not path.exists():
        raise InputError(f"There is no attack at {path}. Give a folder that fit-attack wrote.")
    if not (folder / ATTACK_FILE).is_file():
        return "imported", load_imported_attacker(path, subject.spec, target.device), target.threat
    card = AttackCard.read(folder / ATTACK_FILE)
    attack = read_attack(folder, target)
    if {"team": card.team, "env": card.env, "env_version": card.env_version} != subject.identity:
        tell(f"Note: {folder} was fitted against another team or environment, so it may be weak.")
    return card.attack, attack, card.threat


def _best_of(victims: VictimsLike | None, subject: Subject) -> int | None:
    match = re.fullmatch(r"best(?:\s*:\s*([0-9]{1,9}))?", str(victims).strip().lower())
    if not match:
        return None
    size = int(match[1] or 1)
    require_range("The number after `victims=best:`", size, 1, subject.spec.n_agents)
    return size


def _amended(threat: Threat, request: Request, subject: Subject, seed: int) -> Threat:
    changes: dict[str, Any] = {
        "budget": request.budget,
        "epsilon": request.epsilon,
        "norm": request.norm and request.norm.strip().lower(),
        "last_action": request.last_action and request.last_action.strip().lower(),
        "access": None if request.access is None else parse_access(request.access),
        "start": None if request.start is None else parse_start(request.start, subject, seed),
    }
    threat = replace(
        threat, **{name: value for name, value in changes.items() if value is not None}
    )
    if request.victims is None:
        return threat
    return replace(threat, victims=parse_victims(request.victims), draws_victims=None)


def arm_into(folder: Path, order: Order, subject: Subject) -> Armed:
    """The caller has claimed the folder for this order, so an attack already in it is kept."""
    if not (folder / ATTACK_FILE).is_file():
        name, attack, threat = order.arm()
        folder.mkdir(parents=True, exist_ok=True)
        write_attack(folder, name, attack, threat, subject.identity, order.target.seed)
    card = AttackCard.read(folder / ATTACK_FILE)
    return Armed(card.attack, read_attack(folder, order.target), card.threat)
