"""Change random networks so that they give both classes.

Most random deep networks give every input one class: an offset that all inputs share outweighs
their differences. Balancing has two parts. `fit_hidden_layers` removes that offset from each hidden
layer. `centre_outputs` then moves the decision to the median margin, which the first part does not
do where a ReLU or a pooling follows the last batch norm, as in a ResNet.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from cocolib.core.contract.networks import batch_norms
from cocolib.core.contract.outputs import Head, outputs_of, unwrapped
from cocolib.ensemble.backends.compiled import Program
from cocolib.ensemble.evaluation import Evaluator
from cocolib.ensemble.plan import Plan, Step, Unsupported
from cocolib.ensemble.planning import chains, runs_own_code
from cocolib.models.equivariant import P4Conv, ScaleConv

_WITH_BIAS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, P4Conv, ScaleConv
_GROUP = 8  # networks whose first layers run together
_ROUNDING = 1e-5  # margins that differ by a smaller share of their size count as equal
_SHARE_TOLERANCE = 0.02  # how far from the wanted share of class +1 a moved bias may leave it


class AllConstant(ValueError):
    """No network can be balanced, because none tells any two of the inputs apart."""


def can_fit_hidden_layers(network: nn.Module) -> bool:
    """Whether a network has layers to fit, and no batch norm that TorchScript hides."""
    modules = list(network.modules())
    scripted = [module for module in modules if isinstance(module, torch.jit.ScriptModule)]
    if any("BatchNorm" in module.original_name for module in scripted):
        return False
    return any(isinstance(module, (_BatchNorm, *_WITH_BIAS)) for module in modules)


def fit_hidden_layers(evaluator: Evaluator, inputs: Tensor) -> Evaluator:
    """Fit each batch norm to the inputs. In a network with none, centre each layer by its bias.

    The networks are changed in place, and the result is their new evaluator.
    """
    networks = evaluator.networks
    loop = evaluator.loop(inputs)
    if _compiles(evaluator, inputs):
        try:
            _fit_compiled(networks, loop.convention(0).prepare(inputs))
        except Unsupported:
            pass
        else:
            return evaluator.renewed(networks)
    for index, network in enumerate(networks):
        prepared = loop.convention(index).prepare(inputs).to(evaluator.device)
        network.to(evaluator.device)
        if batch_norms(network):
            _fit_batch_norms(network, prepared)
        else:
            _centre_layers(network, prepared)
    return evaluator.renewed(networks)


def _compiles(evaluator: Evaluator, inputs: Tensor) -> bool:
    """Whether the compiled back end runs the networks. Of known layers, one network shows it."""
    networks = evaluator.networks
    tried = networks if any(map(runs_own_code, networks)) else networks[:1]
    return evaluator.renewed(tried).choice(inputs).name == "compiled"


def _fit_batch_norms(network: nn.Module, prepared: Tensor) -> None:
    norms = batch_norms(network)
    for norm in norms:  # whatever has been done to freeze it
        norm.training = True
        norm.momentum = 1.0
        norm.track_running_stats = norm.running_mean is not None
    outputs_of(network, prepared)
    for norm in norms:
        norm.training = False


def _centre_layers(network: nn.Module, prepared: Tensor) -> None:
    """In one pass, take from each layer's bias the mean of what the layer gives."""
    centred: set[nn.Module] = set()

    def centre(layer: nn.Module, _: object, outputs: Tensor) -> Tensor:
        if layer in centred:  # a layer that runs twice has one bias
            return outputs
        centred.add(layer)
        axis = outputs.ndim - 1 if isinstance(layer, nn.Linear) else 1
        mean = outputs.movedim(axis, 0).reshape(outputs.shape[axis], -1).mean(1)
        _add_to_bias(layer, -mean)
        later_axes = [1] * (outputs.ndim - 1 - axis)
        return outputs - mean.view(-1, *later_axes)

    layers = [module for module in network.modules() if isinstance(module, _WITH_BIAS)]
    hooks = [layer.register_forward_hook(centre) for layer in layers]
    try:
        outputs_of(network, prepared)
    finally:
        for hook in hooks:
            hook.remove()


def _add_to_bias(layer: Any, shift: Tensor) -> None:
    layer.bias = nn.Parameter(shift if layer.bias is None else layer.bias + shift)


def _fit_compiled(networks: Sequence[nn.Module], prepared: Tensor) -> None:
    """`_fit_batch_norms`, with the layers between batch norms compiled. Or `Unsupported`."""
    shape, own_steps = chains([network.cpu() for network in networks], prepared.shape[1:])
    plan = Plan.stack(shape, own_steps)
    norm_places = [place for place, step in enumerate(plan.steps) if step.kind == "norm"]
    for network, steps in zip(networks, own_steps, strict=True):
        _check_each_norm_runs_once(network, [steps[place] for place in norm_places])
    starts = [0, *(place + 1 for place in norm_places[:-1])]
    spans = list(zip(starts, norm_places, strict=True))
    if len(prepared) < 2 or any(start == stop for start, stop in spans):
        raise Unsupported("each batch norm must follow another layer")
    first, *later = (Program(plan.part(start, stop), prepared.device) for start, stop in spans)
    for group in torch.arange(len(networks)).split(_GROUP):
        for index, features in zip(group, first.outputs(prepared, group), strict=True):
            for place, program in itertools.zip_longest(norm_places, later):
                features = _normalise(features, own_steps[index][place])
                if program is not None:
                    features = program.outputs(features.T, index[None])[0]


