"""Call a network on batches, and check that each input's outputs depend on that input alone."""

from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.contract.outputs import agree, outputs_of


def not_fixed(network: nn.Module) -> ValueError:
    """The error for a network whose outputs depend on more than its input."""
    return ValueError(
        f"{type(network).__name__} is not a fixed function: even in evaluation mode an input's "
        "outputs depend on its batch or on the call. Look for dropout that is always on, batch "
        "norm with track_running_stats=False, or dynamic quantisation to int8."
    )


class FixedFunction:
    """Calls a network, and checks on every batch that it is a fixed function of one input.

    Two `witnesses` join each batch, and must give the outputs that they give by themselves. So
    the check is made at the batch sizes that are really used, and no batch is of one input.
    """

    def __init__(self, network: nn.Module, witnesses: Tensor) -> None:
        self._network = network
        self._witnesses = witnesses
        self._expected: Tensor | None = None

    @torch.no_grad()
    def __call__(self, batch: Tensor) -> Tensor:
        """The outputs for a batch, on the CPU."""
        joined = torch.cat([batch.to(self._witnesses), self._witnesses])
        outputs = outputs_of(self._network, joined).cpu()
        own, witnessed = outputs.split([len(batch), len(self._witnesses)])
        if self._expected is None:
            self._expected = self._repeated_outputs()
        if not agree(witnessed, self._expected, outputs):
            raise not_fixed(self._network)
        return own

    def _repeated_outputs(self) -> Tensor:
        first = outputs_of(self._network, self._witnesses).cpu()
        again = outputs_of(self._network, self._witnesses).cpu()
        if not agree(again, first, first, tolerance=1e-5):
            raise not_fixed(self._network)
        return first


class _ChannelsLast(nn.Module):
    """A network that gets its images with the channels innermost in memory.

    Their shape stays. Convolutions keep that order, in which a CPU runs them faster.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Any:
        return self.network(images.to(memory_format=torch.channels_last))


class QuickFunction:
    """A `FixedFunction` that runs with its channels last where it can. Its rounding differs."""

    def __init__(self, network: nn.Module, witnesses: Tensor) -> None:
        self._plain = FixedFunction(network, witnesses)
        self._channels_last = None
        if _suits_channels_last(network, witnesses):
            self._channels_last = FixedFunction(_ChannelsLast(network), witnesses)

    def __call__(self, batch: Tensor) -> Tensor:
        """The outputs for a batch, on the CPU."""
        if self._channels_last is not None:
            try:
                return self._channels_last(batch)
            except ValueError:  # if the fault is the network's own, the plain call names it
                self._channels_last = None
        return self._plain(batch)


def _suits_channels_last(network: nn.Module, witnesses: Tensor) -> bool:
    """Whether that order helps and does no harm. A ``view`` refuses it, and code may misread it."""
    convolves = any(isinstance(module, nn.Conv2d) for module in network.modules())
    if not (convolves and witnesses.is_cpu and witnesses.dim() == 4):
        return False
    expected = outputs_of(network, witnesses)
    try:
        found = outputs_of(_ChannelsLast(network), witnesses)
    except ValueError:
        return False
    return agree(found, expected, expected)
