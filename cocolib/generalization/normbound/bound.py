"""The norm bound of a given network on a given sample."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.outputs import agree
from cocolib.core.devices import measuring
from cocolib.data.preprocessing import Preprocess
from cocolib.generalization.certificates.copies import is_repeat, stream_keys
from cocolib.generalization.normbound.capacity import Capacity
from cocolib.generalization.normbound.dataflow import LAYERS, Operation, chain_of
from cocolib.generalization.normbound.graph import LayeredGraph
from cocolib.generalization.trained import TrainedModel

_TRACED = 8  # images whose chains are compared with their scores


class _Reading(NamedTuple):
    """The sample as it is, or without its copies."""

    capacity: Capacity
    extra_margin_error: float
    """Its margin error less that of the whole sample."""


@dataclass(frozen=True, repr=False)
class NormBound:
    """A bound on true error is `margin_error` plus a gap."""

    rho: float
    """The product of the layers' norms, and of any constant factors in ``forward``."""
    layer_norms: tuple[tuple[str, float], ...]
    """Each layer that runs, in order, with the Frobenius norm of its effective weight."""
    data_term: float
    """The largest, over pixels, of the pixel's square summed over the images."""
    training_error: float
    margin_error: float
    """The share of images whose margin is at most `gamma`."""
    published_gap: float
    """The paper's formula for convolutional networks, which is false in general."""
    repaired_gap: float
    """A bound that holds, if nothing is `unmet`."""
    unmet: tuple[str, ...]
    """What in the network lies outside the theorem."""
    gamma: float
    delta: float
    capacity: Capacity
    _without_copies: _Reading | None = field(default=None, kw_only=True)

    @property
    def sharper_gap(self) -> float:
        """Like `repaired_gap`, but usually less, and valid for a `gamma` chosen afterwards."""
        return max(
            extra + capacity.gap_sharper(self.rho, gamma=self.gamma, delta=self.delta)
            for capacity, extra in _readings(self.capacity, self._without_copies)
        )

    def __repr__(self) -> str:
        m = self.capacity.m
        rows = [(f"norm of {name}", f"{norm:.4g}") for name, norm in self.layer_norms]
        rows += [
            ("rho", f"{self.rho:.4g}"),
            ("data term / m", f"{self.data_term / m:.4g}"),
            ("training error", f"{self.training_error:.4g}"),
            (f"margin error at gamma = {self.gamma:g}", f"{self.margin_error:.4g}"),
            *self._gap_rows("published", self.published_gap),
            *self._gap_rows("repaired", self.repaired_gap),
            *self._gap_rows("sharper", self.sharper_gap),
        ]
        if self._without_copies:
            copies = m - self._without_copies.capacity.m
            rows.append(("copies", f"{copies}; the last two gaps also hold without them"))
        rows += [("no guarantee, because of", reason) for reason in self.unmet]
        width = max(len(name) for name, _ in rows)
        title = f"NormBound: {m} images, {self.capacity.classes} classes, delta = {self.delta:g}"
        return "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in rows)])

    def _gap_rows(self, name: str, gap: float) -> list[tuple[str, str]]:
        """A gap and, if the theorem covers the network, the bound on the error that it gives."""
        rows = [(f"{name} gap", f"{gap:.4g}")]
        if not self.unmet:
            chance = 1 - 1 / self.capacity.classes
            total = self.margin_error + gap
            verdict = "beats" if total < chance else "does not beat"
            rows.append(("  plus margin error", f"{total:.4g}, {verdict} chance ({chance:.3g})"))
        return rows


def _readings(whole: Capacity, without_copies: _Reading | None) -> list[_Reading]:
    readings = [_Reading(whole, 0.0)]
    return [*readings, without_copies] if without_copies else readings


def _begins_by_convolving(chain: list[Operation], shape: torch.Size) -> bool:
    """Whether the first layer is a convolution that reads a signal of this very shape."""
    for operation in chain:
        if operation.name in LAYERS:
            return operation.name == "convolution" and operation.signal.shape == shape
    return False