def _check_each_norm_runs_once(network: nn.Module, norm_steps: list[Step]) -> None:
    means_held = sorted(id(norm.running_mean) for norm in batch_norms(network))
    means_used = sorted(id(step.tensors[2]) for step in norm_steps)
    if not norm_steps or means_held != means_used:
        raise Unsupported("each batch norm must run once")


def _normalise(features: Tensor, norm: Step) -> Tensor:
    """Batch norm in training mode on (features, inputs). It writes the network's own statistics."""
    gain, shift, mean, variance, epsilon = norm.tensors
    channels = len(mean)
    normalised = F.batch_norm(
        features.view(1, channels, -1),
        mean,
        variance,
        gain.expand(channels).contiguous(),
        shift.expand(channels).contiguous(),
        training=True,
        momentum=1.0,
        eps=float(epsilon),
    )
    return normalised.view_as(features)


def centre_outputs(evaluator: Evaluator, inputs: Tensor) -> Evaluator:
    """Make each network give class +1 to half of the inputs, and return their new evaluator.

    The last layer's bias is moved. Where that does not reach the logits as it is, the network is
    wrapped in a `Shifted` instead.
    """
    margins = evaluator.margins(inputs)
    thresholds = _median_cuts(margins)
    wanted_shares = _positive_share(margins - thresholds[:, None])
    if not ((wanted_shares > 0) & (wanted_shares < 1)).any():
        raise AllConstant(
            f"no network can be balanced, since each gives the same margin to all {len(inputs)} "
            "inputs that were tried. Does the last layer start at zero, or are the inputs all "
            "alike? To measure constant networks, give balance=False."
        )
    output = 1 if evaluator.pair is None else evaluator.pair[1]
    networks = list(evaluator.networks)
    for network, threshold in zip(networks, thresholds.tolist(), strict=True):
        _move_last_bias(network, output, -threshold)

    moved = evaluator.renewed(networks)
    misses = (_positive_share(moved.margins(inputs)) - wanted_shares).abs() > _SHARE_TOLERANCE
    if not misses.any():
        return moved
    for index in misses.nonzero()[:, 0].tolist():
        threshold = float(thresholds[index])
        _move_last_bias(networks[index], output, threshold)
        head = evaluator.convention(inputs, index).head
        networks[index] = Shifted(networks[index], head, output, -threshold).eval()
    return evaluator.renewed(networks)


def _positive_share(margins: Tensor) -> Tensor:
    return (margins > 0).double().mean(1)


def _median_cuts(margins: Tensor) -> Tensor:
    """For each row, the middle of the gap that is nearest its median. With no gap, 0.

    >>> _median_cuts(torch.tensor([[1.0, 2, 4, 9], [3, 5, 5, 5], [7, 7, 7, 7]])).tolist()
    [3.0, 4.0, 0.0]
    """
    ordered = margins.sort(1).values
    lower = ordered[:, :-1]
    upper = ordered[:, 1:]
    is_gap = upper - lower > _ROUNDING * ordered.abs().amax(1, keepdim=True)
    if not is_gap.any():
        return ordered.new_zeros(len(ordered))
    inputs = ordered.shape[1]
    distance = (torch.arange(1, inputs) - inputs / 2).abs()
    nearest = torch.where(is_gap, distance, torch.inf).argmin(1, keepdim=True)
    cuts = ((lower + upper) / 2).gather(1, nearest)[:, 0]
    return torch.where(is_gap.any(1), cuts, 0)


def _move_last_bias(network: nn.Module, output: int, amount: float) -> None:
    """Add to the bias of this output, in the last layer that can have one."""
    layers: list[Any] = [m for m in network.modules() if isinstance(m, (_BatchNorm, *_WITH_BIAS))]
    if not layers or layers[-1].weight is None:
        return
    weight = layers[-1].weight
    shift = weight.new_zeros(len(weight))
    shift[min(output, len(shift) - 1)] = amount  # a single output stands for class +1
    _add_to_bias(layers[-1], shift)


class Shifted(nn.Module):
    """A network's logits, with a constant added to one of them."""

    def __init__(self, network: nn.Module, head: Head, output: int, shift: float) -> None:
        super().__init__()
        self.network = network
        self.head = head
        self.output = output
        self.shift = shift

    def forward(self, inputs: Tensor) -> Tensor:
        """The shifted logits, shaped (inputs, classes), whatever head the network has."""
        logits = self.head.logits(unwrapped(self.network(inputs), len(inputs))).clone()
        logits[:, self.output] += self.shift
        return logits
