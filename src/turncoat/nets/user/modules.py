"""A team of a user's PyTorch modules."""

import copy
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.team import Sight, Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.nets.user import checks
from turncoat.util.errors import InputError, require_range
from turncoat.util.progress import tell

MAX_MEMORY_SIZE = 65_536


class ModuleTeam(Team):
    """Not itself a NetworkTeam: the modules' code is the user's, so we cannot train or store it."""

    def __init__(
        self,
        modules: nn.Module | Sequence[nn.Module],
        output: checks.Scores,
        samples: bool,
        layout: InputLayout,
        memory_size: int | tuple[int, ...] | None,
        spec: EnvSpec,
        device: str,
    ) -> None:
        members: list[Any] = [modules]
        obs_sizes = [spec.obs_size]
        if isinstance(modules, list | tuple | nn.ModuleList):
            members = list(modules)
            checks.require_one_each(len(members), spec)
            obs_sizes = [checks.own_obs_size(spec, agent) for agent in range(spec.n_agents)]
        nets = [
            _Adapter(module, output, memory_size, spec, obs_size)
            for module, obs_size in zip(members, obs_sizes, strict=True)
        ]
        if len({net.memory_size for net in nets}) > 1:
            raise InputError("The agents' modules differ in memory_size. Give them all the same.")
        self._team = NetworkTeam(nets, spec, layout, device=device)
        self._declared = output
        self.output = "q" if output == "q" else "logits"
        self.samples = samples
        blank = torch.zeros(2, layout.size(spec), device=device)
        for net in nets:
            net.require_repeatable(blank)
        self.differentiable = all(net.gives_gradients(blank) for net in nets)
        if not self.differentiable:
            tell("Note: the module gives no gradients, so the attacks that need them cannot run.")

    def start(self, rows: int) -> Memory:
        return self._team.start(rows)

    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        scores, memory = self._team.score(sight, memory)
        return checks.checked_scores(scores, sight, self._declared, self.samples), memory

    def score_agent(
        self, agent: int, obs: Annotated[Tensor, "row obs"], sight: Sight, memory: Memory
    ) -> Annotated[Tensor, "row action"]:
        return self._team.score_agent(agent, obs, sight, memory).nan_to_num(0, 0, 0)


class _Adapter(nn.Module):
    """Calls a copy of the user's module, in evaluation mode, as `NetworkTeam` calls a network."""

    def __init__(
        self,
        module: nn.Module,
        output: checks.Scores,
        memory_size: int | tuple[int, ...] | None,
        spec: EnvSpec,
        obs_size: int,
    ) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise InputError(f"A {type(module).__name__} is not a PyTorch module.")
        with checks.running("Copying the module", "It must work with copy.deepcopy."):
            self.module = copy.deepcopy(module).eval()
        for parameter in self.module.parameters():
            parameter.requires_grad_(False)
        floats = (each.dtype for each in module.parameters() if each.is_floating_point())
        self._dtype = next(floats, torch.float32)
        sizes: Any = getattr(module, "memory_size", 0) if memory_size is None else memory_size
        self._memory_sizes = [size for size in np.atleast_1d(sizes).tolist() if size]
        for size in self._memory_sizes:
            require_range("memory_size", size, 1, MAX_MEMORY_SIZE)
        self.memory_size = sum(self._memory_sizes)
        self._output, self._spec, self._obs_size = output, spec, obs_size

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row action"], Annotated[Tensor, "row memory"]]:
        # Joining makes a copy too, which the module is free to change.
        parts = inputs[:, : self._obs_size], inputs[:, self._spec.obs_size :]
        inputs = torch.cat(parts, dim=1).to(self._dtype)
        remedy = (
            f"It was given inputs of shape {tuple(inputs.shape)}. Check `env`, and module_team's "
            "agent_id, last_action and memory_size."
        )
        with checks.running("The team's module", remedy):
            if not self.memory_size:
                return self._scores(self.module(inputs), len(inputs)), memory
            states = memory.to(self._dtype, copy=True).split(self._memory_sizes, dim=1)
            result = self.module(inputs, states if len(states) > 1 else states[0])
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise InputError("A module with memory must return (scores, memory).")
        return self._scores(result[0], len(inputs)), self._joined(result[1], len(inputs))

    @torch.no_grad()
    def require_repeatable(self, blank: Annotated[Tensor, "row input"]) -> None:
        """An input must get the same scores again, and in any company."""
        first = self._first_step(blank)
        if not torch.allclose(first, self._first_step(blank), equal_nan=True):
            raise checks.not_repeatable()
        try:
            in_company = self._first_step(torch.stack([blank[0] + 0.5, blank[1]]))
        except InputError:
            return  # it may never meet such an input; a real failure shows in play
        rounding = 1e-2 if self._dtype.itemsize < 4 else 1e-4
        if not torch.allclose(first[1], in_company[1], rounding, rounding, equal_nan=True):
            raise InputError(
                "The module's scores for one input depend on the rest of the batch, which holds "
                "other episodes. nn.GRU and nn.LSTM read such a batch as one sequence: use their "
                "cells, with memory_size. Normalise and take softmaxes along the last axis."
            )

    def gives_gradients(self, blank: Annotated[Tensor, "row input"]) -> bool:
        inputs = blank.clone().requires_grad_()
        try:
            with torch.enable_grad():
                torch.autograd.grad(self._first_step(inputs).nansum(), inputs)
        except (InputError, RuntimeError):
            return False
        return True

    def _first_step(
        self, inputs: Annotated[Tensor, "row input"]
    ) -> Annotated[Tensor, "row action"]:
        return self(inputs, inputs.new_zeros(len(inputs), self.memory_size))[0]

    def _scores(self, result: object, rows: int) -> Annotated[Tensor, "row action"]:
        """Padded with NaN, so that a legal action without a score is noticed."""
        actions = self._spec.n_actions
        if not (
            isinstance(result, Tensor)
            and result.ndim == 2
            and len(result) == rows
            and result.shape[1] <= actions
        ):
            raise InputError(
                f"The team's module returned {_shape_of(result)}, not scores of shape "
                f"{(rows, actions)}. Check `env`; a recurrent module needs memory_size."
            )
        scores = result.float()
        if self._output == "probabilities":
            if (scores < 0).any():
                raise checks.not_a_probability()
            scores = scores.clamp(min=checks.SMALLEST_PROBABILITY).log()
        return nn.functional.pad(scores, (0, actions - scores.shape[1]), value=torch.nan)

    def _joined(self, memory: Any, rows: int) -> Annotated[Tensor, "row memory"]:
        parts = list(memory) if isinstance(memory, tuple | list) else [memory]
        wanted = [(rows, size) for size in self._memory_sizes]
        if [getattr(part, "shape", None) for part in parts] != wanted:
            raise InputError(
                f"The team's module returned a memory of {', '.join(map(_shape_of, parts))}, not "
                f"{', '.join(map(str, wanted))}. Return it in the shape that it came in."
            )
        return torch.cat(parts, dim=1).float()


def _shape_of(value: object) -> str:
    return (
        f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    )