class _Architecture:
    """A network's chain of layers, which can be laid over any part of its sample."""

    def __init__(self, model: TrainedModel) -> None:
        self._model = model
        self._network = snapshot(model.classifier.network).cpu()
        self._chain = self._chain_at(0)
        self._pixels = self._number_pixels()
        self.graph, self.data_term, self.capacity = self.on(torch.arange(len(model)))
        no_energy = torch.zeros(int(self._pixels.max()) + 1, dtype=torch.float64)
        other = LayeredGraph(self._chain_at(len(model) - 1), self._pixels, no_energy)
        if (other.gain, other.norms) != (self.graph.gain, self.graph.norms):
            raise ValueError(
                "the model's weights or factors change with the image, so it has no norm"
            )

    def _chain_at(self, index: int) -> list[Operation]:
        return chain_of(self._network, self._model.input(index))

    def _number_pixels(self) -> Tensor:
        """Shaped like a batch of one input: the pixel of each value. Channels share their pixel."""
        full_shape = self._model.pair[:1].shape
        shape = list(full_shape)
        if len(shape) == 4:
            shape[self._model.network_channel_axis()] = 1
        elif _begins_by_convolving(self._chain, full_shape):  # sequences or volumes
            shape[1] = 1
        return torch.arange(math.prod(shape)).view(shape).expand(full_shape)

    def on(self, indices: Tensor) -> tuple[LayeredGraph, float, Capacity]:
        """The graph, the data term and the capacity on the inputs with these indices."""
        squares = torch.zeros(self._pixels.shape[1:], dtype=torch.float64)
        for batch in self._model.batches(indices):
            squares += batch.double().square().sum(0)
        energies = self._pixels.flatten().bincount(squares.flatten())
        graph = LayeredGraph(self._chain, self._pixels, energies)
        data_term = float(energies.max())
        capacity = Capacity(
            m=len(indices),
            classes=self._model.classifier.classes,
            degrees=tuple(graph.degrees),
            path_energy=math.prod(graph.degrees) * data_term,
            total_energy=graph.total_energy,
        )
        return graph, data_term, capacity

    def check_gives(self, outputs: Tensor) -> None:
        """Refuse outputs, scored in batches, that are not those of the chain on single images."""
        spread = range(0, len(outputs), math.ceil(len(outputs) / _TRACED))
        extremes = outputs.double().norm(dim=1).argsort()[[0, -1]].tolist()
        for index in {*spread, *extremes}:
            traced = self._chain_at(index)[-1].result.flatten()
            scored = outputs[index]
            if traced.shape != scored.shape or not agree(traced, scored, outputs):
                raise ValueError(
                    f"image {index} has other outputs alone than in a batch, so the layers that "
                    "were counted are not those that were scored. Look for a branch on the "
                    "batch's size."
                )


def _outside_the_theorem(unmet: tuple[str, ...]) -> ValueError:
    reasons = "".join(f"\n  {reason}" for reason in unmet)
    return ValueError(
        f"The theorem covers ReLU networks with no biases, but this one has:{reasons}\n"
        "Pass strict=False to get the numbers without the guarantee. "
        "For a guarantee on any network, use holdout_bound."
    )


@measuring()
def norm_bound(
    model: nn.Module,
    images: Any,
    labels: Any = None,
    *,
    gamma: float = 1.0,
    delta: float = 1e-3,
    strict: bool = True,
    independent: bool = False,
    preprocess: Preprocess | None = None,
    channel_axis: int | None = None,
    device: str | torch.device = "auto",
) -> NormBound:
    """Bound the true error of a bias-free ReLU network of convolutions and linear layers.

    Args:
        model: The network, which is copied. A single output is read as two classes.
        images: The inputs that it was trained on. Rows of a table and sequences work too. So does
            a data set, a ``DataLoader`` or a folder, with no `labels`.
        labels: Numbers of outputs.
        gamma: The margin. Except for ``sharper_gap``, it must be chosen before seeing the sample.
        delta: The probability that the bound may fail.
        strict: Whether a bias, pooling, normalisation or another activation is an error. If not,
            it is listed in ``unmet``, and the numbers guarantee nothing. A skip connection is an
            error either way.
        independent: Whether any exact copies among the examples are independent draws. If not,
            the repaired and the sharper gap are ones that also hold without the copies.
        preprocess: Applied to the inputs first. The bound is that of the network on its results.
        channel_axis: 1 or -1, for images whose shape leaves open where the channels are.
        device: Where the network runs.

    >>> layer = nn.Linear(2, 2, bias=False)
    >>> layer.weight.data = torch.tensor([[3.0, 0.0], [0.0, 4.0]])
    >>> b = norm_bound(layer, torch.eye(2), [0, 1])
    >>> b.rho, b.data_term, b.margin_error
    (5.0, 1.0, 0.0)
    """
    trained = TrainedModel(
        model,
        images,
        device,
        labels=labels,
        labelled=True,
        preprocess=preprocess,
        channel_axis=channel_axis,
    )
    architecture = _Architecture(trained)
    unmet = tuple(dict.fromkeys(architecture.graph.unmet))
    if strict and unmet:
        raise _outside_the_theorem(unmet)
    rho = architecture.graph.rho
    published_gap = architecture.capacity.gap_printed(rho, gamma=gamma, delta=delta)

    outputs = trained.outputs()
    architecture.check_gives(outputs)
    margins = trained.margins(outputs, trained.labels)
    below_margin = margins.at_most(gamma).double()
    margin_error = float(below_margin.mean())

    without_copies = None
    is_first = None if independent else ~is_repeat(stream_keys(trained.stream), trained.labels)
    if is_first is not None and not is_first.all():
        _, _, capacity = architecture.on(is_first.nonzero()[:, 0])
        without_copies = _Reading(capacity, float(below_margin[is_first].mean()) - margin_error)
    repaired_gap = max(
        extra + capacity.gap_repaired(rho, gamma=gamma, delta=delta)
        for capacity, extra in _readings(architecture.capacity, without_copies)
    )
    return NormBound(
        rho=rho,
        layer_norms=tuple(architecture.graph.norms),
        data_term=architecture.data_term,
        training_error=margins.error(),
        margin_error=margin_error,
        published_gap=published_gap,
        repaired_gap=repaired_gap,
        unmet=unmet,
        gamma=gamma,
        delta=delta,
        capacity=architecture.capacity,
        _without_copies=without_copies,
    )
