"""Norms of the weights that a network really applies, with batch norm folded into its layers."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cocolib.core.seeds import generator
from cocolib.generalization.margins import NotApplicable
from cocolib.generalization.normbound.dataflow import (
    COPIES,
    MATRIX_PRODUCTS,
    MOVES,
    Operation,
    memory_of,
    operations_of,
)

BRANCHES = "sum", "product"
"""How a product of norms treats branches that join: as the sum of their products, or as the
product of all their layers."""

_POWER_STEPS = 200
_Map = Callable[[Tensor], Tensor]
_POOLS = {
    *("avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d", "max_pool2d_with_indices"),
    *("avg_pool3d", "adaptive_avg_pool3d", "adaptive_max_pool3d", "max_pool3d_with_indices"),
}
_CHANNELWISE = {*_POOLS, "relu", "leaky_relu", "clone"}  # a positive factor passes through these
_GATHERING = {*_POOLS, "mean", "sum", "amax", "cat", "constant_pad_nd"}
_JOINS = {"add", "sub", "cat"}


def frobenius(weight: Tensor) -> float:
    """The root of the sum of a tensor's squares."""
    return float(weight.detach().double().norm())


def spectral(matrix: Tensor) -> float:
    """The largest singular value of a matrix."""
    return float(torch.linalg.matrix_norm(matrix.cpu(), 2))


def _transposed(linear: _Map, like: Tensor) -> _Map:
    pull_back = torch.func.vjp(linear, like)[1]
    return lambda image: pull_back(image)[0]


