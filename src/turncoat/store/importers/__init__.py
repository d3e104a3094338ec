"""Other people's checkpoints: PyMARL, EPyMARL and HARL."""

from pathlib import Path

from turncoat.core.env import EnvSpec
from turncoat.core.errors import InputError
from turncoat.core.team import Team
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.store.importers.torch_files import read_state_dict
from turncoat.store.weights import Weights, prefixed

__all__ = ["import_team", "read_state_dict"]


def import_team(path: Path, spec: EnvSpec, layout: str | None, device: str) -> tuple[Team, Weights]:
    file = path / "agent.th" if path.is_dir() else path
    net = AgentNet.from_weights(read_state_dict(file))
    logits = (file.parent / "critic.th").exists()
    mixer = file.parent / "mixer.th"
    weights = prefixed("mixer", read_state_dict(mixer)) if mixer.exists() else {}
    for last_action in (True, False):
        inputs = InputLayout(last_action=last_action)
        if (inputs.size(spec), spec.n_actions) == (net.fc1.in_features, net.fc2.out_features):
            team = NetworkTeam(
                [net],
                spec,
                inputs,
                output="logits" if logits else "q",
                samples=logits,
                device=device,
            )
            return team, weights
    raise InputError(f"{file} does not fit {spec.name}. Check --env.")
