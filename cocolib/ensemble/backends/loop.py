"""The loop: call each module itself. It runs any network, and needs no plan."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cocolib.core.contract.calling import Convention
from cocolib.core.contract.fixed import QuickFunction
from cocolib.core.contract.networks import has_lazy_layers
from cocolib.core.seeds import GLOBAL_GENERATORS, seeded
from cocolib.ensemble.backends.runner import Tiling, as_logits

_CPU_PIXELS = 2**17  # in a batch, whose activations then stay near the cache
_SMALLEST_BATCH = 8
_LARGEST_BATCH = 256
_CPU_TILE = 1024  # inputs
_GPU_TILE = 16 * _CPU_TILE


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
        self._members: dict[int, QuickFunction] = {}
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
            self._members[index] = QuickFunction(network, witnesses)
        prepared = convention.prepare(inputs)
        batches = prepared.split(self._batch_size(prepared))
        outputs = torch.cat([self._members[index](batch) for batch in batches])
        return as_logits(outputs.T[None], convention.head)

    def _batch_size(self, prepared: Tensor) -> int:
        if self.device.type != "cpu":
            return _LARGEST_BATCH
        fitting = _CPU_PIXELS // math.prod(prepared.shape[2:])
        return min(max(fitting, _SMALLEST_BATCH), _LARGEST_BATCH)
