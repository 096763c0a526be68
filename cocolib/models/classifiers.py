"""Classifiers with ten outputs, for grey 28x28 images: the networks that the book certifies."""

import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cocolib.models.published import ARCHITECTURES

_SPREAD = 0.45  # the deviation of upright ink from the middle row, as a share of half the height
_DIRECTIONS = 8
_GLANCES = (8, 1.15), (-8, 1 / 1.15)  # degrees of turn, and how much narrower


class Upright(nn.Module):
    """Centre the ink, remove its slant and fix its height, by each image's own moments."""

    def forward(self, images: Tensor) -> Tensor:
        """Grey 28x28 images with light ink on black, resampled to the same shape."""
        ink = images[:, 0] / images.sum((2, 3))[..., None].clamp(min=1e-6)
        axis = (torch.arange(28).to(images) + 0.5) / 14 - 1

        def mean(values: Tensor) -> Tensor:
            return (ink * values).sum((1, 2), keepdim=True)

        x = mean(axis)
        y = mean(axis[:, None])
        variance = mean((axis[:, None] - y) ** 2) + 1e-4
        slant = mean((axis[:, None] - y) * (axis - x)) / variance
        zoom = variance.sqrt() / _SPREAD
        matrix = torch.cat([zoom, zoom * slant, x, torch.zeros_like(x), zoom, y], 1).view(-1, 2, 3)
        grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, align_corners=False)


class Edges(nn.Module):
    """How steeply the image rises in each of eight directions, at half the resolution."""

    def forward(self, images: Tensor) -> Tensor:
        """From grey images to maps shaped (n, 8, height / 2, width / 2)."""
        sobel = images.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4
        angles = torch.arange(_DIRECTIONS).to(images).view(-1, 1, 1, 1) * 2 * torch.pi / _DIRECTIONS
        slopes = F.conv2d(images, angles.cos() * sobel + angles.sin() * sobel.T, padding=1)
        return F.avg_pool2d(slopes.relu().contiguous(memory_format=torch.channels_last), 2)


class Shading(Edges):
    """`Edges` and the brightness, at full contrast. Square roots bring out faint cloth."""

    def forward(self, images: Tensor) -> Tensor:
        """From grey images to nine maps of half their size. The last is the brightness."""
        brightest = images.amax((2, 3), keepdim=True).clamp(min=1e-3)
        lifted = (images / brightest).clamp(min=0).sqrt()
        maps = torch.cat([super().forward(lifted).sqrt(), F.avg_pool2d(lifted, 2)], 1)
        return maps.contiguous(memory_format=torch.channels_last)


def _layer(before: int, after: int) -> list[nn.Module]:
    """A 3x3 convolution between so many channels, and its batch norm."""
    return [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]


def _small_cnn(maps: int, width: int) -> list[nn.Module]:
    """Two convolutions and two dense layers, for so many maps of 14x14."""
    return [
        *_layer(maps, width),
        nn.MaxPool2d(2),
        nn.ReLU(),
        *_layer(width, 2 * width),
        nn.MaxPool2d(3, 2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(2 * width * 3 * 3, 4 * width, bias=False),
        nn.BatchNorm1d(4 * width),
        nn.ReLU(),
        nn.Linear(4 * width, 10),
    ]


def strokes(width: int = 40) -> nn.Module:
    """For handwriting: two fixed layers, `Upright` and `Edges`, and then a small CNN."""
    return nn.Sequential(Upright(), Edges(), *_small_cnn(_DIRECTIONS, width))


def _glance(images: Tensor, degrees: float, squeeze: float) -> Tensor:
    """The images turned by so many degrees, and made so many times narrower."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    matrix = images.new_tensor([[squeeze * cos, -sin, 0], [sin, cos, 0]])
    grid = F.affine_grid(matrix[None], [1, *images.shape[1:]], align_corners=False)
    return F.grid_sample(images, grid.expand(len(images), -1, -1, -1), align_corners=False)


class _Glances(nn.Sequential):
    def forward(self, images: Tensor) -> Tensor:
        views = [images]
        if not self.training:
            views += [_glance(images, degrees, squeeze) for degrees, squeeze in _GLANCES]
        outputs = list(map(super().forward, views))
        return torch.stack(outputs).mean(0)


def glances(width: int = 40) -> nn.Module:
    """`strokes`, which in evaluation mode averages its outputs over three views of the image.

    They are the image itself, and two that are turned and stretched a little in opposite ways.
    """
    return _Glances(*strokes(width).children())


def shapes(width: int = 40) -> nn.Module:
    """For photographs: the fixed layer `Shading`, and then the small CNN of `strokes`."""
    maps = _DIRECTIONS + 1
    return nn.Sequential(Shading(), nn.BatchNorm2d(maps), *_small_cnn(maps, width))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_layer(width, width), nn.ReLU(), *_layer(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.branch(x)).relu()


def _stage(before: int, after: int) -> list[nn.Module]:
    return [*_layer(before, after), nn.MaxPool2d(2), nn.ReLU(), _Residual(after)]


def resnet(width: int = 12) -> nn.Module:
    """Two stages, each a convolution, a pooling and a residual block."""
    return nn.Sequential(
        *_stage(1, width),
        *_stage(width, 2 * width),
        nn.AvgPool2d(3, 2),
        nn.Flatten(),
        nn.Linear(2 * width * 3 * 3, 10),
    )


def _ten_outputs(architecture: str) -> nn.Module:
    """One of Table 4's networks, with a new last layer of ten outputs."""
    *body, last = ARCHITECTURES[architecture]().children()
    features = last.get_parameter("weight").shape[1]
    return nn.Sequential(*body, nn.Linear(features, 10)).eval()


CLASSIFIERS: dict[str, Callable[[], nn.Module]] = {
    "strokes": strokes,
    "glances": glances,
    "shapes": shapes,
    "resnet": resnet,
    **{name: functools.partial(_ten_outputs, name) for name in ARCHITECTURES},
}
"""The classifiers by name. The networks of Table 4 get ten outputs in place of two."""
