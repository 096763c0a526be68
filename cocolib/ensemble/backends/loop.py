"""The loop: call each module itself. It runs any network, and needs no plan."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cocolib.core.contract.calling import Convention
from cocolib.core.contract.classifier import FixedFunction
from cocolib.core.contract.networks import has_lazy_layers
from cocolib.core.contract.outputs import agree, outputs_of
from cocolib.core.seeds import GLOBAL_GENERATORS, seeded
from cocolib.ensemble.backends.runner import Tiling, as_logits

_CPU_PIXELS = 2**17  # in a batch, whose activations then stay near the cache
_SMALLEST_BATCH = 8
_LARGEST_BATCH = 256
_CPU_TILE = 1024  # inputs
_GPU_TILE = 16 * _CPU_TILE


class _ChannelsLast(nn.Module):
    """A network that gets its images with the channels innermost in memory.

    Their shape stays. Convolutions keep that order, in which a CPU runs them faster.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Any:
        return self.network(images.to(memory_format=torch.channels_last))


class _Member:
    """One network of the loop, which is checked on every batch to be a fixed function."""

    def __init__(self, network: nn.Module, witnesses: Tensor) -> None:
        self._plain = FixedFunction(network, witnesses)
        self._channels_last = None
        if _suits_channels_last(network, witnesses):
            self._channels_last = FixedFunction(_ChannelsLast(network), witnesses)

    def outputs(self, batch: Tensor) -> Tensor:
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


class Loop:
    """Networks that run one after another, each by its own convention.

    Args:
        networks: Private copies in evaluation mode.
        inputs: Some inputs of the kind that they will get.
        device: Where they run.
        seed: For the weights of lazy layers.
    """

    def __init__(
        self, networks: Sequence[nn.Module], inputs: Tensor, device: torch.device, seed: int = 0
    ) -> None:
        self.networks = networks
        self.examples = inputs[[0, -1]]
        self.device = device
        self._seed = seed
        self._conventions: dict[int, Convention] = {}
        self._members: dict[int, _Member] = {}
        for index, network in enumerate(networks):
            if has_lazy_layers(network):
                self.convention(index)  # which draws their weights

    def convention(self, index: int) -> Convention:
        """How the network with this index takes the inputs, and what it gives."""
        if index not in self._conventions:
            with seeded(self._seed, "lazy", index):
                self._conventions[index] = Convention.of(self.networks[index].cpu(), self.examples)
        return self._conventions[index]

    def tiling(self, networks: int, inputs: int) -> Tiling:
        """One network at a time, since they may differ in their number of outputs."""
        return Tiling(1, _CPU_TILE if self.device.type == "cpu" else _GPU_TILE)

    def logits(self, inputs: Tensor, networks: Tensor) -> Tensor:
        """The logits of the networks with these indices, shaped (networks, outputs, inputs)."""
        with GLOBAL_GENERATORS:
            return torch.cat([self._logits(index, inputs) for index in networks.tolist()])

    def _logits(self, index: int, inputs: Tensor) -> Tensor:
        convention = self.convention(index)
        network = self.networks[index].to(self.device)
        if index not in self._members:
            witnesses = convention.prepare(self.examples).to(self.device)
            self._members[index] = _Member(network, witnesses)
        prepared = convention.prepare(inputs)
        batches = prepared.split(self._batch_size(prepared))
        outputs = torch.cat([self._members[index].outputs(batch) for batch in batches])
        return as_logits(outputs.T[None], convention.head)

    def _batch_size(self, prepared: Tensor) -> int:
        if self.device.type != "cpu":
            return _LARGEST_BATCH
        fitting = _CPU_PIXELS // math.prod(prepared.shape[2:])
        return min(max(fitting, _SMALLEST_BATCH), _LARGEST_BATCH)
