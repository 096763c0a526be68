"""Test a claimed bound on Rademacher complexity, by finding what a network really attains."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.checks import choice, count
from cocolib.core.contract.arrays import as_inputs
from cocolib.core.contract.calling import Convention
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import check_factory, refresh
from cocolib.core.contract.outputs import outputs_of
from cocolib.core.devices import resolve_device
from cocolib.core.estimate import Estimate
from cocolib.core.seeds import generator, seeded
from cocolib.generalization.normbound.bound import norm_bound
from cocolib.generalization.normbound.dataflow import LAYERS, Operation, chain_of

Norm = Callable[[nn.Module, Tensor], float]
"""A norm of a network, which may need an image to find the sizes of its layers."""


def kernel_norms(model: nn.Module, image: Tensor) -> float:
    """ρ: the product of the Frobenius norms of the kernels and the dense layers."""
    return norm_bound(model, image, [0], channel_axis=1, device="cpu").rho  # ρ has no layout


def matrix_norms(model: nn.Module, image: Tensor) -> float:
    """The product of the layers' Frobenius norms, with each layer written out as a matrix."""
    network = snapshot(model).cpu()
    chain = chain_of(network, Convention.of(network, image).prepare(image))
    repeats = math.prod(_repeats(operation) for operation in chain if operation.name in LAYERS)
    return kernel_norms(model, image) * math.sqrt(repeats)


@torch.no_grad()
def _repeats(layer: Operation) -> float:
    """A layer's squared norm as a matrix, over its weight's. A kernel stands at many positions."""
    tensors = [constant for constant in layer.constants if isinstance(constant, Tensor)]
    weight = [tensor for tensor in tensors if tensor.dim() > 1][-1]
    squares = weight.square()
    replacements = {id(layer.signal): torch.ones_like(layer.signal), id(weight): squares}
    row_sums = layer.operator(*(replacements.get(id(value), value) for value in layer.arguments))
    return float(row_sums.sum() / squares.sum())


NORMS: dict[str, Norm] = {"kernels": kernel_norms, "matrices": matrix_norms}


@torch.enable_grad()
def _climb(model: nn.Module, inputs: Tensor, flips: Tensor, steps: int) -> float:
    """Leave the model at the best weights met, each tensor of norm 1, and return their score.

    The score is ``|Σ flips x outputs|``. It is homogeneous in each layer, so at its best a layer
    is parallel to its gradient. Each step turns every layer half way there.
    """
    weights = list(model.parameters())
    best_score = 0.0
    best_weights = [weight.detach() for weight in weights]
    for _ in range(steps):
        for weight in weights:
            weight.data = weight.data / weight.data.norm()
        refresh(model)
        score = (outputs_of(model, inputs) * flips).sum().abs()
        if not score > 0:  # every unit is off, so there is no gradient
            break
        if score > best_score:
            best_score = score.item()
            best_weights = [weight.detach().clone() for weight in weights]
        gradients = torch.autograd.grad(score, weights, materialize_grads=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            direction = F.normalize(gradient.flatten(), dim=0, eps=1e-30)
            weight.data = weight.data + direction.view_as(weight)
    for weight, best in zip(weights, best_weights, strict=True):
        weight.data = best
    refresh(model)
    return best_score


def _new_network(
    factory: Callable[[], nn.Module], inputs: Tensor, seed: int, draw: int
) -> tuple[nn.Module, Convention]:
    """A network of the space, with every weight free to move."""
    with seeded(seed, "network", draw), torch.device("cpu"):
        network = snapshot(factory())
        convention = Convention.of(network, inputs)
    return network.requires_grad_(), convention


@torch.inference_mode(False)
def attained_complexity(
    factory: Callable[[], nn.Module],
    images: Any,
    *,
    norm: str | Norm = "kernels",
    draws: int = 10,
    steps: int = 40,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Estimate:
    """A lower estimate of the empirical Rademacher complexity of networks of norm at most 1.

    For each draw of coin flips ξ, a new network climbs ``|Σ_i Σ_r ξ_ir f(x_i)_r| / m``, and the sum
    that it reaches is divided by its norm. A claimed bound that lies below the interval is false.
    One that lies above is only not refuted, since the climb may stop short.

    Args:
        factory: Makes a ReLU network with no biases, as `norm_bound` covers.
        images: The sample, as the network takes it. All of it is used in every step.
        norm: ``kernels``, ``matrices``, or a function of the network and a batch of one image.
            It must double when the last layer does.
        draws: The number of draws of the flips.
        steps: The length of each climb.
        seed: Decides the flips and the networks' first weights.
        device: Where the networks run.

    For a linear map of eight orthogonal unit vectors the answer is ``1 / sqrt(8)``:

    >>> round(attained_complexity(lambda: nn.Linear(8, 1, bias=False), torch.eye(8)).value, 4)
    0.3536
    """
    norm_of = norm if callable(norm) else NORMS[choice("norm", norm, NORMS)]
    inputs = as_inputs(images)
    place = resolve_device(device)
    draws = count(draws, "draws", least=2)
    steps = count(steps, "steps")
    check_factory(factory)
    first, convention = _new_network(factory, inputs, seed, 0)
    sample = convention.prepare(inputs)
    # This refuses a network that is not homogeneous.
    norm_bound(first, sample, [0] * len(sample), independent=True, channel_axis=1, device="cpu")

    attained = []
    for draw in range(draws):
        network, _ = _new_network(factory, inputs, seed, draw)
        shape = len(sample), convention.width
        flips = 2 * torch.randint(2, shape, generator=generator(seed, "flips", draw)).float() - 1
        score = _climb(network.to(place), sample.to(place), flips.to(place), steps)
        if score:
            score /= len(sample) * norm_of(network.cpu(), sample[:1])
        attained.append(score)
    return Estimate.of(attained)
