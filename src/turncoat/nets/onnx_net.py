"""An ONNX model, called like `AgentNet`. It runs in onnxruntime on the CPU, without gradients."""

import hashlib
import math
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, one_hot
from turncoat.core.spaces import ActionSpace, Box
from turncoat.util.errors import InputError
from turncoat.util.files import read_bytes

NUMBER_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
REMEDY = "Export it again, or call it in your own function and pass that to turncoat.function_team."
TRIAL_ROWS = 16


class Port(NamedTuple):
    """An input. Its one axis without a fixed size, if it has any, is the batch."""

    name: str
    shape: tuple[int, ...]  # with -1 for the batch
    dtype: type

    @property
    def size(self) -> int:
        return abs(math.prod(self.shape))

    def filled(self, values: Annotated[Floats, "row value"]) -> Floats:
        axis = self.shape.index(-1) if -1 in self.shape else 0
        rest = [size for size in self.shape if size != -1] if -1 in self.shape else self.shape[1:]
        shaped = np.moveaxis(values.reshape(-1, *rest), 0, axis)
        return np.ascontiguousarray(shaped, self.dtype)

    def rows_of(self, given: Floats, rows: int) -> Annotated[Floats, "row value"]:
        axis = self.shape.index(-1) if -1 in self.shape else 0
        return np.moveaxis(given, axis, 0).reshape(rows, self.size)


class OnnxNet(nn.Module):
    """The first input is the observation. Any others are memory, which the last outputs renew."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file, content = file, read_bytes(file)
        self._session = _open(file)
        # Large weights lie beside the model, in files that it names.
        named = [each for each in sorted(file.parent.iterdir()) if each.name.encode() in content]
        parts = [content, *(read_bytes(each) for each in named if each.is_file() and each != file)]
        self._checksums = [hashlib.sha256(part).hexdigest() for part in parts]
        self._ports = [self._port(given) for given in self._session.get_inputs()]
        self._names = [output.name for output in self._session.get_outputs()]
        self._is_batched = all(-1 in port.shape for port in self._ports)
        if not 0 < len(self._ports) <= len(self._names):
            raise self._refusal("does not take one observation, and memory that it gives back")
        self.input_size = self._ports[0].size
        self.memory_size = sum(port.size for port in self._ports[1:])
        self._trial = self._tried()
        self._output, self._choices = 0, 0

    def identity_parts(self) -> Any:
        return self._checksums, self._output, self._choices

    @property
    def gives_choices(self) -> bool:
        return self._choices > 0

    @property
    def output_list(self) -> str:
        pairs = zip(self._names, self._trial, strict=False)
        return ", ".join(f"{name} with {values.shape[1]}" for name, values in pairs)

    def outputs_for(self, space: ActionSpace, size: int) -> list[int]:
        """Those that could be the actions, or else their scores. A chosen number wins."""
        kinds = [(values.dtype.kind, values.shape[1]) for values in self._trial]
        numbers = [n for n, kind in enumerate(kinds) if kind == ("i", 1)]
        if numbers and not isinstance(space, Box):
            return numbers
        widths = {size} if isinstance(space, Box) else {size, space.n}
        fitting = [n for n, (kind, width) in enumerate(kinds) if kind == "f" and width in widths]
        return [n for n in fitting if self._names[n] in ("action", "actions")] or fitting

    def choose_output(self, space: ActionSpace, size: int) -> None:
        self._output, *others = self.outputs_for(space, size)
        if others:
            raise self._refusal(f"has several outputs that could be actions ({self.output_list})")
        self._choices = size if self._trial[self._output].dtype.kind == "i" else 0

    def forward(
        self, inputs: Annotated[Tensor, "row input"], memory: Annotated[Tensor, "row memory"]
    ) -> tuple[Annotated[Tensor, "row output"], Annotated[Tensor, "row memory"]]:
        advanced = memory.numpy().copy()
        outputs = self._run(inputs.numpy(), advanced)[self._output]
        if self._choices and not ((outputs >= 0) & (outputs < self._choices)).all():
            raise self._refusal(f"chose an action outside 0 to {self._choices - 1}")
        if not np.isfinite(outputs).all():
            raise self._refusal("gave NaN or infinity")
        scores = one_hot(outputs[:, 0], self._choices) if self._choices else outputs
        return torch.from_numpy(scores).float(), torch.from_numpy(advanced)

    def _run(self, inputs: Floats, memory: Floats) -> list[Annotated[Any, "row value"]]:
        """The outputs that are not memory. Advances `memory` in place."""
        rows = len(inputs)
        if rows > 1 and not self._is_batched:
            each = [self._run(inputs[n : n + 1], memory[n : n + 1]) for n in range(rows)]
            return [np.concatenate(parts) for parts in zip(*each, strict=True)]
        # A lone row takes another path through onnxruntime, which rounds differently.
        copies = 2 if rows == 1 and self._is_batched else 1
        first, *states = self._ports
        ends = np.cumsum([port.size for port in states], dtype=int)
        values = [inputs[:, : first.size], *np.split(memory, ends, axis=1)]
        pairs = zip(self._ports, values, strict=False)
        feed = {port.name: port.filled(value.repeat(copies, axis=0)) for port, value in pairs}
        try:
            outputs = self._session.run(None, feed)
            kept = len(outputs) - len(states)
            for port, value, given in zip(states, values[1:], outputs[kept:], strict=False):
                value[:] = port.rows_of(given, rows * copies)[:rows]
            return [given.reshape(rows * copies, -1)[:rows] for given in outputs[:kept]]
        except Exception as error:  # onnxruntime's errors share no base class
            raise self._refusal(f"fails on a batch of observations ({error})") from error

    def _tried(self) -> list[Annotated[Any, "row value"]]:
        obs = np.random.default_rng(0).uniform(-1, 1, (TRIAL_ROWS, self.input_size))
        first, second = (self._run(obs, np.zeros((TRIAL_ROWS, self.memory_size))) for _ in range(2))
        if not all(map(np.array_equal, map(np.nan_to_num, first), map(np.nan_to_num, second))):
            raise self._refusal("draws random numbers, so its episodes could not be repeated")
        return first

    def _port(self, given: Any) -> Port:
        shape = tuple(size if isinstance(size, int) else -1 for size in given.shape)
        port = Port(given.name, shape, NUMBER_TYPES.get(given.type, object))
        if port.dtype is object or shape.count(-1) > 1 or not 0 < port.size < 10**6:
            raise self._refusal(f"takes {given.name} as {given.type} of shape {given.shape}")
        return port

    def _refusal(self, finding: str) -> InputError:
        return InputError(f"The ONNX model {self.file} {finding}. {REMEDY}")


def _open(file: Path) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(
            f"{file} is an ONNX model. To play it, run: pip install 'turncoat[onnx]'"
        ) from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"onnxruntime cannot open {file} ({str(error).rpartition(' : ')[2].strip()}). A model "
            "that is not read can be loaded in your own module and passed to turncoat.module_team."
        ) from error
