"""The learner inside `certify`. It is handed the picked examples, and never the sample."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.core.contract.calling import Convention, Layout, channel_axis_for
from cocolib.core.contract.copying import snapshot
from cocolib.core.contract.labels import class_numbers
from cocolib.core.contract.networks import (
    batch_norms,
    check_factory,
    has_lazy_layers,
    start_training,
)
from cocolib.core.seeds import derive, seeded
from cocolib.data import transforms
from cocolib.data.transforms import Transform, Warp
from cocolib.models import fingerprints

_WEIGHT_DECAY = 0.05
_LABEL_SMOOTHING = 0.1
_WARM_UP = 0.1  # the share of a round in which the rate rises
_SETTLING_BATCHES = 16  # batch norm is fitted afresh to these, since its running means lag behind
_SEEDLESS = 0.1  # outputs that another seed moves by less than this share of their spread

Examples = tuple[Tensor, Tensor]
"""Inputs and their labels."""


@dataclass(frozen=True)
class Settings:
    """How each round trains: AdamW on smoothed labels, at a rate that rises to `lr` and falls."""

    augment: Sequence[Transform]
    channel_axis: int | None
    lr: float
    batch_size: int
    seed: int
    device: torch.device
    rehearsed: Examples | None = None
    """Examples that are part of the recipe. They take half of the places in a batch, on average."""


@contextlib.contextmanager
def _repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """Seed every generator, and keep to convolutions that give the same bits each time."""
    cudnn = torch.backends.cudnn
    with seeded(seed, device=device), contextlib.ExitStack() as undo:
        for switch, value in (("deterministic", True), ("benchmark", False)):
            undo.callback(setattr, cudnn, switch, getattr(cudnn, switch))
            setattr(cudnn, switch, value)
        yield


class Learner:
    """A `network` from the factory, and its training. `like` shows only the form of the inputs."""

    def __init__(self, factory: Callable[[], nn.Module], like: Tensor, settings: Settings) -> None:
        check_factory(factory, "For a trained network, use holdout_bound.")
        self._factory = factory
        self._settings = settings
        self._blank = torch.zeros_like(like[[0, -1]], device=settings.device)
        self.network, self._convention = self._make("start")
        self._check_trainable()
        if settings.rehearsed:
            labels = settings.rehearsed[1]
            class_numbers(labels, len(labels), self._convention.classes)

    @property
    def device(self) -> torch.device:
        """Where the network is."""
        return self._settings.device

    @torch.no_grad()
    def _make(self, purpose: str) -> tuple[nn.Module, Convention]:
        device = self._settings.device
        with _repeatable(device, derive(self._settings.seed, purpose)):
            network = snapshot(self._factory()).to(device)
            subject = network if has_lazy_layers(network) else snapshot(network)
            return network, Convention.of(subject, self._blank)

    def _check_trainable(self) -> None:
        trainable = [weight for weight in self.network.parameters() if weight.requires_grad]
        if not trainable:
            raise ValueError("the factory's network has no weights to train")
        if any(weight.dtype == torch.float16 for weight in trainable):
            raise ValueError(
                "the factory's network has float16 weights, in which AdamW's steps underflow. "
                "Make it in float32 or bfloat16, and use autocast in its forward for speed."
            )

    def fixed_weights(self) -> tuple[list[str], list[str]]:
        """The names of the weights that are the same for every seed: trainable, and frozen."""
        other, _ = self._make("another start")
        trainable: list[str] = []
        frozen: list[str] = []
        pairs = zip(self.network.named_parameters(), other.parameters(), strict=True)
        for (name, ours), theirs in pairs:
            is_plain = len(ours.unique()) <= 2  # as a gain of ones or an identity matrix is
            if torch.equal(ours, theirs) and not is_plain:
                (trainable if ours.requires_grad else frozen).append(name)
        return trainable, frozen

    def ignores_the_seed(self, inputs: Tensor) -> bool:
        """Whether the first network tells these inputs apart in the same way for another seed."""
        other, _ = self._make("another start")
        ours = self._first_logits(self.network, inputs).double()
        theirs = self._first_logits(other, inputs).double()
        difference = ours - theirs
        spread = (ours - ours.mean(0)).norm()
        return bool((difference - difference.mean(0)).norm() < _SEEDLESS * spread)

    @torch.no_grad()
    def _first_logits(self, network: nn.Module, inputs: Tensor) -> Tensor:
        prepared = self._convention.prepare(inputs).to(self._settings.device)
        with seeded(0, "fingerprint"):
            return self._convention.logits(snapshot(network), prepared)

    @torch.no_grad()
    def fingerprints(self, inputs: Tensor) -> dict[str, str]:
        """What tells this factory and this augmentation from others. Call it before training."""
        logits = self._first_logits(self.network, inputs)
        parts = logits, *self.network.parameters(), *self.network.buffers()
        return {
            "factory": " ".join(fingerprints.values(part.cpu()) for part in parts),
            "augment": fingerprints.values(self._augmented(inputs, "fingerprint")),
        }

    def _augmented(self, inputs: Tensor, *purpose: object) -> Tensor:
        """The inputs as the network gets them, after each transform in turn."""
        prepared = self._convention.prepare(inputs)
        for place, transform in enumerate(self._settings.augment):
            if isinstance(transform, Warp) and not prepared.is_floating_point():
                raise ValueError(
                    f"to be augmented, images must be floats; the network takes {prepared.dtype}"
                )
            seed = derive(self._settings.seed, "augment", place, *purpose)
            images = prepared.movedim(self._channel_axis, 1)
            moved = transforms.apply(transform, images, seed=seed).reshape(images.shape)
            prepared = moved.movedim(1, self._channel_axis).to(prepared.dtype)
        return prepared

    @functools.cached_property
    def _channel_axis(self) -> int:
        """The axis that a transform sees as the second. Inputs that are no images keep theirs."""
        blank = self._convention.prepare(self._blank)
        if blank.dim() != 4:
            return 1
        if self._convention.layout is not Layout.AS_GIVEN:
            return 1
        return channel_axis_for(snapshot(self.network), blank, self._settings.channel_axis)

    def _batches(self, picks: Examples, count: int, *purpose: object) -> Iterator[Examples]:
        """Batches as the network gets them, drawn with replacement by the global generator."""
        settings = self._settings
        draws = torch.randint(len(picks[1]), (count, settings.batch_size))
        for step, batch in enumerate(draws):
            inputs = picks[0][batch]
            labels = picks[1][batch]
            if settings.rehearsed:
                places = (torch.rand(len(batch)) < 0.5).nonzero()[:, 0]
                others = torch.randint(len(settings.rehearsed[1]), places.shape)
                inputs[places] = settings.rehearsed[0][others]
                labels[places] = settings.rehearsed[1][others]
            prepared = self._augmented(inputs, *purpose, step)
            yield prepared.to(settings.device), labels.to(settings.device)

    @torch.enable_grad()
    def train(self, picks: Examples, number: int, steps: int) -> None:
        """Round `number`. Only the network carries anything over from the round before."""
        settings = self._settings
        start_training(self.network)
        optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=_WEIGHT_DECAY)
        with _repeatable(settings.device, derive(settings.seed, "round", number)):
            batches = self._batches(picks, steps, "training", number)
            for step, (inputs, labels) in enumerate(batches):
                optimiser.param_groups[0]["lr"] = settings.lr * _rate_share((step + 0.5) / steps)
                logits = self._convention.logits(self.network, inputs)
                loss = F.cross_entropy(logits, labels, label_smoothing=_LABEL_SMOOTHING)
                if not loss.isfinite():
                    raise ValueError(
                        f"the network's outputs became NaN or infinite in round {number}. "
                        f"Try an lr below {settings.lr:g}."
                    )
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            self._settle(self._batches(picks, _SETTLING_BATCHES, "batch norm", number))
        self.network.eval()

    @torch.no_grad()
    def _settle(self, batches: Iterator[Examples]) -> None:
        """Set the statistics of each batch norm that is not frozen to their means over batches."""
        momenta = {norm: norm.momentum for norm in batch_norms(self.network) if norm.training}
        if not momenta:
            return
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None  # which asks for a plain mean
        for inputs, _ in batches:
            self._convention.logits(self.network, inputs)
        for norm, momentum in momenta.items():
            norm.momentum = momentum


def _rate_share(done: float) -> float:
    """The share of the highest learning rate, when this share of a round is done."""
    return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
