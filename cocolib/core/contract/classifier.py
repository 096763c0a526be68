"""A trained network as a fixed function of one input, run a batch at a time."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from cocolib.core.contract.calling import Convention
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.fixed import FixedFunction, QuickFunction, not_fixed
from cocolib.core.contract.outputs import agree, outputs_of
from cocolib.core.contract.streams import batch_size_for
from cocolib.core.devices import measuring, resolve_device
from cocolib.core.seeds import seeded

_NEAR_TIE = 0.01  # as a share of the outputs' size
_NEAR_TIE_ROUNDINGS = 16  # or in units of their last digit, if that is more


class Classifier:
    """A private copy of a trained network, on a device, for inputs like the given ones.

    Its methods take inputs that `prepare` has put in the network's form, so that a caller can
    transform them in between. `predictions` alone takes them as they were given.
    """

    @measuring()
    def __init__(self, network: nn.Module, inputs: Tensor, device: str | torch.device) -> None:
        self.device = resolve_device(device)
        self.network = snapshot(network).cpu()
        with seeded(0, "lazy layers"):
            self.convention = Convention.of(self.network, inputs)
            self.network.to(self.device)
            self._witnesses = self.prepare(inputs[[0, -1]]).to(self.device)
            self._function = FixedFunction(self.network, self._witnesses)
            self._function(self._witnesses)
        self.batch_size = batch_size_for(inputs)

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self.convention.classes

    def prepare(self, inputs: Tensor) -> Tensor:
        """The inputs as the network gets them."""
        return self.convention.prepare(inputs)

    def outputs(self, prepared: Tensor) -> Tensor:
        """What the network returns, shaped (inputs, outputs), on the CPU."""
        return torch.cat([self._batch_outputs(part) for part in prepared.split(self.batch_size)])

    @measuring()
    def quick_outputs(self, batch: Tensor) -> Tensor:
        """The `outputs` for one batch, by a `QuickFunction`. That may call the network again."""
        return _finite(self._quick_function(batch))

    def logits(self, prepared: Tensor) -> Tensor:
        """Logits in float64, shaped (inputs, classes), on the CPU."""
        return self.convention.head.logits(self.outputs(prepared))

    def predictions(self, inputs: Tensor) -> Tensor:
        """The top class that each input gets when it is alone. Of equal outputs the first wins."""
        return torch.cat(list(self._batch_predictions(inputs)))

    def _batch_predictions(self, inputs: Tensor) -> Iterator[Tensor]:
        for part in inputs.split(self.batch_size):
            yield self._settled_logits(self.prepare(part)).argmax(1)

    @measuring()
    def _batch_outputs(self, batch: Tensor) -> Tensor:
        return _finite(self._function(batch))

    @functools.cached_property
    def _quick_function(self) -> QuickFunction:
        return QuickFunction(self.network, self._witnesses)

    @measuring()
    def _settled_logits(self, batch: Tensor) -> Tensor:
        """Rounding depends on the batch, so an input with a near-tie is run again by itself."""
        head = self.convention.head
        outputs = self.quick_outputs(batch)
        logits = head.logits(outputs)
        last_digit = torch.finfo(torch.result_type(outputs, 1.0)).eps
        share = max(_NEAR_TIE, _NEAR_TIE_ROUNDINGS * last_digit)
        near = share * logits.abs().amax(1).clamp(min=1)
        best, runner_up = logits.topk(2).values.T
        for index in (best - runner_up <= near).nonzero()[:, 0].tolist():
            single = batch[index, None].to(self.device)
            alone = _finite(outputs_of(self.network, single).cpu())
            if not agree(alone, outputs[index, None], near[index], tolerance=0.5):
                raise not_fixed(self.network)
            logits[index] = head.logits(alone)[0]
        return logits


def _finite(outputs: Tensor) -> Tensor:
    if not outputs.isfinite().all():
        raise ValueError("the network's outputs hold NaN or infinite values. Check its weights.")
    return outputs
