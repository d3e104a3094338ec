"""One recurrent network per observer, which forecasts the actions of all its subjects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints
from turncoat.monitor.kernels import write_log_probs
from turncoat.nets.agent import AgentNet
from turncoat.nets.inputs import NO_ONE, Inputs
from turncoat.nets.stepping import step
from turncoat.util.errors import InputError
from turncoat.util.records import Record

UNSEEN = -1


class PredictorDesign(Record):
    """What goes into the networks, and what comes out."""

    n_agents: int
    n_actions: int
    obs_size: int
    subjects: tuple[int, ...]  # each network has one block of logits for each of these
    sees_actions: bool  # the last step's actions follow the observation, one-hot
    in_sight_only: bool  # a teammate out of sight is neither scored nor seen to act

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.n_agents, self.n_actions, self.obs_size

    @property
    def observers(self) -> list[int]:
        return [agent for agent in range(self.n_agents) if set(self.subjects) - {agent}]

    @property
    def input_size(self) -> int:
        return self.obs_size + self.sees_actions * self.n_agents * self.n_actions

    @property
    def output_size(self) -> int:
        return len(self.subjects) * self.n_actions

    def require_sizes(self, sizes: tuple[int, int, int], owner: str = "The monitor") -> None:
        if sizes != self.sizes:
            words = "{} agents, {} actions and {} features"
            raise InputError(
                f"{owner} is for {words.format(*self.sizes)}, not {words.format(*sizes)}. "
                "Fit one for this team."
            )

    def in_view(
        self,
        alive: Annotated[Bools, "row agent"],
        visible: Annotated[Bools, "row observer subject"] | None,
    ) -> Annotated[Bools, "row observer subject"]:
        """Whose action each agent sees on this step, its own included."""
        both_alive = alive[:, :, None] & alive[:, None]
        if visible is None or not self.in_sight_only:
            return both_alive
        return both_alive & (visible | np.eye(self.n_agents, dtype=bool))

    def inputs(
        self,
        obs: Annotated[Floats, "... obs"],
        seen_actions: Annotated[Ints, "slot agent"],
        places: Annotated[Ints, "slot"] | None = None,
    ) -> Inputs:
        """`places` picks the slots' observations, counting along all the leading axes."""
        columns = np.arange(self.obs_size, self.input_size, self.n_actions)
        seen = seen_actions[:, : len(columns)]
        ones = np.where(seen == UNSEEN, NO_ONE, seen + columns)
        return Inputs.of(obs, places, ones, self.input_size)


@dataclass(frozen=True)
class Predictors:
    design: PredictorDesign
    nets: Mapping[int, AgentNet]  # by observer; all of one size
    device: str = "cpu"

    @property
    def memory_size(self) -> int:
        return next(iter(self.nets.values())).memory_size

    def forecast(
        self,
        observer: int,
        inputs: Inputs,
        hidden: Annotated[Floats, "place hidden"],
        log_probs: Annotated[Floats, "place subject action"],
    ) -> None:
        """Advance `hidden` at the inputs' places, and fill in `log_probs` there."""
        logits = step(self.nets[observer], inputs, hidden, self.device)
        blocks = logits.reshape(len(logits), -1, self.design.n_actions)
        write_log_probs(blocks, inputs.places, np.array(self.design.subjects), log_probs)
