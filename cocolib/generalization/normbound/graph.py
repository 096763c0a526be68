"""Read a chain of operations as the layered graph of the norm bound.

Every number in an activation is a *unit*, which belongs to a position. We pass the units' numbers
through each reshaping operation in place of their values, and so learn which positions a layer
reads. A position's *energy* is the sum, over the paths that reach it, of their first pixel's
square summed over the images.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.generalization.normbound.dataflow import COPIES, LAYERS, MOVES, Operation, is_nonzero

_IN_ACTIVATIONS_NAMES = "elu", "hard", "soft", "sigmoid", "mish", "threshold"


def _moves_units(operation: Operation) -> bool:
    """Whether it only rearranges its signal, or pads it with zeros."""
    if operation.name == "constant_pad_nd":
        return operation.signal_comes_first and not any(operation.constants[1:])
    return operation.name in MOVES and operation.signal_comes_first


def _keeps_magnitudes(operation: Operation) -> bool:
    if operation.name in ("add", "sub"):
        return not operation.options and not is_nonzero(operation.constants[0])
    return operation.name in COPIES and operation.result.is_floating_point()


def _scales(operation: Operation) -> bool:
    """Whether it multiplies or divides its signal by one number."""
    divides = operation.name == "div" and operation.signal_comes_first and not operation.options
    if not (divides or operation.name == "mul"):
        return False
    return torch.as_tensor(operation.constants[0]).numel() == 1


def _is_dense_layer(operation: Operation) -> bool:
    if operation.name == "addmm":
        return not operation.signal_comes_first  # which is the place of the bias
    return operation.name in ("mm", "bmm")


def _describe_unmet(operation: Operation) -> str:
    """What an operation outside the theorem is. One of no known kind is an error."""
    name = operation.name
    if "pool" in name or name in ("mean", "amax", "max", "sum"):
        return "pooling"
    if "norm" in name or name in ("mul", "div"):
        return "normalisation or rescaling"
    if name in ("add", "sub", "rsub", "constant_pad_nd"):
        return "a bias"
    if name == "softmax":
        return "a softmax; pass a model that returns the logits"
    is_pointwise = torch.Tag.pointwise in operation.operator.tags
    if is_pointwise or any(part in name for part in _IN_ACTIVATIONS_NAMES):
        return "an activation after the last layer" if operation.is_relu else "another activation"
    raise ValueError(f"{operation.module} applies `{name}`, for which the bound has no rule")


class LayeredGraph:
    """The layers of a chain, and what in it lies outside the theorem.

    Args:
        chain: A network's operations on one image.
        pixels: Shaped like a batch of one image: the number of the pixel of each value.
        energies: The energy of each pixel.

    Attributes:
        norms: Each layer's name, and the Frobenius norm of its weight.
        degrees: For each hidden layer, the most predecessors of a node.
        gain: The product of any constant factors in ``forward``.
        total_energy: The summed energy of the positions that the last layer reads.
        unmet: What lies outside the theorem.
    """

    def __init__(self, chain: list[Operation], pixels: Tensor, energies: Tensor) -> None:
        self.norms: list[tuple[str, float]] = []
        self.degrees: list[int] = []
        self.gain = 1.0
        self.unmet: list[str] = []
        self._place(energies, pixels, pixels.shape)

        layers = [index for index, operation in enumerate(chain) if operation.name in LAYERS]
        if not layers:
            raise ValueError("the model has no convolution or linear layer with ordinary weights")
        last = layers[-1]
        for operation in chain[: last + 1]:
            self._read(operation, is_harmless=operation.is_relu)
        self.total_energy = float(self._energies.sum())
        positions = len(self._energies) - 1
        unmet_before = len(self.unmet)
        for operation in chain[last + 1 :]:
            self._read(operation, is_harmless=operation.name == "log_softmax")  # it keeps margins
        is_pooled = len(self.unmet) > unmet_before
        if positions > 1 and not is_pooled:
            raise ValueError(
                f"The last layer, {chain[last].module}, is applied at {positions} positions. "
                "The bound needs one dense layer there."
            )
        self.degrees.pop()  # the last layer is not hidden

    @property
    def rho(self) -> float:
        """The product of the layers' norms and the constant factors."""
        return self.gain * math.prod(norm for _, norm in self.norms)

    def _place(self, energies: Tensor, positions: Tensor, shape: torch.Size) -> None:
        """Start afresh with units at these positions. Unit 0 and position 0 are zero padding."""
        self._energies = F.pad(energies, (1, 0))
        self._positions = F.pad(positions.flatten() + 1, (1, 0))
        self._units = torch.arange(1, shape.numel() + 1, dtype=torch.float64).view(shape)

    def _read(self, operation: Operation, *, is_harmless: bool) -> None:
        if is_harmless or _keeps_magnitudes(operation):
            pass
        elif _moves_units(operation):
            self._units = operation.replay(self._units.contiguous()).contiguous()
        elif _scales(operation):
            factor = abs(float(torch.as_tensor(operation.constants[0]).detach()))
            self.gain *= factor if operation.name == "mul" else 1 / factor
        elif _is_dense_layer(operation):
            self._read_dense_layer(operation)
        elif operation.name == "convolution" and operation.signal_comes_first:
            self._read_convolution(operation)
        else:
            self._read_unmet(operation)
        self._units = self._units.expand(operation.result.shape)  # broadcasting makes copies

    def _read_unmet(self, operation: Operation) -> None:
        self.unmet.append(f"{operation.module}: {_describe_unmet(operation)} (`{operation.name}`)")
        shape = operation.result.shape
        if shape != self._units.shape:  # no theorem applies; give each position the most energy
            count = math.prod(shape[2:])
            positions = torch.arange(count).expand(math.prod(shape[:2]), -1)
            self._place(self._energies.max().repeat(count), positions, shape)

    def _gather(self, operation: Operation, units: Tensor) -> tuple[Tensor, int]:
        """For units shaped (places, channels): each place's energy, and the most positions read."""
        units = units.long().sort(1).values
        is_copy = (units[:, 1:] == units[:, :-1]) & (units[:, 1:] > 0)
        if is_copy.any():
            raise ValueError(
                f"{operation.module} reads copies of one value, which its norm undercounts"
            )
        positions = self._positions[units].sort(1).values
        is_new = positions[:, 1:] != positions[:, :-1]
        positions[:, 1:] *= is_new  # so that each position counts once, and then as padding
        most_read = int((positions > 0).sum(1).max())
        return self._energies[positions].sum(1), max(1, most_read)

    def _add_layer(
        self, operation: Operation, weight: Tensor, bias: Tensor | None, degree: int
    ) -> None:
        scale = abs(operation.options.get("alpha", 1))
        self.norms.append((operation.module, scale * float(weight.detach().double().norm())))
        self.degrees.append(degree)
        if is_nonzero(bias):
            self.unmet.append(f"{operation.module}: a bias")

    def _read_convolution(self, operation: Operation) -> None:
        _, weight, bias, stride, padding, dilation, transposed, extra, _ = operation.arguments
        if transposed:
            raise ValueError(
                f"{operation.module} is a transposed convolution, which is not supported"
            )
        by_place = self._units.movedim(1, -1).flatten(0, -2)
        energies, degree = self._gather(operation, by_place)
        maps = energies.view(len(self._units), 1, *self._units.shape[2:])
        window = torch.ones(1, 1, *weight.shape[2:], dtype=torch.float64)
        summed = operation.operator(maps, window, None, stride, padding, dilation, False, extra, 1)
        self._add_layer(operation, weight, bias, degree * window.numel())
        shape = operation.result.shape
        positions = torch.arange(summed.numel()).view(summed.shape).expand(shape)
        self._place(summed.flatten(), positions, shape)

    def _read_dense_layer(self, operation: Operation) -> None:
        left, right = operation.arguments[-2:]
        bias = operation.arguments[0] if operation.name == "addmm" else None
        shape = operation.result.shape
        if left is operation.signal:  # each row is a place
            weight, by_place, places_shape = right, self._units, (*shape[:-1], 1)
        else:
            weight, by_place, places_shape = left, self._units.mT, (*shape[:-2], 1, shape[-1])
        energies, degree = self._gather(operation, by_place.flatten(0, -2))
        self._add_layer(operation, weight, bias, degree)
        positions = torch.arange(len(energies)).view(places_shape).expand(shape)
        self._place(energies, positions, shape)
