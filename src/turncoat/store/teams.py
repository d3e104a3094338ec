"""Our format for a team: `team.json` beside `team.safetensors`."""

from pathlib import Path
from typing import Any, Literal

from turncoat.core.env import EnvSpec
from turncoat.nets.actor_team import output_size, own_team
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.harl import HarlNet
from turncoat.nets.team import NetworkTeam
from turncoat.store.weights import Weights, checksum, read_weights, serialise, under
from turncoat.util.errors import InputError
from turncoat.util.files import Document, damaged, write_together
from turncoat.util.records import Record

TEAM_FILE = "team.json"
WEIGHTS_FILE = "team.safetensors"


class TeamScore(Record):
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
    output: Literal["q", "logits", "gaussian"]
    samples: bool
    layout: InputLayout
    harl_activation: str | None = None  # set where the networks are HARL's, not PyMARL's
    settings: dict[str, Any]
    seed: int
    steps: int
    command: str
    score: TeamScore | None = None
    checksum: str = ""


def write_team(folder: Path, card: TeamCard, weights: Weights) -> None:
    """`weights` holds `agents.<i>.*`, and `mixer.*` or `critic.*` for further training."""
    content = serialise(weights)
    signed = card.model_copy(update={"checksum": checksum(content)})
    write_together({folder / WEIGHTS_FILE: content, folder / TEAM_FILE: signed.file_content()})


def read_card(folder: Path) -> TeamCard:
    return TeamCard.read(folder / TEAM_FILE)


def read_team(folder: Path, spec: EnvSpec, device: str = "cpu") -> tuple[NetworkTeam, Weights]:
    """The team, and all of its stored weights."""
    card = read_card(folder)
    weights = read_weights(folder / WEIGHTS_FILE, card.checksum)
    nets = _networks(weights, card.harl_activation, folder)
    sizes = {(net.input_size, net.output_size) for net in nets}
    fits = sizes == {(card.layout.size(spec), output_size(spec))} and len(nets) in (
        1,
        spec.n_agents,
    )
    if not fits or (card.output == "gaussian") != bool(spec.box):
        raise InputError(
            f"The team in {folder} was trained on {card.env}, and does not fit {spec.name}. "
            f"Use `env={card.env}`."
        )
    columns_exist = all(0 <= column < spec.obs_size for column in card.layout.obs_order or ())
    if not columns_exist or card.layout.trailing_zeros < 0:
        raise damaged(folder / TEAM_FILE, "its layout is out of range")
    team = own_team(nets, spec, card.layout, card.output, card.samples, device)
    if spec.box:
        team.compute_in_float64()
    return team, weights


def _networks(weights: Weights, activation: str | None, folder: Path) -> list[AgentNet | HarlNet]:
    nets: list[AgentNet | HarlNet] = []
    try:
        while own := under(f"agents.{len(nets)}", weights):
            nets.append(
                HarlNet.from_weights(own, activation) if activation else AgentNet.from_weights(own)
            )
    except (KeyError, ValueError, RuntimeError, TypeError) as error:
        raise damaged(folder, "its weights are not those of its kind of network") from error
    if len({net.memory_size for net in nets}) != 1:
        raise damaged(folder / WEIGHTS_FILE, "its agents are missing or unlike")
    return nets
