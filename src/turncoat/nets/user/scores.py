"""From what a user's policy returns to one score for each of an agent's actions."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from turncoat.core.env import EnvSpec
from turncoat.core.native import NativeActions, NativeBox
from turncoat.nets.user.checks import Scores
from turncoat.nets.user.points import PointReader
from turncoat.util.errors import InputError

SMALLEST_PROBABILITY = 1e-30  # its logarithm stands in for that of zero


@dataclass(frozen=True)
class ScoreReader:
    """A vector action may be scored by dimension. Its score is then the sum of its choices'.

    That keeps both the best action and, under a softmax, each dimension's probabilities.
    """

    actions: NativeActions
    width: int  # the most actions that any agent has
    output: Scores
    per_dimension: bool | None

    @property
    def group_sizes(self) -> list[int]:
        """Of an answer that comes in parts: here the scores of each dimension."""
        return self.actions.sizes

    @property
    def wanted(self) -> str:
        """What the scores should be, for an error."""
        each = f"a score for each of {self.actions.count} actions"
        groups = f", or a group of scores for each dimension, of sizes {self.actions.sizes}"
        return each + groups if self.actions.shape else each

    def read(
        self, scores: Annotated[Tensor, "row score"], in_groups: bool = False
    ) -> Annotated[Tensor, "row action"] | None:
        """None if they don't fit. NaN pads them, so that a legal action without one is noticed."""
        if scores.ndim != 2:
            return None
        actions, size = self.actions, scores.shape[1]
        by_dimension = in_groups or (len(actions.sizes) > 1 and self._is_by_dimension(size))
        if actions.is_binary and size == len(actions.sizes):
            scores, by_dimension = self._both_sides(scores), True
        if self.output == "probabilities":
            if (scores < 0).any():
                raise InputError(
                    "The policy gave a negative probability. If those are logits, say so."
                )
            scores = scores.clamp(min=SMALLEST_PROBABILITY).log()
        if by_dimension:
            if scores.shape[1] != sum(actions.sizes):
                return None
            scores = scores.double()[:, torch.from_numpy(actions.columns)].sum(dim=-1)
        elif size > self.width or (len(actions.sizes) > 1 and size != actions.count):
            return None
        return torch.nn.functional.pad(scores, (0, self.width - scores.shape[1]), value=torch.nan)

    def _is_by_dimension(self, size: int) -> bool:
        if self.per_dimension is not None:
            return self.per_dimension
        if size == sum(self.actions.sizes) == self.actions.count:
            first = ", ".join(map(self.actions.label, range(3)))
            raise InputError(
                f"The policy gives {size} scores for actions of sizes {self.actions.sizes}. They "
                "may be one group of scores per dimension, joined, or one score per joint action, "
                f"numbered in the order {first} and so on. Say which: wrap the policy in "
                "module_team or function_team, with per_dimension=True or per_dimension=False."
            )
        return size == sum(self.actions.sizes)

    def _both_sides(self, on: Annotated[Tensor, "row bit"]) -> Annotated[Tensor, "row score"]:
        if self.output == "q":
            raise InputError(
                "The policy gives one number for each bit of a MultiBinary action. Say what they "
                "are: wrap it in module_team or function_team, with output='logits' or "
                "output='probabilities'."
            )
        off = 1 - on if self.output == "probabilities" else torch.zeros_like(on)
        return torch.stack([off, on], dim=-1).flatten(1)


def reader_for(
    actions: NativeActions | NativeBox, spec: EnvSpec, output: Scores, per_dimension: bool | None
) -> ScoreReader | PointReader:
    width = spec.action_space.encoded_size
    if isinstance(actions, NativeBox):
        return PointReader(actions, width, output == "gaussian")
    return ScoreReader(actions, width, output, per_dimension)


def as_float32(
    scores: Annotated[Tensor, "row action"], legal: Annotated[Tensor, "row action"] | None = None
) -> Annotated[Tensor, "row action"]:
    """Where rounding would tie the best action with another, scores count from the best."""
    if scores.dtype != torch.float64:
        return scores.float()
    counted = scores.isfinite() if legal is None else scores.isfinite() & legal
    best = scores.detach().where(counted, -torch.inf).amax(dim=1, keepdim=True)
    merges = counted & (scores != best) & (scores.float() == best.float())
    return scores.where(~merges.any(dim=1, keepdim=True), scores - best).float()
