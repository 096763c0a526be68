"""One set of logits, out of whatever a network returns."""

import enum
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import refresh
from cocolib.core.seeds import generator

_TRIALS = 3  # with wild weights or inputs, which tell logits from probabilities
_WILD = 10.0  # the deviation of those
_BELOW_ONE = 1 - 2.0**-53
_ABOVE_ZERO = 1e-300


def unwrapped(returned: Any, n: int) -> Tensor:
    """What a network returned for n inputs, as one tensor shaped (n, outputs).

    It may be a tensor, an object with ``.logits``, a dictionary with ``"logits"``, or a tuple or
    dictionary of one tensor. Axes of length 1 are dropped.

    >>> unwrapped({"logits": torch.zeros(5, 3, 1, 1)}, 5).shape
    torch.Size([5, 3])
    """
    outputs = _only_tensor(returned)
    shape = tuple(outputs.shape)
    has_rows = shape[:1] == (n,)
    if not has_rows and n > 1:  # `squeeze` drops the rows' axis of a single input
        raise ValueError(f"a network must give a row for each of its {n} inputs; got {shape}")
    axes = [length for length in (shape[1:] if has_rows else shape) if length > 1]
    if len(axes) > 1:
        raise ValueError(
            f"a network must give one set of logits for each input, but its outputs are shaped "
            f"{shape}. Wrap it in a module that picks one head, or pools over the positions."
        )
    return outputs.reshape(n, -1)


def _only_tensor(returned: Any) -> Tensor:
    if isinstance(returned, Mapping):
        parts = [returned["logits"]] if "logits" in returned else list(returned.values())
    elif hasattr(returned, "logits"):
        parts = [returned.logits]
    else:
        parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(parts) == 1 and isinstance(parts[0], Tensor):
        return parts[0]
    size = f" of {len(parts)} parts" if len(parts) > 1 else ""
    raise ValueError(
        f"a network must give logits, but it returned a {type(returned).__name__}{size}. "
        "Wrap it in a module that returns only the logits."
    )


def outputs_of(network: nn.Module, inputs: Tensor) -> Tensor:
    """The network's outputs, shaped (inputs, outputs). It gets a copy, as it may work in place."""
    try:
        returned = network(inputs.clone())
    except Exception as error:  # the user's code may fail in any way
        raise ValueError(
            f"{type(network).__name__} fails on inputs of {inputs.dtype} shaped "
            f"{tuple(inputs.shape[1:])}: {error}"
        ) from error
    return unwrapped(returned, len(inputs))


class Head(enum.Enum):
    """What a network's outputs are."""

    LOGITS = "logits"
    SOFTMAX = "probabilities that sum to 1"
    SIGMOID = "a probability for each output"

    def logits(self, outputs: Tensor) -> Tensor:
        """Logits in float64, shaped (inputs, classes), from outputs of this kind.

        A single output stands for class 1 against class 0.

        >>> Head.SIGMOID.logits(torch.tensor([[0.5]])).tolist()
        [[0.0, 0.0]]
        """
        logits = outputs.double()
        if self is Head.SOFTMAX:
            logits = logits.clamp(min=_ABOVE_ZERO).log()
        elif self is Head.SIGMOID:
            logits = logits.clamp(_ABOVE_ZERO, _BELOW_ONE).logit()
        if logits.shape[1] == 1:
            return torch.cat([torch.zeros_like(logits), logits], 1)
        return logits


@torch.no_grad()
def find_head(network: nn.Module, inputs: Tensor) -> Head:
    """Whether a network gives logits or probabilities, however it computes them.

    Logits may happen to lie between 0 and 1. Probabilities do so for any weights and inputs.
    """
    outputs = outputs_of(network, inputs)
    if not _are_probabilities(outputs):
        return Head.LOGITS
    trials = [outputs, *_wild_outputs(network, inputs)]
    if len(trials) == 1 or not all(_are_probabilities(trial) for trial in trials):
        return Head.LOGITS
    totals = torch.cat(trials).double().sum(1)
    sums_to_one = bool(((totals - 1).abs() < 0.05).all())
    return Head.SOFTMAX if sums_to_one and outputs.shape[1] > 1 else Head.SIGMOID


def _are_probabilities(outputs: Tensor) -> bool:
    return outputs.is_floating_point() and bool(((outputs >= 0) & (outputs <= 1)).all())


def _wild_outputs(network: nn.Module, inputs: Tensor) -> Iterator[Tensor]:
    """The finite outputs of a copy of the network, given large random inputs and then weights."""
    rng = generator(0, "head")

    def wild(like: Tensor) -> Tensor:
        return (_WILD * torch.randn(like.shape, generator=rng)).to(like)

    twin = snapshot(network)
    weights = [weight for weight in twin.parameters() if weight.is_floating_point()]
    for _ in range(_TRIALS if inputs.is_floating_point() else 0):
        yield from _finite_outputs(twin, wild(inputs))
    for _ in range(_TRIALS if weights else 0):
        for weight in weights:
            weight.copy_(wild(weight))
        refresh(twin)
        yield from _finite_outputs(twin, inputs)


def _finite_outputs(network: nn.Module, inputs: Tensor) -> list[Tensor]:
    """The rows that hold no NaN, or nothing if the network rejects such inputs."""
    try:
        outputs = outputs_of(network, inputs)
    except ValueError:
        return []
    rows = outputs[~outputs.isnan().any(1)]
    return [rows] if len(rows) else []


def agree(found: Tensor, expected: Tensor, scale: Tensor, *, tolerance: float = 0) -> bool:
    """Whether outputs differ by no more than rounding does, given some that show their `scale`."""
    tolerance = tolerance or max(1e-3, 10 * torch.finfo(torch.result_type(found, 1.0)).eps)
    difference = (found.double() - expected.double()).abs().max()
    return not difference > tolerance * scale.double().abs().max()


def margins(outputs: Tensor, labels: Tensor) -> Tensor:
    """Each example's output for its label, less its largest other output.

    >>> margins(torch.tensor([[3.0, 1.0, 2.5], [0.0, 1.0, 4.0]]), torch.tensor([0, 1])).tolist()
    [0.5, -3.0]
    """
    own = labels[:, None]
    return outputs.gather(1, own)[:, 0] - outputs.scatter(1, own, -math.inf).amax(1)
