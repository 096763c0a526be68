"""A network's parameters as they are stored: whether they are all its weights, and their names."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cocolib.core.contract.outputs import outputs_of
from cocolib.generalization import norms
from cocolib.generalization.margins import NotApplicable
from cocolib.generalization.normbound.dataflow import LAYERS, memory_of

Initial = nn.Module | Mapping[str, Tensor]
"""A network as it was before training, or a copy of its ``state_dict``."""

_PACKED = "the network has quantised or packed weights, which cannot be read. Give it in floats."
_OUTSIDE = (
    "the network uses weights that are not among its parameters(). Hold each layer as an "
    "attribute, or in an nn.ModuleList."
)
_WRAPPERS = re.compile(r"^(module\.)+|(?<![^.])(_orig_mod|parametrizations)\.|(_orig|\.original)$")
"""What DataParallel, torch.compile, pruning and parametrisations add to a parameter's name."""


class _WeightsInUse(TorchDispatchMode):
    """Within this block, notes which weights the operators are given."""

    def __init__(self) -> None:
        super().__init__()
        self.parameters: list[nn.Parameter] = []
        self.any_packed = False
        self.any_layer = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.any_layer |= func.overloadpacket.__name__ in LAYERS
        self.any_packed |= "quantized" in func.namespace
        for value in tree_leaves((args, kwargs)):
            if isinstance(value, nn.Parameter):
                self.parameters.append(value)
        return func(*args, **(kwargs or {}))


def _is_packed(tensor: Tensor) -> bool:
    """Whether a stored tensor holds weights in a form other than plain floats."""
    if tensor.is_quantized or type(tensor.data) is not Tensor or tensor.layout != torch.strided:
        return True
    is_matrix_of_bytes = tensor.dim() > 1 and tensor.itemsize == 1 and tensor.dtype != torch.bool
    is_whole_parameter = isinstance(tensor, nn.Parameter) and not tensor.is_floating_point()
    return is_matrix_of_bytes or is_whole_parameter


def check_weights_visible(network: nn.Module, inputs: Tensor) -> None:
    """Raise `NotApplicable` unless the weights that a network uses are its plain parameters."""
    own = list(network.parameters())
    if any(_is_packed(tensor) for tensor in (*own, *network.buffers())):
        raise NotApplicable(_PACKED)
    with _WeightsInUse() as used:
        outputs_of(network, inputs)
    if used.any_packed:
        raise NotApplicable(_PACKED)
    memories = {memory_of(parameter) for parameter in own}
    has_strays = any(memory_of(parameter) not in memories for parameter in used.parameters)
    if has_strays or (used.any_layer and not own):
        raise NotApplicable(_OUTSIDE)


def _unpruned(name: str, state: Mapping[str, Tensor]) -> Tensor:
    """A tensor of a ``state_dict``, with zeros where it has been pruned."""
    mask = state.get(name.removesuffix("_orig") + "_mask") if name.endswith("_orig") else None
    return state[name] if mask is None else state[name] * mask


def values_of(network: nn.Module) -> dict[str, Tensor]:
    """Each parameter by its name. One that has been pruned is 0 there."""
    state = dict(network.named_buffers()) | dict(network.named_parameters())
    return {name: _unpruned(name, state).detach() for name, _ in network.named_parameters()}


def state_of(initial: Initial) -> Mapping[str, Tensor]:
    """The ``state_dict`` of a network, or one that was given as such."""
    state = initial.state_dict() if isinstance(initial, nn.Module) else initial
    if not isinstance(state, Mapping):
        raise ValueError(f"initial must be a network or its state_dict; got {initial!r:.80}")
    return state


def distance_moved(network: nn.Module, initial: Mapping[str, Tensor]) -> float:
    """The Euclidean distance of all the parameters from those of an earlier state.

    The network must be the caller's own, and no copy, so that shared memory can be seen.
    """
    now = values_of(network)
    by_plain_name = {_WRAPPERS.sub("", name): name for name in initial}
    memories = {memory_of(parameter) for parameter in network.parameters() if parameter.numel()}
    before = []
    for name, value in now.items():
        key = name if name in initial else by_plain_name.get(_WRAPPERS.sub("", name))
        if key is None or initial[key].shape != value.shape:
            raise ValueError(f"initial is another architecture: it lacks {name} of that shape")
        if memory_of(initial[key]) in memories:
            raise NotApplicable(
                f"initial shares the memory of {name} with the network, so it has moved with it. "
                "Keep copy.deepcopy(model) from before the training."
            )
        before.append(_unpruned(key, initial))
    return norms.distance((value.cpu().double() for value in now.values()), before)
