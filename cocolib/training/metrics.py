"""What a training run logs about its weights. A name means the same in every run.

At the end every run has ``train_error``, ``margin_error`` and the margin's percentiles
``margin_0`` to ``margin_100``. Its ``path_norm`` and ``distance`` are those of `diagnose`. Two more
leave the biases out, as the paper's norms do: ``path_norm_without_biases``, and
``weight_distance``, which is how far the layers' effective weights have moved.

The published network also logs, after each epoch: ``norm_1`` to ``norm_4`` and their product
``rho``; ``published_gap`` and ``repaired_gap`` on the pixels that the network sees; and
``plotted_gap``, the published formula on pixels in [0, 1], which is what the paper's figures show.
All take γ = 1 and δ = 0.001, and guarantee nothing unless the protocol has ``bias=False``. At the
end it has ``operator_norm_1`` to ``_4``.

A run with a `Recipe` logs ``log_frobenius_product`` after each epoch, if it has one. At the end it
has all of `diagnose`, ``rho`` and the gaps if the theorem covers the network, and under ``missing``
the reason for each that does not apply.
"""

import contextlib
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.generalization import norms
from cocolib.generalization.margins import Margins, NotApplicable
from cocolib.generalization.normbound.capacity import Capacity
from cocolib.training import sparse_forward

_PERCENTILES = range(0, 101, 5)
_SIDES = 28, 27, 26  # of the maps that the published network's three convolutions read


def fit(margins: Margins) -> dict[str, float]:
    """How well a network fits its training set. What saturated probabilities hide is NaN."""
    row = {"train_error": margins.error(), "margin_error": math.nan}
    with contextlib.suppress(NotApplicable):
        row["margin_error"] = float(margins.at_most(1).double().mean())
    for percentile in _PERCENTILES:
        try:
            row[f"margin_{percentile}"] = margins.quantile(percentile / 100)
        except NotApplicable:
            row[f"margin_{percentile}"] = math.nan
    return row


def without_biases(now: norms.Layers, initial: norms.Layers) -> dict[str, float]:
    """Those of the two measures that leave the biases out which apply to a network."""
    row = {"weight_distance": norms.distance(now.weights, initial.weights)}
    with contextlib.suppress(NotApplicable):
        row["path_norm_without_biases"] = now.path_norm(biases=False)
    return row


@torch.no_grad()
def weights(model: nn.Module) -> list[Tensor]:
    """Copies of the published network's effective weights."""
    return [layer.weight().clone() for layer in sparse_forward.tensors(model)]


def _windows(side: int) -> list[list[int]]:
    """The four positions under each 2x2 window on a square map, numbered row by row."""
    corners = [side * row + column for row in range(side - 1) for column in range(side - 1)]
    return [[corner, corner + 1, corner + side, corner + side + 1] for corner in corners]


def capacity(images: Tensor) -> Capacity:
    """What the bounds need to know of the published architecture on these images."""
    return Capacity.of_graph([_windows(side) for side in _SIDES], images, classes=10)


def norms_and_gaps(model: nn.Module, *, plotted: Capacity, seen: Capacity) -> dict[str, float]:
    """The published network's norms, and the gaps that follow from their product."""
    layer_norms = [norms.frobenius(weight) for weight in weights(model)]
    rho = math.prod(layer_norms)
    return {
        **{f"norm_{number}": norm for number, norm in enumerate(layer_norms, 1)},
        "rho": rho,
        "plotted_gap": plotted.gap_printed(rho),
        "published_gap": seen.gap_printed(rho),
        "repaired_gap": seen.gap_repaired(rho),
    }


def operator_norm(kernel: Tensor, side: int) -> float:
    """The operator norm of a convolution on square feature maps."""
    maps = kernel.new_empty(1, kernel.shape[1], side, side)
    return norms.operator_norm(
        lambda x: F.conv2d(x, kernel), maps, transposed=lambda y: F.conv_transpose2d(y, kernel)
    )


def operator_norms(model: nn.Module) -> dict[str, float]:
    """The operator norm of each of the published network's layers."""
    *kernels, head = weights(model)
    values = [*map(operator_norm, kernels, _SIDES), norms.spectral(head)]
    return {f"operator_norm_{number}": norm for number, norm in enumerate(values, 1)}
