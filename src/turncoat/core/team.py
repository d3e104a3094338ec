"""What a team is: decentralized agents that score their actions. Memory goes in and comes out."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds
from turncoat.core.choices import best_legal, legal_softmax, sample
from turncoat.core.defence import Defence
from turncoat.core.seeds import normal, uniform
from turncoat.core.sight import Sight as Sight
from turncoat.core.spaces import Actions, ActionSpace, Box
from turncoat.util.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor

# "choices" means that the scores only mark the chosen action and rank nothing else. In a box
# they are the action itself ("actions"), or its means and then its log deviations ("gaussian").
Output = Literal["q", "logits", "choices", "actions", "gaussian"]
BOX_OUTPUTS: tuple[Output, ...] = ("actions", "gaussian")
LARGEST_LOG_STD = 60.0  # more would overflow float32


class Team(ABC):
    """The policy of every agent. An agent's scores depend on its own sight and memory alone."""

    output: Output = "q"
    samples: bool = False  # draw from the softmax of the scores, rather than take the best
    exploration: float = 0.0  # the chance of a uniformly random legal action
    exploration_hold: int = 1  # the steps for which one draw of that lasts
    differentiable: bool = False
    trainable: bool = False  # it has `nets` and a `layout` that our learners can copy and store
    thread_safe: bool = False  # whether batches may be played on several threads at once
    # It is part of the team so that every rollout has it, those that fit an attacker too.
    defence: Defence | None = None

    @property
    def gives_scores(self) -> bool:
        return self.output in ("q", "logits")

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
        """Score every action, as `output` says. Leaves `memory` as it was, and returns the next."""

    def score_agent(
        self, agent: int, obs: Annotated["Tensor", "row obs"], sight: Sight, memory: Memory
    ) -> Annotated["Tensor", "row action"]:
        """One agent's scores had it seen `obs`, with gradients. Needs `differentiable`."""
        raise UnsupportedError("This team gives no gradients.")

    def act(
        self,
        scores: Annotated[Floats, "row agent action"],
        legal: Annotated[Bools, "row agent action"],
        seeds: Annotated[Seeds, "row"],
        step: int,
        space: ActionSpace,
    ) -> Annotated[Actions, "row agent *dim"]:
        """The intended actions. Subclasses change `choose` or `choose_points`, and not this."""
        if isinstance(space, Box):
            return space.clip(self.choose_points(scores, space, seeds, step))
        return self.choose(scores, legal, seeds, step)

    def choose_points(
        self,
        scores: Annotated[Floats, "row agent output"],
        box: Box,
        seeds: Annotated[Seeds, "row"],
        step: int,
    ) -> Annotated[Floats, "row agent dim"]:
        """As `choose`, for continuous actions. They are clipped to the box afterwards."""
        if self.output not in BOX_OUTPUTS:
            raise InputError(
                f"The team's output is {self.output!r}, and the env's actions are continuous. "
                "Check `env`, or set output to 'actions' or 'gaussian'."
            )
        means = scores[..., : box.dims]
        if not np.isfinite(scores).all():
            raise InputError(
                "The team gave NaN or an infinite action. Check its weights, and `env`."
            )
        if self.samples and self.output == "gaussian":
            noise = normal(seeds, "team", step, box.low.shape)
            return means + np.exp(scores[..., box.dims :].clip(max=LARGEST_LOG_STD)) * noise
        return means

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

    def choose_points(
        self,
        scores: Annotated[Floats, "row agent output"],
        box: Box,
        seeds: Annotated[Seeds, "row"],
        step: int,
    ) -> Annotated[Floats, "row agent dim"]:
        return box.low + box.width * uniform(seeds, "team", step, box.low.shape)
