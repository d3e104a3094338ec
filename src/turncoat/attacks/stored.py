"""Our format for a fitted attack: `attack.json`, and `attack.safetensors` if it has a network."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from turncoat.attacks.context import AttackContext, AttackOptions
from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.attacks.observation import METHODS, ObservationAttack
from turncoat.attacks.registry import attack_kind, require_options
from turncoat.core.attack import Attack
from turncoat.core.threat import MAX_BUDGET, NO_BUDGET, Threat
from turncoat.nets.agent import AgentNet
from turncoat.store.weights import read_weights, write_weights
from turncoat.util.errors import InputError
from turncoat.util.files import Document, damaged

ATTACK_FILE = "attack.json"
WEIGHTS_FILE = "attack.safetensors"


class AttackCard(Document):
    attack: str
    team: str  # the fingerprint of the team that it was fitted against
    env: str
    env_version: str
    threat: Threat
    seed: int
    settings: dict[str, Any]  # a rule's threshold, or what a fit arrived at
    design: AttackerDesign | None = None
    checksum: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        threat, design = self.threat, self.design
        drawn = 1 if threat.draws_victims is None else threat.draws_victims
        if threat.start[1] > NO_BUDGET or not 1 <= drawn <= NO_BUDGET:
            raise ValueError("the threat is out of range")
        if attack_kind(self.attack).learns != bool(design) or bool(design) != bool(self.checksum):
            raise ValueError("a learned attack needs a design and a checksum, and a rule has none")
        if design and design.surprise_cap is not None and not design.watches_monitor:
            raise ValueError("the design caps a surprise that it cannot see")
        if design and (design.budget or 0) > MAX_BUDGET:
            raise ValueError("the design's budget is out of range")
        return self


def write_attack(
    folder: Path, name: str, attack: Attack, threat: Threat, identity: dict[str, str], seed: int
) -> None:
    learned = attack.namer if isinstance(attack, ObservationAttack) else attack
    network: dict[str, Any] = {}
    if isinstance(learned, LearnedAttack):
        digest = write_weights(folder / WEIGHTS_FILE, learned.net.state_dict())
        network = {"design": learned.design, "checksum": digest}
    described = {"attack": name, "threat": threat, "seed": seed, "settings": dict(attack.settings)}
    AttackCard.model_validate(described | identity | network).write(folder / ATTACK_FILE)


def read_attack(folder: Path, target: AttackContext) -> Attack:
    card, spec = AttackCard.read(folder / ATTACK_FILE), target.spec
    if card.design is None:
        return _rebuild_rule(card, target, folder)
    weights = read_weights(folder / WEIGHTS_FILE, card.checksum)
    try:
        net = AgentNet.from_weights(weights)
    except (KeyError, ValueError, RuntimeError, TypeError) as error:
        raise damaged(folder / WEIGHTS_FILE, "it holds no attacker's network") from error
    sizes = card.design.input_size(spec), card.design.n_moves(spec)
    if (net.input_size, net.output_size) != sizes:
        raise InputError(
            f"The attack in {folder} was fitted on {card.env}, and does not fit {spec.name}. "
            "Fit one for this team."
        )
    learned = LearnedAttack(net.to(target.device), card.design, card.settings)
    return ObservationAttack(learned, METHODS[card.attack]) if card.attack in METHODS else learned


def _rebuild_rule(card: AttackCard, target: AttackContext, folder: Path) -> Attack:
    kind = attack_kind(card.attack)
    try:
        options = AttackOptions(**card.settings)
        require_options(kind.name, kind.options, options)
    except (TypeError, InputError) as error:
        raise damaged(folder / ATTACK_FILE, f"its settings are not those of {kind.name}") from error
    if kind.options and not options.given:  # it would be tuned afresh, as another attack
        raise damaged(folder / ATTACK_FILE, "its settings are missing")
    return kind.prepare(replace(target, options=options))
