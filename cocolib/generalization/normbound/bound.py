"""The norm bound of a given network on a given sample."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.checks import channels_last
from cocolib.core.devices import measuring, resolve_device
from cocolib.core.seeds import seeded
from cocolib.generalization.normbound.capacity import Capacity, pixel_energies
from cocolib.generalization.subject import Subject, as_seen, class_indices, class_scores
from cocolib.models.tools import agree, margins, precision, snapshot

_TRACED = 8  # images whose chains are compared with their scores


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

    @property
    def sharper_gap(self) -> float:
        """Like `repaired_gap`, but usually less, and valid for a `gamma` chosen afterwards."""
        return self.capacity.gap_sharper(self.rho, gamma=self.gamma, delta=self.delta)

    def __repr__(self) -> str:
        chance, c = 1 - 1 / self.capacity.classes, self.capacity
        rows = [(f"norm of {name}", f"{norm:.4g}") for name, norm in self.layer_norms]
        rows += [("rho", f"{self.rho:.4g}"), ("data term / m", f"{self.data_term / c.m:.4g}")]
        rows += [("training error", f"{self.training_error:.4g}")]
        rows += [(f"margin error at gamma = {self.gamma:g}", f"{self.margin_error:.4g}")]
        for name in ("published", "repaired", "sharper"):
            gap = getattr(self, f"{name}_gap")
            total = self.margin_error + gap
            verdict = f"{'beats' if total < chance else 'does not beat'} chance ({chance:.3g})"
            rows += [
                (f"{name} gap", f"{gap:.4g}"),
                ("  plus margin error", f"{total:.4g}, {verdict}"),
            ]
        rows += [("no guarantee, because of", reason) for reason in self.unmet]
        width = max(len(name) for name, _ in rows)
        title = f"NormBound: {c.m} images, {c.classes} classes, delta = {self.delta:g}"
        return "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in rows)])


def _outputs(model: nn.Module, x: Tensor, device: torch.device) -> Tensor:
    """The outputs in batches, which must be those of the chain that is traced on one image."""
    from cocolib.generalization.normbound import tracing

    outputs = Subject(model, x, device).outputs(x)
    extremes = outputs.norm(dim=1).argsort()[[0, -1]].tolist()
    for index in {*range(0, len(x), math.ceil(len(x) / _TRACED)), *extremes}:
        traced = tracing.chain(model, x[[index]].to(precision(model)))[-1].result.flatten()
        if traced.shape != outputs[index].shape or not agree(traced, outputs[index], outputs):
            raise ValueError(
                f"image {index} has other outputs alone than in a batch, so the layers that were "
                "counted are not those that were scored. Look for a branch on the batch's size."
            )
    return class_scores(outputs)


def _pixels(x: Tensor) -> Tensor:
    """Shaped like a batch of one image: the pixel that each value belongs to."""
    shape = [1, *x.shape[1:]]
    if x.dim() == 4 or (x.dim() == 3 and shape[1] <= 4):
        shape[-1 if x.dim() == 4 and channels_last(shape) else 1] = 1
    return torch.arange(math.prod(shape)).view(shape).expand(x[:1].shape)


def _structure(model: nn.Module, x: Tensor, pixels: Tensor, energies: Tensor) -> Any:
    from cocolib.generalization.normbound import graph, tracing  # these need private parts of torch

    first, last = (
        graph.Structure(tracing.chain(model, x[[i]].to(precision(model))), pixels, energies)
        for i in (0, -1)
    )
    if (first.gain, first.norms) != (last.gain, last.norms):
        raise ValueError("the model's weights or factors change with the image, so it has no norm")
    return first


@measuring()
def norm_bound(
    model: nn.Module,
    images: Any,
    labels: Any,
    *,
    gamma: float = 1.0,
    delta: float = 1e-3,
    strict: bool = True,
    device: str | torch.device = "auto",
) -> NormBound:
    """Bound the true error of a bias-free ReLU network of convolutions and linear layers.

    The network is copied and put in evaluation mode. A single output is read as two classes.

    Args:
        images: The training images as the model sees them: floats, after any standardisation, in
            the model's own layout. Flat vectors work too.
        labels: Indices of outputs. Other labels are numbered in sorted order.
        gamma: The margin. Except for ``sharper_gap``, it must be chosen before seeing the sample.
        delta: The probability that the bound may fail.
        strict: Whether a bias, pooling, normalisation or another activation is an error. If not,
            it is listed in ``unmet``, and the numbers guarantee nothing. A skip connection is an
            error either way.

    >>> layer = nn.Linear(2, 2, bias=False)
    >>> layer.weight.data = torch.tensor([[3.0, 0.0], [0.0, 4.0]])
    >>> b = norm_bound(nn.Sequential(nn.Flatten(), layer), torch.eye(2).view(2, 1, 2), [0, 1])
    >>> b.rho, b.data_term, b.margin_error
    (5.0, 1.0, 0.0)
    """
    place, model = resolve_device(device), snapshot(model).cpu()
    with seeded(0, "norm bound"):
        pixels = _pixels(x := as_seen(model, images))
        squares = pixel_energies(x.reshape(len(x), 1, -1))
        energies = pixels.flatten().bincount(squares)
        structure = _structure(model, x, pixels, energies)
        unmet = tuple(dict.fromkeys(structure.unmet))
        if strict and unmet:
            reasons = "".join(f"\n  {reason}" for reason in unmet)
            raise ValueError(
                f"The theorem covers ReLU networks with no biases, but this one has:{reasons}\n"
                "Pass strict=False to get the numbers without the guarantee. "
                "For a guarantee on any network, use holdout_bound."
            )
        outputs = _outputs(model, x, place)
    found = margins(outputs, class_indices(labels, len(x), outputs.shape[1]))
    rho = structure.gain * math.prod(norm for _, norm in structure.norms)
    data_term, degrees = float(energies.max()), tuple(structure.degrees)
    capacity = Capacity(
        len(x), outputs.shape[1], degrees, math.prod(degrees) * data_term, structure.total_energy
    )
    return NormBound(
        rho=rho,
        layer_norms=tuple(structure.norms),
        data_term=data_term,
        published_gap=capacity.gap_printed(rho, gamma=gamma, delta=delta),
        repaired_gap=capacity.gap_repaired(rho, gamma=gamma, delta=delta),
        training_error=float((found <= 0).double().mean()),
        margin_error=float((found <= gamma).double().mean()),
        unmet=unmet,
        gamma=gamma,
        delta=delta,
        capacity=capacity,
    )
