"""The form in which one network takes inputs and gives outputs.

A network gets its inputs as they were given. Only if it cannot take them so are they converted,
and only in ways that have one reading: to its precision, from bytes to [0, 1], by adding a missing
channel axis, or by moving the channels to the front.
"""

import enum
import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.contract.arrays import UNSIGNED, find_channel_axis, has_channels_last, unit_scale
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.networks import has_lazy_layers, precisions
from cocolib.core.contract.outputs import Head, find_head, outputs_of
from cocolib.core.seeds import GLOBAL_GENERATORS


class Layout(enum.Enum):
    """What is done to the axes of a batch before a network gets it."""

    AS_GIVEN = enum.auto()
    ADD_CHANNEL = enum.auto()
    CHANNELS_TO_FRONT = enum.auto()


def _converted(inputs: Tensor, dtype: torch.dtype, layout: Layout) -> Tensor:
    if inputs.dtype in UNSIGNED and dtype.is_floating_point:
        inputs = unit_scale(inputs)
    if layout is Layout.ADD_CHANNEL:
        inputs = inputs[:, None]
    elif layout is Layout.CHANNELS_TO_FRONT:
        inputs = inputs.movedim(3, 1).contiguous()
    return inputs.to(dtype)


@dataclass(frozen=True)
class Convention:
    """How to call one network on one kind of input, and how to read what it returns."""

    dtype: torch.dtype
    layout: Layout
    head: Head
    width: int
    """The number of outputs."""

    @classmethod
    @torch.no_grad()
    def of(cls, network: nn.Module, inputs: Tensor) -> "Convention":
        """Find the convention by trying the network on two of the inputs.

        The network must be a private copy in evaluation mode, on the inputs' device. Its lazy
        layers draw their weights from the global generator.
        """
        pair = inputs[[0, -1]]
        dtype, layout = _first_that_runs(network, pair)
        probe = _converted(pair, dtype, layout)
        width = outputs_of(network, probe).shape[1]
        return cls(dtype, layout, find_head(network, probe), width)

    @property
    def classes(self) -> int:
        """The number of classes. A single output has two."""
        return max(self.width, 2)

    def prepare(self, inputs: Tensor) -> Tensor:
        """The inputs as the network gets them."""
        return _converted(inputs, self.dtype, self.layout)

    def logits(self, network: nn.Module, prepared: Tensor) -> Tensor:
        """Logits in the network's own precision, with gradients, as a loss needs them."""
        outputs = outputs_of(network, prepared)
        return self.head.logits(outputs).to(outputs.dtype)


def _first_that_runs(network: nn.Module, pair: Tensor) -> tuple[torch.dtype, Layout]:
    dtypes = [pair.dtype]
    if pair.is_floating_point() or pair.dtype in (*UNSIGNED, torch.bool):
        dtypes = list(dict.fromkeys([pair.dtype, *precisions(network)]))
    faults = []
    for layout, dtype in itertools.product(_layouts(pair), dtypes):
        # A failed try must not size a lazy layer.
        subject = snapshot(network) if has_lazy_layers(network) else network
        try:
            with GLOBAL_GENERATORS, torch.random.fork_rng(devices=[]):
                outputs_of(subject, _converted(pair, dtype, layout))
        except ValueError as fault:
            faults.append(fault)
        else:
            return dtype, layout
    raise faults[len(dtypes) - 1]  # with the axes as they were given, in the network's precision


def _layouts(inputs: Tensor) -> list[Layout]:
    if inputs.dim() == 3:
        return [Layout.AS_GIVEN, Layout.ADD_CHANNEL]
    if has_channels_last(inputs):
        return [Layout.AS_GIVEN, Layout.CHANNELS_TO_FRONT]
    return [Layout.AS_GIVEN]


@torch.no_grad()
def channel_axis_for(network: nn.Module, prepared: Tensor, stated: int | None = None) -> int:
    """Which axis holds the channels of the images that a network gets: 1 or 3.

    The caller's word comes first, then that of a convolution which reads the images in this
    shape, and then the shape's own, if it has only one reading.
    """
    if stated is None and _convolves(network, prepared[[0, -1]]):
        return 1
    return find_channel_axis(prepared.shape, stated)


def _convolves(network: nn.Module, pair: Tensor) -> bool:
    """Whether the first convolution to run gets a batch of this very shape."""
    shapes: list[torch.Size] = []

    def note(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        shapes.extend(argument.shape for argument in arguments[:1])

    layers = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    try:
        outputs_of(network, pair)
    finally:
        for hook in hooks:
            hook.remove()
    return shapes[:1] == [pair.shape]
