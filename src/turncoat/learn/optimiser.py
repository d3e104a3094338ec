"""Adam and RMSprop on one flat vector.

`torch.optim` imports PyTorch's compiler on first use, which takes as long as a small fit.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from turncoat.util.errors import InputError

TINY = 1e-30  # keeps idle moments out of the subnormal range, where arithmetic is slow


def flatten(parameters: Iterable[nn.Parameter]) -> Tensor:
    """Make the parameters views of one vector, and return it."""
    parameters = list(parameters)
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector


class Adam:
    """Move the parameters to their device first."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        *,
        max_grad_norm: float = 10.0,
        epsilon: float = 1e-8,
    ) -> None:
        self.lr = lr
        # This many leading entries of the vector make only this share of each move. Their moments
        # are kept up all the same: a first free step on empty moments can wreck a network.
        self.held, self.freedom = 0, 0.0
        self._parameters = list(parameters)
        self._max_grad_norm = max_grad_norm
        self._epsilon = epsilon
        self.vector = flatten(self._parameters)
        self.state = {
            "steps": torch.zeros((), dtype=torch.int64),
            "mean": torch.zeros_like(self.vector),
            "square": torch.zeros_like(self.vector),
        }

    def step(self, loss: Tensor) -> None:
        """Descend the loss. A gradient that is not finite changes nothing, and is an error."""
        grads = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        grad = torch.cat([part.reshape(-1) for part in grads])
        norm = float(grad.norm())
        if not math.isfinite(norm):
            raise InputError(
                "Training stopped: the loss became NaN or infinite. Lower the learning rate, and "
                "check the environment's rewards and observations for huge values."
            )
        if norm > self._max_grad_norm:
            grad *= self._max_grad_norm / norm
        self.state["steps"] += 1
        before = self.vector[: self.held].clone()
        self._move(grad)
        self.vector[: self.held].lerp_(before, 1 - self.freedom)

    def _move(self, grad: Tensor) -> None:
        steps = int(self.state["steps"])
        mean = self.state["mean"].lerp_(grad + TINY, 1 - 0.9)
        square = self.state["square"].lerp_(grad.square().add_(TINY), 1 - 0.999)
        spread = (square / (1 - 0.999**steps)).sqrt_().add_(self._epsilon)
        self.vector.addcdiv_(mean, spread, value=-self.lr / (1 - 0.9**steps))


class RMSprop(Adam):
    def _move(self, grad: Tensor) -> None:
        square = self.state["square"].lerp_(grad.square().add_(TINY), 1 - 0.99)
        self.vector.addcdiv_(grad, square.sqrt().add_(self._epsilon), value=-self.lr)
