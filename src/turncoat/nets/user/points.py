"""From what a user's policy returns to continuous actions."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from turncoat.core.native import NativeBox


@dataclass(frozen=True)
class PointReader:
    actions: NativeBox
    width: int  # the most dimensions that any agent has
    is_gaussian: bool

    @property
    def group_sizes(self) -> list[int]:
        """Of an answer that comes in parts: here the means and the log deviations."""
        return [self.actions.dims] * 2 if self.is_gaussian else []

    @property
    def wanted(self) -> str:
        dims = self.actions.dims
        if self.is_gaussian:
            return f"{dims} means and then {dims} log standard deviations"
        return (
            f"an action of {dims} numbers (for means and then log standard deviations, pass "
            "output='gaussian')"
        )

    def read(
        self, answers: Annotated[Tensor, "row ..."], in_groups: bool = False
    ) -> Annotated[Tensor, "row output"] | None:
        """None if they don't fit. A policy that all agents share may answer for the widest."""
        parts, flat = 1 + self.is_gaussian, answers.reshape(len(answers), -1)
        if flat.shape[1] not in (parts * self.actions.dims, parts * self.width):
            return None
        own = flat.reshape(len(flat), parts, -1).float()
        return torch.nn.functional.pad(own, (0, self.width - own.shape[2])).flatten(1)
