"""The norm bound of "Rethought Generalization", as printed and as repaired, from its ingredients.

The setting is a layered graph. A node is a position that holds a vector of channels; a hidden node
is the ReLU of a linear map of its predecessors, with no bias; and a last, linear layer reads every
node of the last hidden one. ρ is the product of the layers' Frobenius norms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cocolib.core.checks import whole_number
from cocolib.core.contract.arrays import as_images, as_inputs
from cocolib.core.estimate import confidence

KAPPA = (1 + math.sqrt(2)) / 2
"""What one ReLU layer costs in the repaired bound."""

_LIMITS_IN_AN_OCTAVE = 8  # on ρ / γ, over which the sharper bound takes a union
_IMAGES_AT_ONCE = 1024


def depth_cost(layers: int) -> float:
    """K_n: what so many ReLU layers cost together in the sharper bound. It grows as sqrt(n).

    It is the least of ``((1 + 2^(1/p)) / 2)^n`` times a normal's p-norm, over p from 2. Any p gives
    a valid bound, so a grid will do.

    >>> [round(depth_cost(n), 2) for n in (0, 3, 20)]
    [1.0, 1.69, 3.84]
    """

    def log_cost(p: float) -> float:
        log_normal_norm = math.log(2) / 2 + (math.lgamma((p + 1) / 2) - math.lgamma(1 / 2)) / p
        log_layer_cost = math.log((1 + 2 ** (1 / p)) / 2)
        return layers * log_layer_cost + log_normal_norm

    grid = [2 + layers * step / 100 for step in range(200)]
    return math.exp(min(map(log_cost, grid)))


def _pixel_energies(images: Tensor) -> Tensor:
    """For each pixel, its square summed over channels and images: float64, flattened."""
    energies = torch.zeros(images.shape[2:], dtype=torch.float64)
    for part in images.split(_IMAGES_AT_ONCE):
        energies += part.double().square().sum((0, 1))
    return energies.flatten()


@dataclass(frozen=True)
class Capacity:
    """All that the bounds need to know of an architecture and a sample.

    The paper's one-line formula takes each pixel's energy to be m:

    >>> c = Capacity(m=60_000, classes=10, degrees=(4, 4, 4), path_energy=64 * 60_000)
    >>> round(2 * 2**0.5 * c.rademacher_printed(1) * c.m**0.5, 1)
    119.9
    """

    m: int
    classes: int
    degrees: tuple[int, ...]
    """For each hidden layer, the most predecessors of a node. For a convolution it is k_l."""
    path_energy: float
    """The most, over paths, of a pixel's energy times the predecessor counts along the path."""
    total_energy: float = math.nan
    """V, the sum, over all paths to the last hidden layer, of the energy of the first pixel."""

    @classmethod
    def of_graph(
        cls,
        predecessors: Sequence[Sequence[Sequence[int]]],
        images: Any,
        *,
        classes: int,
        channel_axis: int | None = None,
    ) -> "Capacity":
        """The capacity of any layered graph on a sample.

        Args:
            predecessors: ``predecessors[l][j]`` lists the nodes below hidden layer l's node j.
            images: Their pixels are numbered row by row. Each column of a table is one pixel.
            classes: The number of outputs.
            channel_axis: 1 or -1, for images whose shape leaves open where the channels are.

        >>> Capacity.of_graph([[[0, 1], [1]]], [[[3.0, 4.0]]], classes=2)
        Capacity(m=1, classes=2, degrees=(2,), path_energy=32.0, total_energy=41.0)
        """
        inputs = as_inputs(images)
        if inputs.dim() == 2:
            inputs = inputs[:, None]
        energies = _pixel_energies(as_images(inputs, channel_axis=channel_axis)).tolist()
        degrees = []
        largest = energies  # over the paths to each node of the layer that has been reached
        summed = energies
        for depth, layer in enumerate(predecessors):
            nodes = [set(node) for node in layer]
            below = set(range(len(largest)))
            if not nodes or not all(node and node <= below for node in nodes):
                raise ValueError(
                    f"predecessors[{depth}] must give each node some of the {len(below)} nodes "
                    "below it, numbered from 0"
                )
            degrees.append(max(map(len, nodes)))
            largest = [len(node) * max(largest[j] for j in node) for node in nodes]
            summed = [sum(summed[j] for j in node) for node in nodes]
        return cls(
            m=len(inputs),
            classes=whole_number(classes, "classes"),
            degrees=tuple(degrees),
            path_energy=max(largest),
            total_energy=sum(summed),
        )

    def rademacher_printed(self, rho: float) -> float:
        """The paper's bound on the Rademacher complexity of networks of norm at most ρ. False."""
        depth = len(self.degrees) + 1
        logs = depth * math.log(2) + sum(map(math.log, self.degrees)) + math.log(self.classes)
        return rho * (1 + math.sqrt(2 * logs)) * math.sqrt(self.path_energy) / self.m

    def rademacher_repaired(self, rho: float) -> float:
        """A true bound on that complexity: ``ρ κ^n sqrt(C V) / m``, for n hidden layers."""
        cost = KAPPA ** len(self.degrees)
        return rho * cost * math.sqrt(self.classes * self.total_energy) / self.m

    def rademacher_sharper(self, rho: float) -> float:
        """The repaired bound on complexity with `depth_cost` for κ^n, which is never larger."""
        cost = depth_cost(len(self.degrees))
        return rho * cost * math.sqrt(self.classes * self.total_energy) / self.m

    def gap_printed(self, rho: float, *, gamma: float = 1.0, delta: float = 1e-3) -> float:
        """The paper's bound on true error less margin error. False in general."""
        _check_margin(gamma)
        complexity = 2 * math.sqrt(2) * self.rademacher_printed(rho + 1)
        return complexity / gamma + self._deviation(delta, _union_over_norms(rho))

    def gap_repaired(self, rho: float, *, gamma: float = 1.0, delta: float = 1e-3) -> float:
        """A bound on true error less margin error, for all weights at once.

        It holds with probability at least ``1 - delta``, for a `gamma` chosen beforehand.
        """
        _check_margin(gamma)
        complexity = self._margin_factor * self.rademacher_repaired(rho + 1)
        return complexity / gamma + self._deviation(delta, _union_over_norms(rho))

    def gap_sharper(self, rho: float, *, gamma: float = 1.0, delta: float = 1e-3) -> float:
        """A bound for all weights and all margins at once, so `gamma` may be chosen afterwards."""
        _check_margin(gamma)
        index = math.ceil(_LIMITS_IN_AN_OCTAVE * math.log2(max(rho / gamma, 1e-30)))
        limit = 2 ** (index / _LIMITS_IN_AN_OCTAVE)  # the least one that ρ / γ does not pass
        complexity = self._margin_factor * self.rademacher_sharper(limit)
        union = math.log(4 * (abs(index) + 1) * (abs(index) + 2))
        return complexity + self._deviation(delta, union)

    @property
    def _margin_factor(self) -> float:
        """From the complexity of the outputs to that of the margin loss, in a bound on the gap."""
        return 2 * (1 + math.sqrt(self.classes - 1)) / math.sqrt(self.classes)

    def _deviation(self, delta: float, union: float) -> float:
        """The term for sampling error, where a `union` bound has divided δ by its exponential."""
        return 3 * math.sqrt(confidence(m=self.m, delta=delta) ** 2 + union / (2 * self.m))


def _union_over_norms(rho: float) -> float:
    """The log of the factor by which δ shrinks, for a bound on every whole limit on ρ at once."""
    return math.log(2) + 2 * math.log(rho + 2)


def _check_margin(gamma: float) -> None:
    if not 0 < gamma < math.inf:
        raise ValueError(f"gamma must be a positive margin; got {gamma!r}")
