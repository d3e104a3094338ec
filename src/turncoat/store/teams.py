"""Our format for a team: `team.json` beside `team.safetensors`."""

from pathlib import Path
from typing import Any, Literal

from turncoat.core.env import EnvSpec
from turncoat.core.errors import InputError
from turncoat.core.records import Record
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.harl import HarlNet
from turncoat.nets.team import NetworkTeam
from turncoat.store.files import Document
from turncoat.store.weights import Weights, read_weights, under, write_weights

TEAM_FILE = "team.json"
WEIGHTS_FILE = "team.safetensors"


class Score(Record):
    """Measured on episodes that played no part in training or in choosing the checkpoint."""

    episodes: int
    win_rate: float | None
    return_mean: float


class TeamCard(Document):
    """What the weights mean and where they came from."""

    env: str
    env_version: str
    opponent: str | None = None
    algo: str
    output: Literal["q", "logits"]
    samples: bool
    layout: InputLayout
    harl_activation: str | None = None  # set where the networks are HARL's, not PyMARL's
    settings: dict[str, Any]
    seed: int
    steps: int
    command: str
    score: Score | None = None
    checksum: str = ""


def write_team(folder: Path, card: TeamCard, weights: Weights) -> None:
    """`weights` holds `agents.<i>.*`, and `mixer.*` or `critic.*` for further training."""
    digest = write_weights(folder / WEIGHTS_FILE, weights)
    card.model_copy(update={"checksum": digest}).write(folder / TEAM_FILE)


def read_card(folder: Path) -> TeamCard:
    return TeamCard.read(folder / TEAM_FILE)


def read_team(folder: Path, spec: EnvSpec, device: str = "cpu") -> tuple[NetworkTeam, Weights]:
    """The team, and all of its stored weights."""
    card = read_card(folder)
    weights = read_weights(folder / WEIGHTS_FILE, card.checksum)
    nets: list[AgentNet | HarlNet] = []
    try:
        while agent_weights := under(f"agents.{len(nets)}", weights):
            activation = card.harl_activation
            nets.append(
                HarlNet.from_weights(agent_weights, activation)
                if activation
                else AgentNet.from_weights(agent_weights)
            )
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder / WEIGHTS_FILE} is damaged. Restore it.") from error
    sizes = {(net.input_size, net.output_size) for net in nets}
    if sizes != {(card.layout.size(spec), spec.n_actions)} or len(nets) not in (1, spec.n_agents):
        raise InputError(
            f"The team in {folder} was trained on {card.env}, and does not fit {spec.name}. "
            f"Use --env {card.env}."
        )
    if not all(0 <= column < spec.obs_size for column in card.layout.obs_order or ()):
        raise InputError(f"{folder / TEAM_FILE} is damaged: its obs_order is out of range.")
    team = NetworkTeam(
        nets, spec, card.layout, output=card.output, samples=card.samples, device=device
    )
    return team, weights
