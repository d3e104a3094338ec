"""From the attack that a user asks for to one that is ready to play, with its threat."""

import os
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from turncoat.attacks.context import AttackContext
from turncoat.attacks.imported import imported_kind
from turncoat.attacks.kind import AttackKind
from turncoat.attacks.options import AttackConfig, AttackFlags
from turncoat.attacks.registry import attack_kind, is_built_in
from turncoat.attacks.stored import ATTACK_FILE, AttackCard, stored_kind, write_attack
from turncoat.attacks.threats import best_of, threat_for
from turncoat.attacks.user import users_kind
from turncoat.attacks.victims import best_victims, scouting
from turncoat.core.attack import Attack
from turncoat.core.monitor import Monitor
from turncoat.core.threat import Threat
from turncoat.envs.options import given_twice, split_options
from turncoat.store.identity import identify
from turncoat.store.subject import Subject
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError
from turncoat.util.factories import load_attribute
from turncoat.util.progress import tell

FACTORY = re.compile(r".+:\s*[^\W\d][\w.]*")


class BuiltAttack(NamedTuple):
    name: str
    attack: Attack
    threat: Threat


class ResolvedAttack(NamedTuple):
    """A config that has been checked, with every default filled in, before any tuning or fit."""

    kind: AttackKind
    context: AttackContext
    best_of: int | None  # the size of the victim set still to be chosen

    @property
    def is_fitted(self) -> bool:
        """Whether building it is work that is worth storing."""
        plays = self.kind.is_fitted(self.context.options, self.context.threat)
        return bool(self.kind.save and (self.best_of or (plays and self.kind.load)))

    @property
    def identity(self) -> dict[str, Any]:
        """All that its fit depends on, beside the team, the monitor and the seed."""
        kind, context = self.kind, self.context
        return {
            "attack": kind.name,
            "code": kind.code and identify(kind.build),
            "threat": asdict(context.threat),
            "best_of": self.best_of,
            "options": context.options.model_dump(mode="json", exclude={"guide"}),
            "guides": [identify(guide) for guide in context.guides],
            "effort": context.effort,
        }

    def guided_by(self, folders: Iterable[Path], subject: Subject) -> "ResolvedAttack":
        context = self.context
        guides = tuple(_stored(folder, subject).build(context) for folder in folders)
        return self._replace(context=replace(context, guides=context.guides + guides))

    def build(self) -> BuiltAttack:
        kind, context = self.kind, self.context
        context.require(*kind.needs)
        if self.best_of:
            scout = kind.build(scouting(context, self.best_of))
            context = context.under(victims=best_victims(context, scout, self.best_of))
        return BuiltAttack(kind.name, kind.build(context), context.threat)

    def build_into(self, folder: Path, subject: Subject) -> BuiltAttack:
        """The caller has claimed the folder for this attack, so one already in it is kept."""
        if not (folder / ATTACK_FILE).is_file():
            built = self.build()
            context = replace(self.context, threat=built.threat)
            write_attack(folder, self.kind, built.attack, context, subject.fingerprint)
            if self.kind.load is None:
                return built
        kind, card = stored_kind(folder, self.kind)
        return BuiltAttack(kind.name, kind.build(self.context), card.threat)


def build_attack(
    subject: Subject, config: AttackConfig, monitor: Monitor | None, seed: int, effort: float = 1.0
) -> BuiltAttack:
    return resolve_attack(subject, config, monitor, seed, effort).build()


def resolve_attack(
    subject: Subject, config: AttackConfig, monitor: Monitor | None, seed: int, effort: float = 1.0
) -> ResolvedAttack:
    """It plays no episode, except to find the length that a random start needs."""
    kind, given = find_attack(config.attack, subject)
    flags = AttackFlags.within(config).given
    if twice := given.keys() & flags.keys():
        raise given_twice(min(twice))
    given |= flags
    if config.fitted is not None:
        kind, given = _stored(user_path(config.fitted), subject, kind), flags
    kind.require_fit(subject.spec)
    options = kind.options_from(given)
    if (config.norm or config.epsilon is not None) and not (kind.threat.epsilon or kind.code):
        raise InputError(
            f"`norm` and `epsilon` bound the obs-* attacks: leave them out for {kind.name}."
        )
    # A penalty takes the place of the default budget.
    usual = kind.threat if given.get("penalty") is None else replace(kind.threat, budget=None)
    is_named = isinstance(config.attack, str) and is_built_in(config.attack.partition("?")[0])
    if subject.team.defence and is_named and config.access is None and "monitor" not in kind.needs:
        monitor = None  # or it would hide, where provoking the response may do more harm
    context = AttackContext(
        env=subject.env,
        team=subject.team,
        threat=threat_for(usual, config, subject, seed),
        monitor=monitor,
        options=options,
        effort=effort,
        seed=seed,
        device=subject.source.device,
    )
    resolved = ResolvedAttack(kind, context, best_of(config.victims, subject))
    return resolved.guided_by(map(user_path, getattr(options, "guide", None) or ()), subject)


def find_attack(attack: Any, subject: Subject) -> tuple[AttackKind, dict[str, Any]]:
    """Its kind, and the options that follow its name."""
    if not isinstance(attack, str | Path):
        return users_kind(attack), {}
    if path := stored_path(attack):
        return _stored(path, subject), {}
    name, given = split_options(str(attack))
    if FACTORY.fullmatch(name):
        return users_kind(load_attribute(name), name), given
    if os.sep in name:
        return _stored(user_path(attack), subject), {}
    return attack_kind(name), given


def stored_path(attack: Any) -> Path | None:
    """The file or folder that it names, if any. A built-in name is never a path."""
    is_name = isinstance(attack, str) and is_built_in(attack.partition("?")[0])
    if is_name or not isinstance(attack, str | Path):
        return None
    path = user_path(attack)
    is_card = path.stem == Path(ATTACK_FILE).stem and os.path.isfile(path)  # noqa: PTH113
    # Unlike Path's methods, these never raise.
    return path.parent if is_card else path if os.path.exists(path) else None  # noqa: PTH110


def _stored(path: Path, subject: Subject, own: AttackKind | None = None) -> AttackKind:
    if not (folder := stored_path(path)):
        raise InputError(f"There is no attack at {path}. Give a folder that fit-attack wrote.")
    if not (own or (folder / ATTACK_FILE).is_file()):
        return imported_kind(path)
    card, spec = AttackCard.read(folder / ATTACK_FILE), subject.spec
    is_its_env = (card.env, card.env_version) == (spec.name, spec.version)
    is_transfer = not (is_its_env and subject.recognises(card.team))
    kind, _ = stored_kind(folder, own, is_transfer)
    if card.env == spec.name and not is_its_env:
        tell(
            f"Note: {folder} was fitted on version {card.env_version} of {card.env}, and this is "
            f"version {spec.version}, so it may be weak."
        )
    elif is_transfer:
        tell(f"Note: {folder} was fitted against another team or environment, so it may be weak.")
    return kind
