"""A GRU's gates and their gradients, fused in Numba."""

from typing import Annotated

import numba
import numpy as np

from turncoat.core.arrays import Floats, Ints

kernel = numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
RESET, UPDATE, NEW = range(3)
ONE, HALF = np.float32(1), np.float32(0.5)


@numba.njit(inline="always", fastmath=True, error_model="numpy")
def _tanh(x: np.float32) -> np.float32:
    """Within 3e-7 of tanh, and unlike the library's it vectorises.

    Lambert's continued fraction gives tanh(x/2) = p/q, and the double-angle formula the rest.
    """
    half = min(max(x * HALF, np.float32(-5)), np.float32(5))
    s = half * half
    p = half * (np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s)))
    q = np.float32(135135) + s * (np.float32(62370) + s * (np.float32(3150) + s * np.float32(28)))
    return (p + p) * q / (p * p + q * q)


@kernel
def apply_gates(
    gates: Annotated[Floats, "row 3 hidden"],
    recurrent: Annotated[Floats, "row 3 hidden"],
    bias: Annotated[Floats, "3 hidden"],
    previous: Annotated[Floats, "row hidden"],
    hidden: Annotated[Floats, "row hidden"],
) -> None:
    """Write the next state into `hidden`, given the input's and the state's products.

    For the backward pass, `gates` is left holding the gates and `recurrent` gains its bias.
    """
    rows, size = previous.shape
    for row in range(rows):
        for gate in range(2):
            for unit in range(size):
                total = gates[row, gate, unit] + recurrent[row, gate, unit] + bias[gate, unit]
                gates[row, gate, unit] = HALF + HALF * _tanh(HALF * total)
        for unit in range(size):
            recurrent[row, NEW, unit] += bias[NEW, unit]
        for unit in range(size):
            new = _tanh(gates[row, NEW, unit] + gates[row, RESET, unit] * recurrent[row, NEW, unit])
            gates[row, NEW, unit] = new
            hidden[row, unit] = new + gates[row, UPDATE, unit] * (previous[row, unit] - new)


@kernel
def unroll(
    gates: Annotated[Floats, "slot 3 hidden"],
    weight_transposed: Annotated[Floats, "hidden 3*hidden"],
    bias: Annotated[Floats, "3 hidden"],
    batch_sizes: Annotated[Ints, "step"],
    recurrent: Annotated[Floats, "slot 3 hidden"],
    previous: Annotated[Floats, "slot hidden"],
    hidden: Annotated[Floats, "slot hidden"],
) -> None:
    """Run packed sequences from a zero state, filling the last three arrays."""
    first = last_first = 0
    for count in batch_sizes:
        slots = slice(first, first + count)
        before, source = previous[slots].ravel(), hidden[last_first:].ravel()
        for index in range(before.size):
            before[index] = source[index] if first else np.float32(0)
        np.dot(previous[slots], weight_transposed, recurrent[slots].reshape(count, -1))
        apply_gates(gates[slots], recurrent[slots], bias, previous[slots], hidden[slots])
        last_first, first = first, first + count


@kernel
def _gate_gradients(
    gates: Annotated[Floats, "row 3 hidden"],
    recurrent: Annotated[Floats, "row 3 hidden"],
    previous: Annotated[Floats, "row hidden"],
    grad: Annotated[Floats, "row hidden"],
) -> None:
    """Overwrite the first two with their gradients, and `grad` with the previous state's."""
    rows, size = previous.shape
    for row in range(rows):
        for unit in range(size):
            update, new = gates[row, UPDATE, unit], gates[row, NEW, unit]
            to_new = grad[row, unit] * (ONE - update)
            gates[row, UPDATE, unit] = to_new * update * (previous[row, unit] - new)
            gates[row, NEW, unit] = to_new * (ONE - new * new)
            grad[row, unit] *= update
        for unit in range(size):
            reset = gates[row, RESET, unit]
            to_recurrent = gates[row, NEW, unit] * reset
            gates[row, RESET, unit] = to_recurrent * recurrent[row, NEW, unit] * (ONE - reset)
            recurrent[row, NEW, unit] = to_recurrent
        for gate in range(2):
            for unit in range(size):
                recurrent[row, gate, unit] = gates[row, gate, unit]


@kernel
def unroll_backward(
    gates: Annotated[Floats, "slot 3 hidden"],
    recurrent: Annotated[Floats, "slot 3 hidden"],
    previous: Annotated[Floats, "slot hidden"],
    weight: Annotated[Floats, "3*hidden hidden"],
    batch_sizes: Annotated[Ints, "step"],
    hidden_grad: Annotated[Floats, "slot hidden"],
) -> None:
    """Overwrite `gates` and `recurrent` with the gradients of the two products."""
    size = previous.shape[1]
    grad = np.zeros((batch_sizes[0], size), np.float32)
    through_weight = np.zeros((batch_sizes[0], size), np.float32)
    end = len(gates)
    for count in batch_sizes[::-1]:
        slots = slice(end - count, end)
        direct = hidden_grad[slots]
        for row in range(count):
            for unit in range(size):
                grad[row, unit] += direct[row, unit] + through_weight[row, unit]
        _gate_gradients(gates[slots], recurrent[slots], previous[slots], grad)
        np.dot(recurrent[slots].reshape(count, -1), weight, through_weight[:count])
        end -= count
