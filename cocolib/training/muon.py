"""The Muon optimiser of Jordan et al. (2024), for the kernels of convolutions.

PyTorch's own takes only matrices, and multiplies in bfloat16, which most CPUs do slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.8
_ITERATIONS = 3
_QUINTIC = 3.4445, -4.775, 2.0315  # steep at 0, so that small singular values rise quickly


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved towards 1, by Newton-Schulz iterations."""
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """SGD with Nesterov momentum, whose step is orthogonalised. Each filter is a row."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move each kernel that has a gradient."""
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
                direction = kernel.grad.lerp(momentum, _MOMENTUM)
                update = orthogonalised(direction.flatten(1)).view(kernel.shape)
                kernel.mul_(1 - group["lr"] * group["decay"])
                kernel.sub_(update, alpha=group["lr"])
