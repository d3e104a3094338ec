"""What a team is: decentralized agents that score their actions. Memory goes in and comes out."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds
from turncoat.core.choices import best_legal, legal_softmax, sample
from turncoat.core.native import NativeObs
from turncoat.core.seeds import uniform
from turncoat.util.errors import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

# "choices" means that the scores only mark the chosen action and rank nothing else.
Output = Literal["q", "logits", "choices"]


class Sight(NamedTuple):
    """What the agents decide from."""

    obs: Annotated[Floats, "row agent obs"]
    legal: Annotated[Bools, "row agent action"]
    alive: Annotated[Bools, "row agent"]
    last_action: Annotated[Ints, "row agent"]  # -1 on the first step
    native: NativeObs | None = None  # `obs` as a foreign env gave it, for a user's functions


class Team(ABC):
    """The policy of every agent. An agent's scores depend on its own sight and memory alone."""

    output: Output = "q"
    samples: bool = False  # draw from the softmax of the scores, rather than take the best
    exploration: float = 0.0  # the chance of a uniformly random legal action
    exploration_hold: int = 1  # the steps for which one draw of that lasts
    differentiable: bool = False
    trainable: bool = False  # it has `nets` and a `layout` that our learners can copy and store
    thread_safe: bool = False  # whether batches may be played on several threads at once

    @property
    def gives_scores(self) -> bool:
        return self.output != "choices"

    def identity_parts(self) -> Any:
        """All that decides its play, beside its class. Results are reused while these match."""
        return object.__getstate__(self)

    def start(self, rows: int) -> Memory:
        """The memory at the start of an episode."""
        return None

    @abstractmethod
    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        """Score every action. Leaves `memory` as it was, and returns the next."""

    def score_agent(
        self, agent: int, obs: Annotated["Tensor", "row obs"], sight: Sight, memory: Memory
    ) -> Annotated["Tensor", "row action"]:
        """One agent's scores had it seen `obs`, with gradients. Needs `differentiable`."""
        raise UnsupportedError("This team gives no gradients.")

    def choose(
        self,
        scores: Annotated[Floats, "row agent action"],
        legal: Annotated[Bools, "row agent action"],
        seeds: Annotated[Seeds, "row"],
        step: int,
    ) -> Annotated[Ints, "row agent"]:
        """Turn scores into actions, with draws that depend on the episode and step alone."""
        agents = legal.shape[1]
        if self.samples:
            actions = sample(legal_softmax(scores, legal), uniform(seeds, "team", step, (agents,)))
        else:
            actions = best_legal(scores, legal)
        if self.exploration:
            noise = uniform(seeds, "exploration", step // self.exploration_hold, (agents,))
            noise /= self.exploration
            explores = noise < 1
            if explores.any():
                actions[explores] = sample(legal[explores], noise[explores])
        return actions


class RandomTeam(Team):
    """Takes uniformly random legal actions: the floor that a trained team is compared with."""

    output: Output = "choices"
    samples = True

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        return np.zeros(sight.legal.shape, np.float32), None
