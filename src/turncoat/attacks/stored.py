"""Our format for a fitted attack: `attack.json`, and `attack.safetensors` if it has weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from turncoat.attacks.context import AttackContext
from turncoat.attacks.kind import AttackKind, Saved
from turncoat.attacks.registry import attack_kind
from turncoat.core.attack import Attack
from turncoat.core.threat import NO_BUDGET, Threat
from turncoat.store.weights import read_weights, write_weights
from turncoat.util.errors import InputError, UnsupportedError
from turncoat.util.files import Document, damaged

ATTACK_FILE = "attack.json"
WEIGHTS_FILE = "attack.safetensors"
CLAIMS = ("exact", "weakness")  # the settings that are about the team, not the attack


class AttackCard(Document):
    FORMAT_VERSION = 3

    attack: str
    code: str | None = None  # where a user's own attack came from; it is never run from here
    team: str  # the fingerprint of the team that it was fitted against
    env: str
    env_version: str
    threat: Threat
    seed: int
    options: dict[str, Any] = Field(default_factory=dict)  # as given
    settings: dict[str, Any]  # a rule's threshold, or what a fit arrived at
    design: dict[str, Any] | None = None
    checksum: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        drawn = 1 if self.threat.draws_victims is None else self.threat.draws_victims
        if self.threat.start[1] > NO_BUDGET or not 1 <= drawn <= NO_BUDGET:
            raise ValueError("the threat is out of range")
        if self.code is None:
            attack_kind(self.attack)
        return self


def write_attack(
    folder: Path,
    kind: AttackKind,
    attack: Attack,
    context: AttackContext,
    fingerprint: str,
) -> None:
    assert kind.save is not None
    settings, design, weights = kind.save(attack)
    folder.mkdir(parents=True, exist_ok=True)
    AttackCard(
        attack=kind.name,
        code=kind.code,
        team=fingerprint,
        env=context.spec.name,
        env_version=context.spec.version,
        threat=context.threat,
        seed=context.seed,
        options={} if kind.load else context.options.model_dump(mode="json", exclude_unset=True),
        settings=dict(settings),
        design=None if design is None else dict(design),
        checksum=write_weights(folder / WEIGHTS_FILE, weights) if weights else None,
    ).write(folder / ATTACK_FILE)


def stored_kind(
    folder: Path, own: AttackKind | None = None, is_transfer: bool = False
) -> tuple[AttackKind, AttackCard]:
    """The attack in a folder, as a kind whose `build` loads it. `own` is the user's code for it.

    A transfer plays against another team or game than it was fitted to.
    """
    card = AttackCard.read(folder / ATTACK_FILE)
    if card.code and not own:
        raise InputError(
            f"{folder} was fitted by {card.code}, and opening it runs that code, which a stored "
            f"file may not ask for. If you trust it, name that with `attack` and add "
            f"`fitted={folder}`."
        )
    kind = own or attack_kind(card.attack)
    if kind.name != card.attack:
        raise InputError(f"{folder} holds {card.attack}, not {kind.name}. Check `fitted`.")

    untrue = CLAIMS if is_transfer else ()
    settings = {name: value for name, value in card.settings.items() if name not in untrue}

    def load(context: AttackContext) -> Attack:
        if kind.load is None:
            options = kind.options_from(card.options)
            return kind.build(replace(context, options=options, threat=card.threat, seed=card.seed))
        weights = read_weights(folder / WEIGHTS_FILE, card.checksum) if card.checksum else None
        try:
            return kind.load(context, Saved(settings, card.design, weights))
        except UnsupportedError:
            raise InputError(
                f"The attack in {folder} was fitted on {card.env}, and does not fit "
                f"{context.spec.name}. Fit one for this team."
            ) from None
        except (LookupError, ValueError, RuntimeError, TypeError) as error:
            if kind.code:
                raise
            raise damaged(folder / ATTACK_FILE, f"it does not describe {kind.name}") from error

    loader = AttackKind(
        kind.name,
        None,
        kind.summary,
        load,
        needs=kind.needs,
        uses=kind.uses,
        needs_box=kind.needs_box,
        threat=card.threat,
        is_fitted=lambda options, threat: False,
        save=None,
        code=kind.code,
    )
    return loader, card
