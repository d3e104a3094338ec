"""The detection paper's trained attackers (Kazari et al., 2023), as their code saves them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import torch

from turncoat.attacks.kind import AttackKind
from turncoat.core.arrays import Floats, Memory
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.choices import best_legal
from turncoat.core.env import EnvSpec
from turncoat.core.threat import Access
from turncoat.nets.agent import AgentNet
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError
from turncoat.util.torch_files import read_state_dict

ATTACKER_FILE = "adv_model.pth"


@dataclass(frozen=True)
class ImportedAttacker(Attack):
    """Sees a victim's raw observation, and wakes with an empty memory when the attack starts."""

    net: AgentNet
    device: str = "cpu"

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation",)

    def start(self, rows: int, victims: int) -> Annotated[Floats, "row victim memory"]:
        return np.zeros((rows, victims, self.net.memory_size), np.float32)

    @torch.no_grad()
    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        awake = view.alive & view.started[:, None]
        values, next_memory = np.zeros(view.legal.shape, np.float32), memory.copy()
        if awake.any():
            inputs = (torch.from_numpy(part[awake]).to(self.device) for part in (view.obs, memory))
            values[awake], next_memory[awake] = (part.cpu().numpy() for part in self.net(*inputs))
        return Proposal(best_legal(values, view.legal)), next_memory


def imported_kind(path: Path) -> AttackKind:
    return AttackKind(
        "imported",
        None,
        "one of the detection paper's own attackers",
        lambda context: load_imported_attacker(path, context.spec, context.device),
        is_fitted=lambda options, threat: False,
        save=None,
    )


def load_imported_attacker(path: str | Path, spec: EnvSpec, device: str = "cpu") -> Attack:
    """`path` is the file, or the folder that holds `adv_model.pth`."""
    path = user_path(path)
    if path.is_dir():
        if not (path / ATTACKER_FILE).is_file():
            inside = sorted(str(file.parent) for file in path.glob(f"*/{ATTACKER_FILE}"))
            remedy = f"Choose one of: {', '.join(inside)}" if inside else "Name the attacker's file"
            raise InputError(f"{path} holds no {ATTACKER_FILE}. {remedy}.")
        path /= ATTACKER_FILE
    weights = read_state_dict(path)
    try:
        net = AgentNet.from_weights(weights)
    except (KeyError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"{path} is not an attacker: it must hold the layers fc1, rnn and fc2, and no others."
        ) from error
    inputs, outputs = net.fc1.in_features, net.fc2.out_features
    if spec.box or (inputs, outputs) != (spec.obs_size, spec.n_actions):
        raise InputError(
            f"The attacker in {path} takes {inputs} features and has {outputs} actions, but "
            f"{spec.name} has {spec.obs_size} and {spec.n_actions}. Check `env` and `attack`."
        )
    return ImportedAttacker(net.to(device), device)
