"""Muon (Jordan et al., 2024): momentum, with each weight matrix's step made orthogonal."""

from collections.abc import Iterable
from typing import Annotated

from torch import Tensor, nn

from turncoat.learn.optimiser import Adam

MOMENTUM = 0.9
ADAM_STEP_SIZE = 0.2  # the root mean square of Adam's steps, at a learning rate of 1
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 4


class Muon(Adam):
    """Takes Adam's steps for the parameters that are not among `matrices`."""

    def __init__(
        self, matrices: Iterable[nn.Parameter], others: Iterable[nn.Parameter], lr: float
    ) -> None:
        self._matrices = list(matrices)
        super().__init__([*self._matrices, *others], lr, max_grad_norm=1.0)
        self._sizes = [matrix.numel() for matrix in self._matrices]

    def _move(self, grad: Tensor) -> None:
        size = sum(self._sizes)
        before = self.vector[:size].clone()
        super()._move(grad)
        self.vector[:size] = before
        ahead = grad[:size].lerp(self.state["mean"][:size], MOMENTUM)
        for matrix, direction in zip(self._matrices, ahead.split(self._sizes), strict=True):
            scale = self.lr * ADAM_STEP_SIZE * max(matrix.shape) ** 0.5
            matrix.data.sub_(orthogonalise(direction.view_as(matrix)), alpha=scale)


def orthogonalise(matrix: Annotated[Tensor, "row column"]) -> Annotated[Tensor, "row column"]:
    """Move every singular value towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
