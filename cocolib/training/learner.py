"""An ordinary training function, in the form that `progressive_bound` calls."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn, update_bn

from cocolib.core.devices import resolve_device
from cocolib.core.seeds import seeded
from cocolib.training.muon import Muon

BATCH_SIZE = 128
_WARM_UP = 0.1  # the share of the first call in which the rate rises
_ADAM_LR = 0.01
_LABEL_SMOOTHING = 0.1
_BATCHES_FOR_NORMS = 100  # from which batch norm's statistics are taken afresh


class Learner:
    """Trains one network on more and more examples: ``learn(images, labels)`` returns it.

    The first call is a whole training run, whose rate rises and then falls to 0. Each later call
    takes small steps on every new example, mixed with old ones, and returns a moving average of the
    weights. So the last network mostly agrees with the earlier ones, which `disagreement_bound`
    rewards. Convolutions are trained by `Muon`, and the other weights by AdamW.

    Args:
        factory: Makes the network, which has at least one 2-D convolution.
        augment: Alters a batch of images at random.
        epochs: The passes over the examples in the first call.
        lr: Muon's highest learning rate.
        decay: Muon's weight decay.
        later_steps: The steps in each later call, or more if the new examples need them. The
            average reaches about as far back.
        later_lr: The rate in the later calls, as a share of the highest.
        seed: Seeds the first weights. Training draws from the global generator.
        device: Where to train.
    """

    def __init__(
        self,
        factory: Callable[[], nn.Module],
        *,
        augment: Callable[[Tensor], Tensor],
        epochs: int,
        lr: float = 0.04,
        decay: float = 0.05,
        later_steps: int = 100,
        later_lr: float = 0.02,
        seed: int = 0,
        device: str | torch.device = "auto",
    ) -> None:
        self.augment = augment
        self.epochs = epochs
        self.later_steps = later_steps
        self.later_lr = later_lr
        self.learnt = 0
        self.device = resolve_device(device)
        with seeded(seed, "learner's weights"):
            self.network = factory().to(self.device)

        update = get_ema_multi_avg_fn(1 - 1 / later_steps)
        self.average = AveragedModel(self.network, multi_avg_fn=update, use_buffers=True)
        kernels = [weight for weight in self.network.parameters() if weight.ndim == 4]
        others = [weight for weight in self.network.parameters() if weight.ndim != 4]
        self.optimisers = [Muon(kernels, lr, decay), torch.optim.AdamW(others, _ADAM_LR)]
        self._highest_rates = [lr, _ADAM_LR]

    def __call__(self, images: Tensor, labels: Tensor) -> nn.Module:
        """Learn from all the examples so far, of which the new ones come last."""
        if self.learnt:
            self._go_on(images, labels)
        else:
            self._start(images, labels)
        self.learnt = len(labels)
        return self.average.module

    def _start(self, images: Tensor, labels: Tensor) -> None:
        steps = math.ceil(self.epochs * len(labels) / BATCH_SIZE)
        batches = _batches(len(labels), steps)
        for step, batch in enumerate(batches):
            done = (step + 0.5) / steps
            share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            self._step(images[batch], labels[batch], share)
        last_inputs = (self.augment(images[batch]) for batch in batches[-_BATCHES_FOR_NORMS:])
        update_bn(last_inputs, self.network, self.device)
        self.average.update_parameters(self.network)  # the first update is a copy

    def _go_on(self, images: Tensor, labels: Tensor) -> None:
        new = torch.arange(self.learnt, len(labels))
        steps = max(self.later_steps, math.ceil(len(new) / BATCH_SIZE))
        old = torch.randint(self.learnt, (steps * BATCH_SIZE - len(new),))
        shown = torch.cat([new, old])
        for batch in shown[torch.randperm(len(shown))].split(BATCH_SIZE):
            self._step(images[batch], labels[batch], self.later_lr)
            self.average.update_parameters(self.network)

    @torch.enable_grad()
    def _step(self, images: Tensor, labels: Tensor, share: float) -> None:
        """One step, at this share of the highest learning rates."""
        outputs = self.network(self.augment(images).to(self.device))
        loss = F.cross_entropy(outputs, labels.to(self.device), label_smoothing=_LABEL_SMOOTHING)
        self.network.zero_grad()
        loss.backward()
        for optimiser, highest in zip(self.optimisers, self._highest_rates, strict=True):
            optimiser.param_groups[0]["lr"] = share * highest
            optimiser.step()

    def state_dict(self) -> dict[str, Any]:
        """All that a later call depends on, so that a run can resume."""
        return {
            "learnt": self.learnt,
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        self.learnt = state["learnt"]
        self.network.load_state_dict(state["network"])
        self.average.load_state_dict(state["average"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)


def _batches(n: int, steps: int) -> Tensor:
    """A row of indices for each step, from as many shuffles of n examples as that takes."""
    needed = steps * BATCH_SIZE
    shuffles = [torch.randperm(n) for _ in range(math.ceil(needed / n))]
    return torch.cat(shuffles)[:needed].view(steps, BATCH_SIZE)
