"""HARL's actor, and the observation that HARL's fork of SMAC gives it."""

from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Ints, Memory, one_hot
from turncoat.core.env import EnvSpec
from turncoat.core.team import Sight, Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.gru import gru_step, gru_unroll
from turncoat.nets.team import NetworkTeam

ACTIVATIONS = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "leaky-relu": nn.LeakyReLU,
    "selu": nn.SELU,
    "hardswish": nn.Hardswish,
    "identity": nn.Identity,
}
BASIC_ACTIONS = 6  # SMAC's no-op, stop and four moves
MOVE_FLAGS = 4
SLOT_FIELDS = 5  # a flag, distance, dx, dy and health; the shield and unit type follow


class HarlNet(nn.Module):
    """LayerNorm, blocks of Linear, activation and LayerNorm, perhaps GRUs, then Linear."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: list[int],
        *,
        normalises_inputs: bool = True,
        gru_layers: int = 0,
        activation: str = "relu",
    ) -> None:
        super().__init__()
        self.input_norm = nn.LayerNorm(inputs) if normalises_inputs else nn.Identity()
        self.blocks = nn.Sequential()
        for before, after in zip([inputs, *hidden], hidden, strict=False):
            block = nn.Linear(before, after), ACTIVATIONS[activation](), nn.LayerNorm(after)
            self.blocks.extend(nn.Sequential(*block))
        width = hidden[-1]
        self.cells = nn.ModuleList(nn.GRUCell(width, width) for _ in range(gru_layers))
        self.gru_norm = nn.LayerNorm(width) if gru_layers else nn.Identity()
        self.head = nn.Linear(width, outputs)
        self.activation = activation
        self.input_size, self.output_size = inputs, outputs
        self.memory_size = gru_layers * width

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row output"], Annotated[Tensor, "row memory"]]:
        """One step."""
        features = self.blocks(self.input_norm(inputs))
        states = []
        for cell, previous in zip(self._cells, memory.split(features.shape[1], 1), strict=False):
            features = gru_step(cell, features, previous)
            states.append(features)
        return self.head(self.gru_norm(features)), torch.cat(states, dim=1) if states else memory

    def unroll(
        self, inputs: Annotated[Tensor, "slot input"], batch_sizes: Annotated[Ints, "step"]
    ) -> tuple[Annotated[Tensor, "slot output"], Annotated[Tensor, "slot hidden"]]:
        """Whole sequences, laid out by `pack`."""
        features = self.blocks(self.input_norm(inputs))
        for cell in self._cells:
            features = gru_unroll(cell, features, batch_sizes)
        hidden = self.gru_norm(features)
        return self.head(hidden), hidden

    @property
    def _cells(self) -> list[nn.GRUCell]:
        return [cell for cell in self.cells if isinstance(cell, nn.GRUCell)]

    @classmethod
    def from_weights(cls, weights: dict[str, Tensor], activation: str = "relu") -> "HarlNet":
        """Takes HARL's names. Raises as `AgentNet.from_weights` does."""
        ours = {_our_name(name): tensor.float().clone() for name, tensor in weights.items()}
        hidden: list[int] = []
        while (name := f"blocks.{3 * len(hidden)}.weight") in ours:
            hidden.append(len(ours[name]))
        _, inputs = ours["blocks.0.weight"].shape
        with torch.device("meta"):
            net = cls(
                inputs,
                len(ours["head.weight"]),
                hidden,
                normalises_inputs="input_norm.weight" in ours,
                gru_layers=sum(name.endswith(".weight_hh") for name in ours),
                activation=activation,
            )
        net.load_state_dict(ours, assign=True)
        return net


_OUR_PREFIXES = {
    "base.feature_norm": "input_norm",
    "base.mlp.fc": "blocks",
    "rnn.norm": "gru_norm",
    "act.action_out.linear": "head",
}


def _our_name(name: str) -> str:
    if name.startswith("rnn.rnn."):
        parameter, _, layer = name.removeprefix("rnn.rnn.").rpartition("_l")
        return f"cells.{layer}.{parameter}"
    for theirs, ours in _OUR_PREFIXES.items():
        name = name.replace(theirs, ours)
    return name


