"""Our format for a fitted attack: `attack.json`, and `attack.safetensors` if it has a network."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from turncoat.attacks.learned.attacker import LearnedAttack
from turncoat.attacks.learned.design import Design
from turncoat.attacks.observation import METHODS, ObservationAttack
from turncoat.attacks.registry import attack_kind
from turncoat.attacks.target import AttackOptions, Target
from turncoat.core.attack import Attack
from turncoat.core.errors import InputError
from turncoat.core.threat import Threat
from turncoat.nets.agent import AgentNet
from turncoat.store.files import Document
from turncoat.store.weights import read_weights, write_weights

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
    design: Design | None = None
    checksum: str | None = None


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


def read_attack(folder: Path, target: Target) -> Attack:
    card, spec = AttackCard.read(folder / ATTACK_FILE), target.spec
    damaged = InputError(f"The attack in {folder} is damaged. Restore it or fit it again.")
    if card.design is None:
        return _rebuild_rule(card, target, damaged)
    try:
        net = AgentNet.from_weights(read_weights(folder / WEIGHTS_FILE, card.checksum))
    except InputError:
        raise
    except (KeyError, ValueError, RuntimeError) as error:
        raise damaged from error
    sizes = card.design.input_size(spec), card.design.n_moves(spec)
    if (net.input_size, net.output_size) != sizes:
        raise InputError(
            f"The attack in {folder} was fitted on {card.env}, and does not fit {spec.name}. "
            "Fit one for this team."
        )
    learned = LearnedAttack(net.to(target.device), card.design, card.settings)
    return ObservationAttack(learned, METHODS[card.attack]) if card.attack in METHODS else learned


def _rebuild_rule(card: AttackCard, target: Target, damaged: InputError) -> Attack:
    kind = attack_kind(card.attack)
    if kind.learns or not set(card.settings) <= set(kind.options):
        raise damaged
    try:
        options = AttackOptions(**card.settings)
    except TypeError as error:
        raise damaged from error
    return kind.prepare(replace(target, options=options))
