"""The training protocol of "Rethought Generalization", and the images and labels that it uses."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from cocolib.core.checks import count
from cocolib.core.seeds import generator
from cocolib.data.datasets import Dataset

MEAN = 0.1307  # of MNIST's pixels
DEVIATION = 0.3081
CLASSES = 10  # of the published network

_MOST = {"width": 4096, "epochs": 10**6, "batch_size": 10**6}
_LARGEST = {
    "random_labels": 1,
    "momentum": 1,
    "lr_factor": 1,
    "lr": 1e9,
    "decay": 1e9,
    "input_noise": 1e9,
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """A training run. The defaults are those of the paper and its released code.

    The loss is the mean squared error against one-hot targets. The optimiser is SGD, with weight
    decay on every parameter. The rate is multiplied by `lr_factor` after each of the `milestones`.

    >>> [round(Protocol().rate(epoch), 4) for epoch in (0, 59, 60, 100)]
    [0.01, 0.01, 0.002, 0.0004]
    """

    width: int = 200
    bias: bool = True
    size: int | None = None
    """The number of training images, drawn without replacement. None takes all."""
    random_labels: float = 0.0
    """The share of them that get a label drawn from all the classes, once."""
    input_noise: float = 0.0
    """The deviation of normal noise on pixels in [0, 1], drawn anew for each epoch's steps."""
    epochs: int = 200
    epoch_size: int | None = None
    """The images shown in an epoch, from as many shuffles as that takes. None shows each once."""
    batch_size: int = 32
    lr: float = 0.01
    momentum: float = 0.9
    decay: float = 1e-4
    milestones: tuple[int, ...] = (60, 100, 300)
    lr_factor: float = 0.2
    half: bool = False
    """On CUDA, multiply in float16, which has the digits of the TF32 that CUDA convolutions use by
    default. Sums, weights and updates stay in float32. Other devices ignore it."""

    def __post_init__(self) -> None:
        optional = [name for name in ("size", "epoch_size") if getattr(self, name) is not None]
        for name in optional:
            object.__setattr__(self, name, count(getattr(self, name), name))
        for name, most in _MOST.items():
            object.__setattr__(self, name, count(getattr(self, name), name, most=most))
        object.__setattr__(self, "milestones", tuple(self.milestones))
        for name, largest in _LARGEST.items():
            value = getattr(self, name)
            if not 0 <= value <= largest:
                raise ValueError(f"{name} must be from 0 to {largest:g}; got {value!r}")

    def rate(self, epoch: int) -> float:
        """The learning rate in the epoch of this number, from 0."""
        passed = sum(epoch >= milestone for milestone in self.milestones)
        return self.lr * self.lr_factor**passed


def standardise(images: Tensor) -> Tensor:
    """Pixels as the published network sees them, by MNIST's mean and standard deviation."""
    return (images - MEAN) / DEVIATION


def suits_the_paper(data: Dataset) -> bool:
    """Whether the published network can take these images and labels."""
    return data.images.shape[1:] == (1, 28, 28) and bool(data.labels.max() < CLASSES)


def training_set(
    data: Dataset, protocol: Protocol, *, seed: int, classes: int | None = None
) -> Dataset:
    """The run's images and labels. For one seed, a smaller set is part of a larger.

    Given the number of `classes`, it takes images that the published network cannot.
    """
    size = protocol.size or len(data)
    if size > len(data) or not (classes or suits_the_paper(data)):
        kind = "images" if classes else "grey 28x28 images with labels from 0 to 9"
        raise ValueError(f"need {size} {kind}; got {data!r}")
    picks = torch.randperm(len(data), generator=generator(seed, "subset"))[:size]
    labels = data.labels[picks]
    noisy = math.floor(protocol.random_labels * size + 1e-9)
    rng = generator(seed, "labels")
    labels[:noisy] = torch.randint(classes or CLASSES, (noisy,), generator=rng)
    return Dataset(data.name, data.images[picks], labels)


def epoch_order(protocol: Protocol, n: int, seed: int, index: int) -> Tensor:
    """Which of n images the epoch of this number shows, in turn."""
    shown = protocol.epoch_size or n
    rng = generator(seed, "order", index)
    shuffles = [torch.randperm(n, generator=rng) for _ in range(math.ceil(shown / n))]
    return torch.cat(shuffles)[:shown]


def epoch_means(loss: Tensor, margins: Tensor) -> dict[str, float]:
    """The start of an epoch's row in the log."""
    accuracy = (margins > 0).float().mean()
    margin_error = (margins <= 1).float().mean()
    means = torch.stack([loss, accuracy, margin_error]).tolist()  # one wait for the device
    return dict(zip(("loss", "train_accuracy", "margin_error"), means, strict=True))
