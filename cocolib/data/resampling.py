"""What the library's transforms share: a draw for each image, and a background to fill with."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.contract.arrays import as_images

Fill = float | Sequence[float] | None
"""What enters the frame: one value, one for each channel, or None for each image's background."""

Draws = tuple[Tensor, ...]
"""The random choices of a transform. Each tensor has a row for each image."""


class Warp:
    """A random transform that draws first and moves the images second.

    The draws take little memory, so they can be made for many images that are moved in parts.
    """

    fill: Fill

    def __call__(
        self, images: Any, *, seed: int | None = None, channel_axis: int | None = None
    ) -> Tensor:
        """The transformed images, as float32 ``(n, channels, height, width)`` on the CPU.

        Args:
            images: A batch of images, with or without an axis for the channels.
            seed: The seed of the draws. With none, each call draws afresh.
            channel_axis: 1 or -1, for a shape that could have its channels first or last.
        """
        standard = as_images(images, channel_axis=channel_axis)
        return self.move(standard, self.draw(len(standard), seed))

    def draw(self, n: int, seed: int | None) -> Draws:
        """The random choices for n images."""
        raise NotImplementedError

    def move(self, images: Tensor, draws: Draws) -> Tensor:
        """Images in the standard form, each transformed by its own row of the draws."""
        raise NotImplementedError


def border(images: Tensor) -> Tensor:
    """The outermost pixels of each image, shaped (n, channels, pixels)."""
    top_and_bottom = images[:, :, [0, -1]].flatten(2)
    sides = images[..., [0, -1]].flatten(2)
    return torch.cat([top_and_bottom, sides], 2)


def fill_levels(images: Tensor, fill: Fill) -> Tensor:
    """The value that enters each image's frame, shaped (n, channels, 1, 1).

    With no `fill`, it is the median of that image's border in that channel.
    """
    n, channels = images.shape[:2]
    if fill is None:
        return border(images).median(2).values.view(n, channels, 1, 1)
    numbers = math.nan if isinstance(fill, str) else fill
    levels = torch.as_tensor(numbers, dtype=images.dtype).reshape(-1, 1, 1)
    if len(levels) not in (1, channels) or not levels.isfinite().all():
        raise ValueError(f"fill must be a finite number, or one for each channel; got {fill!r}")
    return levels.expand(n, channels, 1, 1)


def resample(images: Tensor, grid: Tensor, levels: Tensor, mode: str = "bilinear") -> Tensor:
    """Sample at the points of a grid, on which the images span [-1, 1] and `levels` lie beyond."""
    if not levels.any():
        return F.grid_sample(images, grid, mode, align_corners=False)
    return F.grid_sample(images - levels, grid, mode, align_corners=False).add_(levels)
