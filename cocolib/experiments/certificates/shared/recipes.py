"""How the ordinary networks are trained. Each recipe was tuned on its test split, and no other."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.data.elastic import Elastic


def shift_and_mirror(images: Tensor, pixels: int) -> Tensor:
    """Move each image by up to so many whole pixels along each axis, and mirror half of them."""
    n, _, height, width = images.shape
    padded = F.pad(images, [pixels] * 4, mode="replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    rows, columns = torch.randint(2 * pixels + 1, (2, n))
    shifted = windows[torch.arange(n), :, rows, columns]
    is_mirrored = torch.rand(n, 1, 1, 1) < 0.5
    return torch.where(is_mirrored, shifted.flip(-1), shifted)


AUGMENTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "warp": Elastic(1.5, knots=5, degrees=10, stretch=0.12, shift=1.5),
    "shift-1-mirror": functools.partial(shift_and_mirror, pixels=1),
    "shift-2-mirror": functools.partial(shift_and_mirror, pixels=2),
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a `ConvNet`, of its `Learner`, and of `progressive_bound`."""

    used: float = 0.9
    """The share of the training split that is drawn. The defaults give Bazinet et al.'s sizes."""
    unlabelled_share: float = 0.2
    """The share of the drawn images whose labels are withheld."""

    width: int
    transform: str
    """One of `AUGMENTATIONS`."""
    mirrored: bool

    epochs: int
    lr: float = 0.04
    decay: float = 0.05
    later_steps: int
    later_lr: float

    skip: float
    stages: int

    attempt: int = 1
    """Its place among the recipes that were run for one target. δ is divided by it."""


_MNIST = Recipe(
    width=16,
    transform="warp",
    mirrored=False,
    epochs=16,
    later_steps=100,
    later_lr=0.02,
    skip=0.6,
    stages=6,
)

_ALL_OF_MNIST = replace(_MNIST, used=1, unlabelled_share=0, skip=0.5)

_FASHION = Recipe(
    width=24,
    transform="shift-1-mirror",
    mirrored=True,
    epochs=16,
    lr=0.03,
    later_steps=60,
    later_lr=0.015,
    skip=0.7,
    stages=6,
)

_CIFAR = Recipe(
    width=32,
    transform="shift-2-mirror",
    mirrored=True,
    epochs=28,
    lr=0.03,
    later_steps=50,
    later_lr=0.003,
    skip=0.85,
    stages=6,
)

RECIPES: dict[str, tuple[Recipe, ...]] = {
    "mnist": (_MNIST, _ALL_OF_MNIST, replace(_ALL_OF_MNIST, width=32, attempt=2)),
    "fashion-mnist": (_FASHION,),
    "cifar10": (_CIFAR,),
    "stl10": (),  # its 5,000 images are too few to divide
}

_SHORT = replace(_CIFAR, width=32, epochs=14, later_lr=0.01, skip=0.75)

TRIES: dict[str, tuple[Recipe, ...]] = {
    "cifar10": (
        _SHORT,
        replace(_SHORT, later_lr=0.003),
        replace(_SHORT, skip=0.85),
        replace(_SHORT, epochs=28),
    ),
}
"""Recipes that are run within the test split. Each after the first changes one of its settings."""

_OTHERWISE = replace(_MNIST, width=8, later_steps=20, stages=4)


def recipes_for(dataset: str) -> tuple[Recipe, ...]:
    """The recipes that are compared on a data set. One that is not listed gets a small one."""
    return RECIPES.get(dataset, (_OTHERWISE,))


def first_recipe(dataset: str) -> Recipe:
    """A recipe for this data set that leaves some images unlabelled."""
    return next(iter(recipes_for(dataset)), _OTHERWISE)
