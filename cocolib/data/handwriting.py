"""What we know of handwriting without any data: how digits are drawn, and how pens differ."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.checks import count
from cocolib.core.seeds import derive, generator
from cocolib.data.datasets import Dataset
from cocolib.data.elastic import Elastic
from cocolib.data.resampling import Draws, fill_levels

STYLES = (
    "50 22 16 49 76 72 50, 61 40 23 26 49 77 83 60 41, 40 23 27 49 77 73 51, "
    "50 33 37 49 67 62 50, 41 14 18 49 87 83 50 20, 42 25 38 68 85 71 40 22",
    "40 49, 50 54 49, 40 44 59, 50 49, 32 50/50 59, 40 49, 23 50/50 59/39 79, 31 40/40 49/29 69",
    "22 40 61 64 29/29 89, 22 40 61 65 38 18 17 36 68 89, 20 50 62 45 28 39 88, "
    "31 50 72 66 39 18 26 56 88, 10 70/70 19/19 89, 21 50 63 57 28 16 45 77 97, "
    "23 21 50 71 64 28/28 58 87, 30 61 63 37 18/18 47 78 97",
    "21 50 71 63 44/44 75 77 49 18, 20 70/70 34/34 65 77 49 18, 20 50 61 33/33 64 76 58 19, "
    "22 40 61 53 34/34 65 67 49 27, 30 60 62 44/44 66 58 29, 11 40 61 43 24/24 54 86 78 49 28",
    "20 15/15 85/60 69, 30 23 15 45 74/70 65 59, 50 16/16 86/50 59, 20 24 45 63/60 69, "
    "40 14 26 85/72 59, 10 15/15 65/61 69, 30 15/15 45 94/70 49, 21 24 35 64/70 64 69",
    "70 30/30 24/24 54 76 68 49 18, 80 31/31 34/34 65 67 49 28, 70 40 22 34 66 58 29 18, "
    "91 41/40 24/24 55 57 39 17, 80 30/30 23/23 64 77 59 29, 90 51 33 45 57 39 08, "
    "30 25/25 54 76 59 28/31 80",
    "60 32 26 39 68 76 55 27, 50 23 27 49 77 75 55 48, 40 23 26 48 77 85 64 46 49, "
    "70 43 27 39 58 56 36, 30 14 27 59 87 75 46 38, 60 33 27 49 77 65 46",
    "10 70/70 39, 11 41 70/70 54 49, 13 10/10 70/70 59, 10 70/70 39/25 75, 22 30 60 72 55 49, "
    "20 60/60 64 59, 12 21 71/71 55 39, 10 40 71 64 49",
    "61 40 21 33 66 68 49 28 36 63 71, 50 31 33 55 67 49 27 35 63 61 50, "
    "70 40 22 44 57 49 28 35 62 81, 40 22 44 62 40/44 27 49 67 44, 30 22 44 67 59 38 45 62 70, "
    "61 40 21 44 57 49 37 44 72",
    "61 40 22 24 44 62/61 65 59, 71 50 22 24 54 72/72 49, 61 40 21 23 44 62/61 66 49 28, "
    "60 31 14 35 63 61/61 64 69, 70 40 22 34 63 71/71 55 39, 62 50 21 14 45 73/61 74 79, "
    "60 30 12 24 53/60 64 59",
)
"""For each digit, some ways to write it, with commas between them and a slash between strokes.
A stroke runs through points of a 10 x 10 grid: 72 is column 7 of row 2. They are model-written."""

_SIDE = 28  # of an image, in pixels
_HEIGHT = 19.5  # of a digit, in pixels
_TREMBLE = 0.45  # the deviation of a point, in steps of the grid
_CATMULL_ROM = (0, 2, 0, 0), (-1, 0, 1, 0), (2, -5, 4, -1), (-1, 3, -3, 1)


def _curve(points: Tensor) -> Tensor:
    """Close points on a Catmull-Rom spline through `points`, which are shaped (n, points, 2)."""
    before = 2 * points[:, :1] - points[:, 1:2]
    after = 2 * points[:, -1:] - points[:, -2:-1]
    segments = torch.cat([before, points, after], 1).unfold(1, 4, 1)  # four points set each one
    steps = max(8, 24 // segments.shape[1])
    powers = torch.linspace(0, 1, steps + 1)[:, None] ** torch.arange(4)
    weights = powers @ torch.tensor(_CATMULL_ROM).float() / 2
    return torch.einsum("tk,nsck->nstc", weights, segments).flatten(1, 2)


def _write(style: str, n: int, rng: torch.Generator) -> Tensor:
    """Flat images of one style, each with its own trembling grid, width, slant and pen."""
    grid = torch.cartesian_prod(torch.arange(10), torch.arange(10))
    grid = grid + _TREMBLE * torch.randn(n, len(grid), 2, generator=rng)
    strokes = [[int(point) for point in stroke.split()] for stroke in style.split("/")]
    x, y = torch.cat([_curve(grid[:, stroke]) for stroke in strokes], 1).unbind(2)

    width = 0.7 + 0.7 * torch.rand(n, 1, generator=rng)
    slant = 0.1 + 0.2 * torch.randn(n, 1, generator=rng)
    radius = 0.7 + 1.2 * torch.rand(n, 1, 1, generator=rng) ** 1.5
    paths = torch.stack([width * x - slant * y, y], 2)

    extent = (paths.amax(1, True) - paths.amin(1, True)).amax(2, True)
    centred = paths - paths.mean(1, True)
    paths = centred * (_HEIGHT - 2 * radius) / extent + (_SIDE - 1) / 2

    pixels = torch.cartesian_prod(torch.arange(_SIDE), torch.arange(_SIDE)).flip(1).float()
    distance = torch.stack([torch.cdist(pixels, path).amin(1) for path in paths])
    return ((radius[:, 0] - distance) / 1.1 + 0.5).clamp(0, 1)


def drawn_digits(n: int = 10_000, *, seed: int = 0) -> Dataset:
    """Digits that a program draws from `STYLES`, white on black at 28 x 28. They are not MNIST's.

    The labels run from 0 to 9 and repeat, and each digit's styles take turns.

    >>> digits = drawn_digits(12)
    >>> tuple(digits.images.shape), digits.labels[8:].tolist()
    ((12, 1, 28, 28), [8, 9, 0, 1])
    """
    n = count(n, "n", most=10**5)
    images = torch.empty(n, _SIDE**2)
    rng = generator(seed, "drawn digits")
    for digit, text in enumerate(STYLES):
        styles = text.split(",")
        for turn, style in enumerate(styles):
            places = torch.arange(n)[digit::10][turn :: len(styles)]
            if len(places):
                images[places] = _write(style, len(places), rng)
    return Dataset("drawn digits", images.view(n, 1, _SIDE, _SIDE), torch.arange(n) % 10)


@dataclass(frozen=True)
class Pen(Elastic):
    """`Elastic`, and then another pen: strokes get thinner or thicker, unevenly.

    The ink is blurred, and cut at a level that is random for each image and each part of it.
    Ink is whatever differs from the background, so strokes may be light or dark.
    """

    def draw(self, n: int, seed: int | None) -> Draws:
        """`Elastic`'s draws, and then the level's change for each image and at 5 x 5 knots."""
        warp = super().draw(n, seed)
        rng = generator(None if seed is None else derive(seed, "pen"))
        overall = 2 * torch.rand(n, 1, 1, 1, generator=rng) - 1
        knots = 2 * torch.rand(n, 1, 5, 5, generator=rng) - 1
        return *warp, overall, knots

    def move(self, images: Tensor, draws: Draws) -> Tensor:
        """Images in the standard form, each warped and redrawn by its own row of the draws."""
        *warp, overall, knots = draws
        local = F.interpolate(knots, images.shape[2:], mode="bilinear", align_corners=True)
        level = 0.42 + 0.22 * overall + 0.2 * local

        paper = fill_levels(images, self.fill)
        contrast = _full_ink(images, paper)
        warped = super().move(images, tuple(warp))
        ink = (warped - paper) / contrast.where(contrast != 0, 1)
        return paper + contrast * _redrawn(ink, level)


def _full_ink(images: Tensor, paper: Tensor) -> Tensor:
    """Full ink less the paper, for each image and channel. It is negative for dark strokes.

    Full ink is the value that lies farthest from the paper. On black paper, with pixels from 0
    to 1, it is white.
    """
    lightest = images.amax((2, 3), keepdim=True)
    darkest = images.amin((2, 3), keepdim=True)
    farthest = torch.where(lightest - paper >= paper - darkest, lightest, darkest)
    on_black = ((paper == 0) & (darkest >= 0) & (lightest <= 1)).all(1, keepdim=True)
    return torch.where(on_black, 1, farthest - paper)


def _redrawn(ink: Tensor, level: Tensor) -> Tensor:
    """Ink from 0 to 1, blurred and then cut softly at a share `level` of its peak."""
    channels = ink.shape[1]
    taps = torch.tensor([1, 2, 1]) / 4
    kernel = taps.outer(taps).expand(channels, 1, 3, 3)
    blurred = F.conv2d(ink, kernel, padding=1, groups=channels)
    share = blurred / blurred.amax((1, 2, 3), keepdim=True).clamp(min=1e-6)
    strokes = (0.5 + 2.4 * (share - level)).clamp(0, 1)
    near_ink = (12 * blurred).clamp(0, 1)  # keeps blank paper blank where the level is low
    return strokes * near_ink
