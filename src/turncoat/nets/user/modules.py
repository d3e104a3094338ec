"""A team of a user's PyTorch modules."""

import copy
import copyreg
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.native import NativeSpaces
from turncoat.core.team import Sight, Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.nets.user import checks, module_inputs
from turncoat.nets.user.module_inputs import InputMaker, ObsForm
from turncoat.nets.user.scores import as_float32, reader_for
from turncoat.util.errors import InputError, require_range
from turncoat.util.progress import tell

MAX_MEMORY_SIZE = 65_536
LARGEST_EXACT_FLOAT32 = 2**24


@dataclass(frozen=True, kw_only=True)
class ModuleInterface:
    """How the modules are called, and what they return. `module_team` describes each field."""

    output: checks.Scores | None
    samples: bool
    layout: InputLayout
    memory_size: int | tuple[int, ...] | None
    observation: ObsForm | None
    per_dimension: bool | None


class ModuleTeam(Team):
    """Not itself a NetworkTeam: the modules' code is the user's, so we cannot train or store it."""

    def __init__(
        self,
        modules: nn.Module | Sequence[nn.Module],
        interface: ModuleInterface,
        spec: EnvSpec,
        device: str,
    ) -> None:
        natives, layout = checks.native_spaces(spec), interface.layout
        output = checks.fitting_output(interface.output, interface.samples, spec) or "q"
        interface = replace(interface, output=output)
        if isinstance(modules, list | tuple | nn.ModuleList):
            checks.require_one_each(len(modules), spec)
            nets = [
                _Adapter(module, interface, spec, native, native.obs_size)
                for module, native in zip(modules, natives, strict=True)
            ]
        else:
            # One network plays for all, unless they read its inputs or its scores differently.
            is_plain = all(
                each.observes_vector and (spec.box or not each.actions.shape) for each in natives
            )
            if is_plain or all(each == natives[0] for each in natives):
                natives = (max(natives, key=lambda each: each.actions.encoded_size),)
            nets = [_Adapter(modules, interface, spec, native, spec.obs_size) for native in natives]
        if len({net.memory_size for net in nets}) > 1:
            raise InputError("The agents' modules differ in memory_size. Give them all the same.")
        self._declared, self.output = output, checks.team_output(output)
        self._team = NetworkTeam(nets, spec, layout, output=self.output, device=device)
        self.samples = interface.samples
        blank = torch.zeros(2, layout.size(spec), device=device)
        for net in nets:
            net.choose_input(blank)
            net.require_repeatable(blank)
            if spec.box:
                net.try_float64(blank)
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
        module: object,
        interface: ModuleInterface,
        spec: EnvSpec,
        native: NativeSpaces,
        obs_size: int,
    ) -> None:
        super().__init__()
        if not isinstance(module, nn.Module):
            raise InputError(f"A {type(module).__name__} is not a PyTorch module.")
        # With gradients on, a copy of TorchScript has weights that hang on the original's.
        with checks.running("Copying the module", "It must work with deepcopy."), torch.no_grad():
            self.module = copy.deepcopy(module)
            with suppress(NotImplementedError):  # what torch.export gives has its mode built in
                self.module.eval()
        for parameter in self.module.parameters():
            parameter.requires_grad_(False)
        floats = (each.dtype for each in module.parameters() if each.is_floating_point())
        self._dtype = next(floats, torch.float32)
        self._is_exact = self._dtype == torch.float64  # as the user made it
        sizes: Any = interface.memory_size
        if sizes is None:
            sizes = getattr(module, "memory_size", 0)
        self._memory_sizes = [size for size in np.atleast_1d(sizes).tolist() if size]
        for size in self._memory_sizes:
            require_range("memory_size", size, 1, MAX_MEMORY_SIZE)
        self.memory_size = sum(self._memory_sizes)
        self._spec, self._native, self._obs_size = spec, native, obs_size
        self._form = interface.observation
        self._make_input: InputMaker = module_inputs.flat_input
        self._reader = reader_for(
            native.actions, spec, interface.output or "q", interface.per_dimension
        )

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row action"], Annotated[Tensor, "row memory"]]:
        obs, rows = inputs[:, : self._obs_size].to(self._dtype), len(inputs)
        if self._is_exact and (obs.abs() >= LARGEST_EXACT_FLOAT32).any():
            raise InputError(
                "The module computes in float64 on observations of 2**24 or more, which reach "
                "modules rounded to float32. Call it from a function, which gets them exactly."
            )
        given = self._make_input(obs, inputs[:, self._spec.obs_size :].to(self._dtype))
        remedy = (
            f"It was given inputs of {_shape_of(given).removeprefix('a ')}. Check `env`, and "
            "module_team's agent_id, last_action, memory_size and observation."
        )
        with checks.running("The team's module", remedy):
            if not self.memory_size:
                return self._scores(self.module(given), rows), memory
            states = memory.to(self._dtype, copy=True).split(self._memory_sizes, dim=1)
            result = self.module(given, states if len(states) > 1 else states[0])
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise InputError("A module with memory must return (scores, memory).")
        return self._scores(result[0], rows), self._joined(result[1], rows)

    @torch.no_grad()
    def choose_input(self, blank: Annotated[Tensor, "row input"]) -> None:
        """Find the form of observation that the module takes, and refuse to guess between two."""
        makers = module_inputs.input_makers(self._native, self._form)
        noise = torch.rand((16, blank.shape[1]), generator=torch.Generator().manual_seed(0))
        working: dict[InputMaker, Tensor | None] = {}
        failures = []
        for self._make_input in makers:
            try:
                self._first_step(blank)
            except InputError as error:
                failures.append(str(error))
                continue
            working[self._make_input] = None
            with suppress(InputError):  # it may never meet such an input
                working[self._make_input] = self._first_step(noise.to(blank.device))
        if not working:
            raise InputError(" On the env's own form: ".join(dict.fromkeys(failures[:2])))
        (self._make_input, first), *others = working.items()
        if self._make_input is module_inputs.flat_input and self._form is None:
            module_inputs.require_one_order(self._native)
            second = others[0][1] if others else first
            if not (first is second or _agree(first, second, self._dtype)):
                raise module_inputs.two_readings()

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
        if not _agree(first[1], in_company[1], self._dtype):
            raise InputError(
                "The module's scores for one input depend on the rest of the batch, which holds "
                "other episodes. nn.GRU and nn.LSTM read such a batch as one sequence: use their "
                "cells, with memory_size. Normalise and take softmaxes along the last axis."
            )

    @torch.no_grad()
    def try_float64(self, blank: Annotated[Tensor, "row input"]) -> None:
        """For the reason that `InFloat64` gives. A module that is tied to float32 stays in it."""
        if self._dtype != torch.float32:
            return
        module, expected = self.module, self._first_step(blank)
        with suppress(InputError, RuntimeError):
            self.module, self._dtype = copy.deepcopy(module).double(), torch.float64
            if _agree(expected, self._first_step(blank), torch.float32):
                return
        self.module, self._dtype = module, torch.float32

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

    def _scores(self, result: Any, rows: int) -> Annotated[Tensor, "row action"]:
        reader, scores = self._reader, None
        groups = result if isinstance(result, tuple | list) else ()
        shapes = [getattr(group, "shape", None) for group in groups]
        in_groups = bool(groups) and shapes == [(rows, size) for size in reader.group_sizes]
        joined = torch.cat(groups, dim=1) if in_groups else result
        if isinstance(joined, Tensor) and joined.shape[:1] == (rows,):
            wide = joined if joined.dtype == torch.float64 else joined.float()
            scores = reader.read(wide, in_groups)
        if scores is None:
            raise InputError(
                f"The team's module returned {_shape_of(result)}, not {rows} rows with "
                f"{reader.wanted}. Check `env`; a recurrent module needs memory_size."
            )
        return as_float32(scores)

    def _joined(self, memory: Any, rows: int) -> Annotated[Tensor, "row memory"]:
        parts = list(memory) if isinstance(memory, tuple | list) else [memory]
        wanted = [(rows, size) for size in self._memory_sizes]
        if [getattr(part, "shape", None) for part in parts] != wanted:
            raise InputError(
                f"The team's module returned a memory of {', '.join(map(_shape_of, parts))}, not "
                f"{', '.join(map(str, wanted))}. Return it in the shape that it came in."
            )
        return torch.cat(parts, dim=1).float()


def _agree(first: Tensor | None, second: Tensor | None, dtype: torch.dtype) -> bool:
    if first is None or second is None:
        return False
    rounding = 1e-2 if dtype.itemsize < 4 else 1e-4
    return torch.allclose(first, second, rounding, rounding, equal_nan=True)


def _shape_of(value: object) -> str:
    return (
        f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    )


def _save_script(module: Any) -> tuple[Any, tuple[io.BytesIO]]:
    return torch.jit.load, (io.BytesIO(module.save_to_buffer()),)


# An audit pickles its team for each worker, and TorchScript has only its own way to be saved.
for _kind in (torch.jit.RecursiveScriptModule, torch.jit.TopLevelTracedModule):
    copyreg.pickle(_kind, _save_script)
