"""A smooth random warp, as handwriting varies from one stroke to the next."""

import math
from dataclasses import KW_ONLY, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.checks import count
from cocolib.core.seeds import generator
from cocolib.data.resampling import Draws, Fill, Warp, fill_levels, resample


@dataclass(frozen=True)
class Elastic(Warp):
    """Move each point of a grid of `knots` x `knots` by up to `pixels` along each axis.

    The image follows by bicubic interpolation between the knots. It can also be turned by up to
    `degrees`, stretched along each axis and sheared by up to the share `stretch`, and moved by up
    to `shift` pixels. All draws are uniform, and new for each image. The image is resampled once,
    so this blurs less than a list of transforms does. What enters the frame is the image's own
    background, or `fill` if that is given.

    >>> x = torch.rand(3, 1, 28, 28)
    >>> torch.allclose(Elastic(0)(x), x, atol=1e-5), torch.allclose(Elastic(2)(x), x, atol=0.1)
    (True, False)
    """

    pixels: float = 2.0
    _: KW_ONLY
    knots: int = 5
    degrees: float = 0.0
    stretch: float = 0.0
    shift: float = 0.0
    fill: Fill = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", count(self.knots, "knots", least=2, most=1000))
        sizes = self.pixels, self.degrees, self.stretch, self.shift
        if not all(0 <= size < math.inf for size in sizes) or self.stretch >= 1:
            raise ValueError(f"{self!r} needs finite sizes from 0, and a stretch below 1")

    def draw(self, n: int, seed: int | None) -> Draws:
        """For each of n images: a linear map, the moves of the knots, and a shift."""
        rng = generator(seed)

        def up_to(size: float, *shape: int) -> Tensor:
            return size * (2 * torch.rand(n, *shape, generator=rng) - 1)

        angle = up_to(self.degrees).deg2rad()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(n, 2, 2)
        stretch = torch.eye(2) + up_to(self.stretch, 2, 2).triu()
        knots = up_to(self.pixels, 2, self.knots, self.knots)
        shift = up_to(self.shift, 1, 2)
        return turn @ stretch, knots, shift

    def move(self, images: Tensor, draws: Draws) -> Tensor:
        """Images in the standard form, each warped by its own row of the draws."""
        linear, knots, shift = draws
        n, _, height, width = images.shape
        field = F.interpolate(knots, (height, width), mode="bicubic", align_corners=True)
        half = torch.tensor([width / 2, height / 2])
        rows_and_columns = torch.cartesian_prod(torch.arange(height), torch.arange(width))
        points = rows_and_columns.flip(1) + 0.5 - half  # x and y, from the image's centre
        sources = points @ linear.mT + field.flatten(2).mT + shift
        grid = (sources / half).view(n, height, width, 2)
        return resample(images, grid, fill_levels(images, self.fill))
