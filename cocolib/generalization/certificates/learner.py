"""The learner inside `certify`. It is handed the picked examples, and never the sample."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from cocolib.core.seeds import derive, seeded
from cocolib.data import transforms
from cocolib.data.transforms import Transform
from cocolib.generalization.certificates.scoring import logits
from cocolib.models import fingerprints
from cocolib.models.tools import as_input, check_factory, snapshot

_DECAY, _SMOOTHING = 0.05, 0.1
_WARM_UP = 0.1  # the share of a round in which the rate rises
_SETTLING_BATCHES = 16  # batch norm is fitted afresh to these, since its running means lag behind


@contextlib.contextmanager
def _repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """Seed every generator, and keep to convolutions that give the same bits each time."""
    cudnn: Any = contextlib.nullcontext()
    if device.type == "cuda":
        cudnn = torch.backends.cudnn.flags(torch.backends.cudnn.enabled, deterministic=True)
    with seeded(seed, device=device), cudnn:
        yield


@dataclass(frozen=True)
class Learner:
    """AdamW on smoothed labels. In each round the rate rises to `lr`, and then falls to 0."""

    factory: Callable[[], nn.Module]
    augment: Sequence[Transform]
    lr: float
    batch_size: int
    seed: int
    device: torch.device
    rehearsed: tuple[Tensor, Tensor] | None = None
    """Examples that are part of the recipe. They take half of the places in a batch, on average."""

    def _made(self, blank: Tensor, purpose: str) -> nn.Module:
        with _repeatable(self.device, derive(self.seed, purpose)), torch.no_grad():
            network = snapshot(self.factory()).to(self.device)
            if any(map(nn.parameter.is_lazy, network.parameters())):
                logits(network, blank, self.device)
        return network

    def start(self, blank: Tensor) -> nn.Module:
        """The network before any data. `blank` is a batch of zeros, which sizes lazy layers."""
        check_factory(self.factory, "For a trained network, use holdout_bound.")
        network, other = self._made(blank, "start"), self._made(blank, "another start")
        if not any(weight.requires_grad for weight in network.parameters()):
            raise ValueError("the factory's network has no weights to train")
        for (name, ours), theirs in zip(
            network.named_parameters(), other.parameters(), strict=True
        ):
            if len(ours.unique()) > 2 and torch.equal(ours, theirs):
                warnings.warn(
                    f"The factory gives the same {name} whatever the seed, as if pretrained. "
                    "The bound holds only if those weights owe nothing to these examples.",
                    stacklevel=3,
                )
                break
        return network

    def augmented(self, images: Tensor, *purpose: object) -> Tensor:
        for place, transform in enumerate(self.augment):
            seed = derive(self.seed, "augment", place, *purpose)
            moved = transforms.apply(transform, images, seed=seed)
            if moved.shape != images.shape or not images.is_floating_point():
                raise ValueError(  # a transform would convert them, and only for training
                    "to be augmented, images must be floats shaped (n, channels, height, width); "
                    f"got {images.dtype} with examples shaped {tuple(images.shape[1:])}"
                )
            images = moved
        return images

    @torch.no_grad()
    def fingerprints(self, network: nn.Module, images: Tensor) -> dict[str, str]:
        """What tells this factory and this augmentation from others."""
        with seeded(0, "fingerprint"):
            outputs = logits(snapshot(network), images, self.device)
        parts = outputs, *network.parameters(), *network.buffers()
        return {
            "factory": " ".join(fingerprints.values(part.cpu()) for part in parts),
            "augment": fingerprints.values(self.augmented(images, "fingerprint")),
        }

    @torch.enable_grad()
    def train(
        self, network: nn.Module, images: Tensor, labels: Tensor, number: int, steps: int
    ) -> None:
        """Round `number`. Only the network carries anything over from the round before."""

        def batches(purpose: str, count: int) -> Iterator[tuple[Tensor, Tensor]]:
            for step, batch in enumerate(torch.randint(len(labels), (count, self.batch_size))):
                x, y = images[batch], labels[batch]
                if self.rehearsed:
                    places = (torch.rand(len(batch)) < 0.5).nonzero()[:, 0]
                    others = torch.randint(len(self.rehearsed[1]), places.shape)
                    x[places], y[places] = (part[others] for part in self.rehearsed)
                yield self.augmented(x, purpose, number, step), y

        network.train()
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY)
        with _repeatable(self.device, derive(self.seed, "round", number)):
            for step, (x, y) in enumerate(batches("training", steps)):
                done = (step + 0.5) / steps
                share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
                optimiser.param_groups[0]["lr"] = self.lr * share
                outputs = logits(network, x, self.device)
                loss = F.cross_entropy(outputs, y.to(self.device), label_smoothing=_SMOOTHING)
                if not loss.isfinite():
                    raise ValueError(
                        f"the network's outputs became NaN or infinite in round {number}. "
                        f"Try an lr below {self.lr:g}."
                    )
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            settling = batches("batch norm", _SETTLING_BATCHES)
            update_bn((as_input(network, x.to(self.device)) for x, _ in settling), network)
        network.eval()