def operator_norm(
    linear: _Map, like: Tensor, *, transposed: _Map | None = None, fast: bool = False
) -> float:
    """The largest singular value of a linear map on tensors `like` this one, by the power method.

    The top of a convolution's spectrum is crowded, so this is a little low: by under 1%. With
    `fast`, momentum gets as near in a fifth of the steps. The recorded runs were made without it.
    Autograd finds the `transposed` map if it is not given, which on small tensors is twice as slow.
    """
    vector = torch.randn(like.shape, generator=generator(0, "power")).to(like)
    previous = torch.zeros_like(vector)
    transposed = transposed or _transposed(linear, vector)
    for _ in range(_POWER_STEPS // 5 if fast else _POWER_STEPS):
        length = vector.norm().clamp(min=1e-30)
        unit = vector / length
        image = linear(unit)
        vector = transposed(image)
        if fast:
            momentum = image.norm() ** 4 / 4  # a quarter of the eigenvalue's square
            vector = vector - momentum * previous / length
        previous = unit
    return float(image.norm())


def distance(weights: Iterable[Tensor], others: Iterable[Tensor]) -> float:
    """The Euclidean distance between two lists of tensors."""
    pairs = zip(weights, others, strict=True)
    return math.hypot(*(frobenius(weight - other.to(weight)) for weight, other in pairs))


class _Affine(NamedTuple):
    """The map ``factor * signal + offset``."""

    factor: Tensor
    offset: Tensor


class _Paths(NamedTuple):
    """For each unit, the summed squares of the paths that reach it, and an offset.

    The offset is not yet squared, so that a batch norm's can be added to its layer's bias first.
    """

    squares: Tensor
    offset: Tensor | float = 0.0

    def total(self, *, biases: bool) -> Tensor:
        return self.squares + self.offset**2 if biases else self.squares


def _weight(operation: Operation) -> Tensor | None:
    """A convolution's kernel, or a dense layer's matrix with a row for each output."""
    if len(operation.sources) > 1:
        return None
    if operation.name == "convolution" and operation.signal_comes_first:
        return operation.arguments[1]
    if operation.name not in MATRIX_PRODUCTS or operation.options:
        return None
    signal, matrix = operation.arguments[-2:]
    is_one_matrix = matrix.shape[:-2].numel() == 1
    if signal is operation.signal and is_one_matrix:
        return matrix.reshape(matrix.shape[-2:]).T
    return None


def _applied(layer: Operation, weight: Tensor, signal: Tensor) -> Tensor:
    """What a layer makes of a signal, with another weight and no bias."""
    if layer.name == "convolution":
        return layer.operator(signal, weight, None, *layer.arguments[3:])
    return signal @ weight.T


def _by_channel(values: Tensor, operation: Operation) -> Tensor:
    """A value for each channel, shaped to broadcast over an operation's result."""
    return values.double().view(-1, *[1] * (operation.result.dim() - 2))


def _bias(layer: Operation) -> Tensor | float:
    if layer.name == "convolution" and layer.arguments[2] is not None:
        return _by_channel(layer.arguments[2], layer)
    return layer.arguments[0].double() if layer.name == "addmm" else 0.0


def _affine(operation: Operation) -> _Affine | None:
    """The map of a fitted batch norm, or of arithmetic with a constant."""
    if operation.name == "native_batch_norm":
        return _batch_norm(operation)
    is_arithmetic = operation.name in ("add", "sub", "mul", "div")
    if not is_arithmetic or len(operation.sources) > 1 or operation.options:
        return None
    constant = torch.as_tensor(operation.constants[0], dtype=torch.float64)
    one = constant.new_ones(())
    zero = constant.new_zeros(())
    maps = {"add": _Affine(one, constant), "mul": _Affine(constant, zero)}
    if operation.signal_comes_first:
        maps |= {"sub": _Affine(one, -constant), "div": _Affine(1 / constant, zero)}
    return maps.get(operation.name)


def _batch_norm(operation: Operation) -> _Affine | None:
    _, gain, shift, mean, variance, uses_the_batch, _, epsilon = operation.arguments
    if uses_the_batch:
        return None
    factor = (1 if gain is None else gain) / (variance.double() + epsilon).sqrt()
    offset = (0 if shift is None else shift) - factor * mean
    return _Affine(_by_channel(factor, operation), _by_channel(offset, operation))


def _log(value: float) -> float:
    return math.log(value) if value else -math.inf


def _joined(join: Operation, logs: list[float]) -> float:
    """The log of the norm of branches that join, from the logs of their own norms."""
    terms = torch.tensor(logs, dtype=torch.float64)
    if join.name == "cat":  # side by side, their squares add up
        return float((2 * terms).logsumexp(0) / 2)
    terms[1] += _log(abs(join.options.get("alpha", 1)))
    return float(terms.logsumexp(0))


class Layers:
    """The convolutions and dense layers that run on an image, each as often as it runs.

    A factor, such as a batch norm's, is folded into the layer before it, through any ReLU or
    pooling. One that follows no single layer, as after a skip connection, counts by its largest.

    Args:
        network: A network on the CPU, in evaluation mode.
        image: A batch of one input, as the network gets it.
    """

    def __init__(self, network: nn.Module, image: Tensor) -> None:
        try:
            self._operations = operations_of(network, image)
        except ValueError as error:
            raise NotApplicable(str(error)) from None
        self._readers = Counter(
            source.maker for operation in self._operations for source in operation.sources
        )
        self._weights: dict[Operation, Tensor] = {}
        self._factors: dict[Operation, float] = {}
        self._parameters = {memory_of(parameter) for parameter in network.parameters()}
        for operation in self._operations:
            self._read(operation)
        if not self._weights:
            raise NotApplicable("the model has no convolution or linear layer")

    @property
    def weights(self) -> list[Tensor]:
        """Each layer's effective weight, in the order in which they run."""
        return list(self._weights.values())

    def _read(self, operation: Operation) -> None:
        name = operation.name
        if len(operation.sources) > 1 and name not in _JOINS:
            raise NotApplicable(f"{operation.module} multiplies two signals, as attention does")
        weight = _weight(operation)
        affine = _affine(operation)
        if weight is not None:
            self._weights[operation] = weight.detach().double()
        elif affine is not None:
            self._fold(operation, affine.factor.detach())
        elif (
            self._is_learnt(operation) or "norm" in name or name in (*MATRIX_PRODUCTS, "mv", "dot")
        ):
            raise NotApplicable(f"{operation.module} applies `{name}`, which is no fixed layer")

    def _is_learnt(self, operation: Operation) -> bool:
        tensors = [value for value in operation.arguments if isinstance(value, Tensor)]
        return any(memory_of(tensor) in self._parameters for tensor in tensors)

    def _layer_before(self, operation: Operation) -> Operation | None:
        """The layer whose channels reach this operation, and no other, one by one."""
        earlier = operation.sources[0].maker
        while earlier is not None and self._readers[earlier] == 1:
            if earlier in self._weights:
                return earlier
            if earlier.name not in _CHANNELWISE and _affine(earlier) is None:
                break
            earlier = earlier.sources[0].maker
        return None

    def _fold(self, operation: Operation, factor: Tensor) -> None:
        """Multiply a factor for each channel into the layer before it. Keep any other apart."""
        layer = self._layer_before(operation)
        shape = (1,) * (operation.result.dim() - factor.dim()) + factor.shape
        if layer is not None and len(shape) > 1:
            weight = self._weights[layer]
            is_transposed = layer.name == "convolution" and layer.arguments[6]
            if factor.numel() == shape[1] == len(weight) and not is_transposed:
                self._weights[layer] = weight * factor.reshape(-1, *[1] * (weight.dim() - 1))
                return
        self._factors[operation] = float(factor.abs().max())

    def log_frobenius_product(self, branches: str = "sum") -> float:
        """The log of the product of the weights' Frobenius norms. See `BRANCHES`."""
        norms = {layer: frobenius(weight) for layer, weight in self._weights.items()}
        return self._log_product(norms, branches)

    def log_spectral_product(self, branches: str = "sum") -> float:
        """The log of the product of the layers' norms as operators. See `BRANCHES`."""
        norms = {layer: self._operator_norm(layer) for layer in self._weights}
        return self._log_product(norms, branches)

    def _operator_norm(self, layer: Operation) -> float:
        """A convolution's norm is that of the map on its own inputs, and not of its kernel."""
        weight = self._weights[layer]
        if layer.name != "convolution":
            return spectral(weight)
        groups = layer.arguments[-1]
        if weight.shape[2:].numel() == 1 and groups == 1:
            return spectral(weight.flatten(1))
        scale = frobenius(weight) or 1.0  # so that float32 neither overflows nor underflows
        kernel = (weight / scale).float()
        like = layer.signal.float()
        return scale * operator_norm(lambda x: _applied(layer, kernel, x), like, fast=True)

    def _log_product(self, norms: dict[Operation, float], branches: str) -> float:
        logs = {operation: _log(norm) for operation, norm in (norms | self._factors).items()}
        total = sum(logs.values()) if branches == "product" else self._summed_over_branches(logs)
        if total == -math.inf:
            zero = next(operation for operation in self._operations if logs.get(operation) == total)
            raise NotApplicable(f"the weights of {zero.module} are all 0, which has no log")
        return total

    def _summed_over_branches(self, logs: dict[Operation, float]) -> float:
        """Follow the log of the product from the input on. A skip connection has the norm 1."""
        so_far: dict[Operation | None, float] = {None: 0.0}
        for operation in self._operations:
            incoming = [so_far[source.maker] for source in operation.sources]
            if len(incoming) > 1:
                so_far[operation] = _joined(operation, incoming)
            else:
                so_far[operation] = incoming[0] + logs.get(operation, 0.0)
        return so_far[self._operations[-1]]

    def path_norm(self, *, biases: bool = True) -> float:
        """The root of the summed outputs on an input of ones, with weights and biases squared."""
        ones = torch.ones_like(self._operations[0].signal, dtype=torch.float64)
        paths: dict[Operation | None, _Paths] = {None: _Paths(ones)}
        for operation in self._operations:
            incoming = [paths[source.maker] for source in operation.sources]
            totals = [branch.total(biases=biases).contiguous() for branch in incoming]
            weight = _weight(operation)
            affine = _affine(operation)
            if weight is not None:
                squares = _applied(operation, weight.double().square(), totals[0])
                paths[operation] = _Paths(squares, _bias(operation))
            elif affine is not None:
                squares = incoming[0].squares * affine.factor**2
                offset = incoming[0].offset * affine.factor + affine.offset
                paths[operation] = _Paths(squares, offset)
            else:
                paths[operation] = _Paths(self._passed_on(operation, totals))
        return float(paths[self._operations[-1]].total(biases=biases).detach().sum().sqrt())

    def _passed_on(self, operation: Operation, squares: list[Tensor]) -> Tensor:
        """What an operation with no weights makes of sums of squares."""
        name = operation.name
        if operation.is_relu or name in (*COPIES, "leaky_relu", "as_strided"):
            return squares[0]
        if name == "log_softmax" and self._is_last(operation):  # it keeps the margins
            return squares[0]
        if name in ("add", "sub") and len(squares) == 2:
            return squares[0] + operation.options.get("alpha", 1) ** 2 * squares[1]
        if name in MOVES or name in _GATHERING:
            return operation.replay(*squares)
        raise NotApplicable(f"{operation.module} applies `{name}`, and paths need ReLU")

    def _is_last(self, operation: Operation) -> bool:
        """Whether the outputs are this operation's result, at most reshaped."""
        later = self._operations[self._operations.index(operation) + 1 :]
        return all(other.name in MOVES or other.name in COPIES for other in later)
