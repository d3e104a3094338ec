"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each weight matrix's gradients.

Our matrices are small, so the rotations cost little, and teams need far fewer updates with them.
"""

from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

import torch
from torch import Tensor, nn

from turncoat.learn.optimiser import TINY, Adam

DECAY = 0.99
REFRESH_STEPS = 20
LARGEST_ROTATED = (64, 400)  # outputs, inputs: a longer axis costs more to rotate than that saves


class Axis(NamedTuple):
    """One axis of one weight matrix."""

    place: slice  # of the matrix in the flat vector
    shape: torch.Size
    dim: int
    covariance: Annotated[Tensor, "size size"]
    basis: Annotated[Tensor, "size size"]

    def of(self, vector: Annotated[Tensor, "weight"]) -> Annotated[Tensor, "size other"]:
        """A view of the matrix, with this axis first."""
        matrix = vector[self.place].view(self.shape)
        return matrix.T if self.dim else matrix


class Soap(Adam):
    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, **options: Any) -> None:
        super().__init__(parameters, lr, **options)
        self._axes = []
        end = 0
        for parameter in self._parameters:
            place = slice(end, end := end + parameter.numel())
            is_matrix = parameter.ndim == 2 and min(parameter.shape) > 1
            for dim, size in enumerate(parameter.shape):
                if is_matrix and size <= LARGEST_ROTATED[dim]:
                    basis = torch.eye(size, device=parameter.device)
                    self._axes.append(Axis(place, parameter.shape, dim, 0 * basis, basis))
        for index, axis in enumerate(self._axes):
            self.state |= {f"covariance.{index}": axis.covariance, f"basis.{index}": axis.basis}

    def _move(self, grad: Tensor) -> None:
        steps = int(self.state["steps"])
        for index, axis in enumerate(self._axes):
            matrix = axis.of(grad)
            axis.covariance.addmm_(matrix, matrix.T, beta=DECAY, alpha=1 - DECAY)
            if steps == 1 or (steps + index) % REFRESH_STEPS == 0:
                self._refresh(axis, exactly=steps == 1)
        mean = self.state["mean"].lerp_(grad + TINY, 1 - 0.9)
        square = self.state["square"].lerp_(self._rotate(grad).square_().add_(TINY), 1 - DECAY)
        spread = (square / (1 - DECAY**steps)).sqrt_().add_(self._epsilon)
        direction = self._rotate(self._rotate(mean).div_(spread), back=True)
        direction[: self.held] = 0
        self.vector.sub_(direction, alpha=self.lr / (1 - 0.9**steps))

    def _rotate(self, vector: Tensor, back: bool = False) -> Tensor:
        rotated = vector.clone()
        for axis in self._axes:
            matrix = axis.of(rotated)
            if axis.dim:
                matrix.T.copy_(matrix.T @ (axis.basis.T if back else axis.basis))
            else:
                matrix.copy_((axis.basis if back else axis.basis.T) @ matrix)
        return rotated

    def _refresh(self, axis: Axis, exactly: bool) -> None:
        """Follow the eigenvectors by one step of power iteration, keeping them in order."""
        # Scaling, and a floor under the eigenvalues, keep the products out of the subnormal range.
        covariance = axis.covariance / (axis.covariance.trace() + TINY)
        covariance.diagonal().add_(1e-9)
        if exactly:
            axis.basis.copy_(torch.linalg.eigh(covariance.double()).eigenvectors.flip(1))
            return
        stretched = covariance @ axis.basis
        order = (axis.basis * stretched).sum(dim=0).argsort(descending=True, stable=True)
        square = axis.of(self.state["square"])
        square.copy_(square[order])
        axis.basis.copy_(torch.linalg.qr(stretched[:, order]).Q)
