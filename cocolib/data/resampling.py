"""Sample images on a grid, and fill in what lies outside them."""

import math
import warnings
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Fill = float | Sequence[float] | None
"""The background: one value, or one for each channel. None is 0, and warns if that is wrong."""


def resample(images: Tensor, grid: Tensor, fill: Fill, mode: str = "bilinear") -> Tensor:
    """Samples at the points of a grid, on which the images span [-1, 1]."""
    if fill is None:
        border = torch.cat([images[:, :, [0, -1]].flatten(), images[..., [0, -1]].flatten()])
        if border.median().abs() > 0.05 * images.abs().max() and grid.abs().max() > 1:
            warnings.warn(
                "The transform fills the corners with 0, which is not these images' border, so a "
                "network may answer to the corners. Give it their background, as in fill=1.0.",
                stacklevel=3,
            )
        return F.grid_sample(images, grid, mode, align_corners=False)
    numbers = math.nan if isinstance(fill, str) else fill
    level = torch.as_tensor(numbers, dtype=images.dtype).reshape(-1, 1, 1)
    if len(level) not in (1, images.shape[1]) or not level.isfinite().all():
        raise ValueError(f"fill must be a finite number, or one for each channel; got {fill!r}")
    return F.grid_sample(images - level, grid, mode, align_corners=False) + level