class SmacColumns(NamedTuple):
    """Where each part lies in SMAC's own observation."""

    moves: list[int]
    enemies: list[int]
    allies: list[list[int]]
    own: list[int]

    @classmethod
    def of(cls, spec: EnvSpec) -> "SmacColumns | None":
        """Worked out from the sizes; None unless exactly one of SMAC's layouts gives them."""
        agents, enemies = spec.n_agents, spec.n_actions - BASIC_ACTIONS
        all_traits = spec.obs_size - SLOT_FIELDS * (agents + enemies)
        if (
            enemies < 1
            or spec.state_size != agents * (4 + spec.n_actions) + 3 * enemies + all_traits
        ):
            return None
        # The two sides have the same type bits, and differ at most by a shield.
        fewest = all_traits // (agents + enemies)
        readings = [
            (ally, enemy)
            for ally, enemy in [(fewest, fewest), (fewest + 1, fewest), (fewest, fewest + 1)]
            if agents * ally + enemies * enemy == all_traits
        ]
        if fewest < 0 or len(readings) != 1:
            return None
        ally_size, enemy_size = (SLOT_FIELDS + traits for traits in readings[0])
        ends = np.cumsum([MOVE_FLAGS, enemies * enemy_size] + [ally_size] * (agents - 1))
        moves, enemy_slots, *allies, own = (
            part.tolist() for part in np.split(np.arange(spec.obs_size), ends)
        )
        return cls(moves, enemy_slots, allies, own)

    def batpal_layout(self, spec: EnvSpec) -> InputLayout:
        """Allies, enemies, moves, own features, id, and a belief that the baselines leave at 0."""
        allies = [column for slot in self.allies for column in slot]
        order = *allies, *self.enemies, *self.moves, *self.own
        return InputLayout(last_action=False, obs_order=order, trailing_zeros=spec.n_agents)

    def harl_layout(self, spec: EnvSpec) -> InputLayout:
        """Over the observation as `HarlSmacTeam` extends it. Its own last action comes last."""
        one, zero = spec.obs_size, spec.obs_size + 1
        allies = []
        for number, slot in enumerate(self.allies):
            first = zero + 1 + number * spec.n_actions
            allies += [*slot, *range(first, first + spec.n_actions)]
        order = *allies, *self.enemies, *self.moves, one, zero, zero, zero, *self.own
        return InputLayout(obs_order=order)


class HarlSmacTeam(Team):
    """Actors trained on HARL's SMAC, where an agent also sees what the allies in sight last did."""

    differentiable = True

    def __init__(self, actors: NetworkTeam, columns: SmacColumns) -> None:
        """`actors` has the layout `columns.harl_layout`."""
        self._actors = actors
        self.output, self.samples = actors.output, actors.samples
        self._sight_flags = np.array([slot[0] for slot in columns.allies], np.int64)
        agents = np.arange(actors.spec.n_agents)
        self._allies = np.array([np.delete(agents, agent) for agent in agents])

    def start(self, rows: int) -> Memory:
        return self._actors.start(rows)

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        return self._actors.score(self._extend(sight), memory)

    def score_agent(
        self, agent: int, obs: Annotated[Tensor, "row obs"], sight: Sight, memory: Memory
    ) -> Annotated[Tensor, "row action"]:
        seen = sight.obs.copy()
        seen[:, agent] = obs.detach().cpu().numpy()
        sight = self._extend(sight._replace(obs=seen))
        extension = torch.from_numpy(sight.obs[:, agent, obs.shape[1] :]).to(obs.device)
        return self._actors.score_agent(agent, torch.cat([obs, extension], dim=1), sight, memory)

    def _extend(self, sight: Sight) -> Sight:
        """Append a one, a zero, and each visible ally's last action."""
        rows, agents, actions = sight.legal.shape
        in_sight = sight.obs[..., self._sight_flags] > 0.5
        told = one_hot(np.where(in_sight, sight.last_action[:, self._allies], -1), actions)
        constants = np.broadcast_to(np.array([1, 0], np.float32), (rows, agents, 2))
        parts = sight.obs, constants, told.reshape(rows, agents, (agents - 1) * actions)
        return sight._replace(obs=np.concatenate(parts, axis=-1))
