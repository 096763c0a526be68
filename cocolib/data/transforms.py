"""The four transforms of "Co-complexity", with one random draw for each image.

``Rotation()`` has the paper's range, ``Rotation(10, 20)`` another, and ``Rotation(90)`` one value.
The paper gives only the ranges. Here the parameter is uniform on its range, a transform acts about
the centre of the image, and pixels are interpolated bilinearly. ``interpolation="nearest"`` copies
pixels, and so does not blur.

What enters the frame is each image's own background: the median of its border, channel by channel.
To fill every image alike, give `fill`: one value, or one for each channel.

With ``back=True`` a transform goes there and back again. That is its control: the image ends where
it began, but is blurred by two resamplings, and has lost whatever left the frame.

>>> x = torch.rand(3, 1, 28, 28)
>>> torch.allclose(Rotation(90)(x), x.rot90(1, (2, 3)), atol=1e-5)
True
>>> torch.allclose(Rotation(90, back=True)(x), x, atol=1e-5)
True
"""

import copy
import math
import random
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cocolib.core.checks import choice
from cocolib.core.contract.arrays import UNSIGNED, as_images, as_inputs, as_tensor, unit_scale
from cocolib.core.seeds import generator, seeded
from cocolib.data.elastic import Elastic as Elastic
from cocolib.data.readers import check_size
from cocolib.data.resampling import Draws, Fill, Warp, border, fill_levels, resample

Transform = Callable[[Tensor], Tensor]
_AnyTransform = TypeVar("_AnyTransform")
_Entries = tuple[Tensor | float, ...]


@dataclass(eq=False, repr=False)
class Affine(Warp):
    """An affine map of the plane with one parameter, drawn uniformly from `low` to `high`."""

    published: ClassVar[tuple[float, float]]
    allowed = (-math.inf, math.inf)

    low: Any = None
    high: Any = None
    """Floats, once the transform is made."""
    _: KW_ONLY
    fill: Fill = None
    interpolation: str = "bilinear"
    back: bool = False

    def __post_init__(self) -> None:
        self.interpolation = choice("interpolation", self.interpolation, ("bilinear", "nearest"))
        if self.high is None:
            self.high = self.published[1] if self.low is None else self.low
        if self.low is None:
            self.low = self.published[0]
        self.low = float(self.low)
        self.high = float(self.high)
        least, most = self.allowed
        if not (least <= self.low <= self.high <= most and math.isfinite(self.high - self.low)):
            raise ValueError(
                f"{self!r} needs a finite range with low <= high, within [{least:g}, {most:g}]"
            )

    def __repr__(self) -> str:
        fill = "" if self.fill is None else f", fill={self.fill}"
        how = "" if self.interpolation == "bilinear" else f", interpolation={self.interpolation!r}"
        back = ", back=True" if self.back else ""
        return f"{type(self).__name__}({self.low:g}, {self.high:g}{fill}{how}{back})"

    def _source(self, t: Tensor, spare: Tensor) -> _Entries:
        """The 2x3 matrix, row by row, from a pixel (x right, y down) to the point that it shows.

        Args:
            t: Each image's parameter.
            spare: A second draw for each image, uniform on [0, 1].
        """
        raise NotImplementedError

    def draw(self, n: int, seed: int | None) -> Draws:
        """A 2x3 matrix for each of n images."""
        uniform, spare = torch.rand(2, n, generator=generator(seed), dtype=torch.float64)
        entries = self._source(self.low + (self.high - self.low) * uniform, spare)
        columns = [torch.zeros_like(spare) + entry for entry in entries]
        return (torch.stack(columns, 1).view(n, 2, 3),)

    def move(self, images: Tensor, draws: Draws) -> Tensor:
        """Images in the standard form, each mapped by its own matrix."""
        (matrices,) = draws
        levels = fill_levels(images, self.fill)
        there = self._mapped(images, matrices, levels)
        if not self.back:
            return there
        inverse = matrices[..., :2].inverse()
        return_shift = -inverse @ matrices[..., 2:]
        return self._mapped(there, torch.cat([inverse, return_shift], 2), levels)

    def _mapped(self, images: Tensor, matrices: Tensor, levels: Tensor) -> Tensor:
        height, width = images.shape[2:]
        half = torch.tensor([width / 2, height / 2, 1], dtype=torch.float64)
        on_grid = matrices * half / half[:2, None]  # from pixels to the grid's [-1, 1]
        grid = _affine_grid(on_grid.float(), height, width)
        return resample(images, grid, levels, self.interpolation)


def _affine_grid(matrices: Tensor, height: int, width: int) -> Tensor:
    """What ``F.affine_grid`` gives, but faster, since all images share one list of pixels."""
    identity = torch.eye(2, 3, dtype=matrices.dtype, device=matrices.device)
    centres = F.affine_grid(identity[None], [1, 1, height, width], align_corners=False)
    homogeneous = F.pad(centres.view(height * width, 2), (0, 1), value=1)
    points = matrices.flatten(0, 1) @ homogeneous.T
    return points.view(len(matrices), 2, height, width).movedim(1, 3)


class Rotation(Affine):
    """An anticlockwise turn, in degrees."""

    published = (0, 180)

    def _source(self, t: Tensor, spare: Tensor) -> _Entries:
        cos = t.deg2rad().cos()
        sin = t.deg2rad().sin()
        return cos, -sin, 0, sin, cos, 0


class Scale(Affine):
    """Enlargement by a factor."""

    published = (0.7, 1.2)
    allowed = (1e-3, 1e3)

    def _source(self, t: Tensor, spare: Tensor) -> _Entries:
        return 1 / t, 0, 0, 0, 1 / t, 0


class Shear(Affine):
    """A horizontal shear that leans upright lines to the right, by an angle in degrees.

    A row moves by its height above the centre times the tangent of the angle. Near 90° nearly all
    rows leave the frame, and at 90° an image of even height is blank.
    """

    published = (0, 90)
    allowed = (-90, 90)

    def _source(self, t: Tensor, spare: Tensor) -> _Entries:
        return 1, t.deg2rad().tan().clamp(-1e5, 1e5), 0, 0, 1, 0


@dataclass(eq=False, repr=False)
class Translation(Affine):
    """A shift by a distance in pixels.

    Its `direction`, in degrees anticlockwise from the right, is random unless given.
    """

    published = (0.5, 4)

    direction: float | None = field(default=None, kw_only=True)

    def _source(self, t: Tensor, spare: Tensor) -> _Entries:
        degrees = 360 * spare if self.direction is None else torch.full_like(t, self.direction)
        return 1, 0, -t * degrees.deg2rad().cos(), 0, 1, t * degrees.deg2rad().sin()


TRANSFORMS: dict[str, type[Affine]] = {
    "rotation": Rotation,
    "scale": Scale,
    "shear": Shear,
    "translation": Translation,
}
"""The transforms, by name."""


def background(images: Tensor) -> list[float]:
    """One `fill` for all these images: each channel's median over all their borders."""
    by_channel = border(images).transpose(0, 1).flatten(1)
    return by_channel.median(1).values.tolist()


def with_fill(transform: _AnyTransform, fill: Fill) -> _AnyTransform:
    """A copy of one of our transforms with this fill, unless it has one. Any other, as it is.

    >>> with_fill(Rotation(90), 0), with_fill(Rotation(90, fill=1), 0)
    (Rotation(90, 90, fill=0), Rotation(90, 90, fill=1))
    """
    if not isinstance(transform, Warp) or transform.fill is not None:
        return transform
    filled = copy.copy(transform)
    object.__setattr__(filled, "fill", fill)  # Elastic is frozen
    return filled


def apply(transform: Transform, images: Tensor, *, seed: int) -> Tensor:
    """Apply any transform to a batch, seeded, with a draw for each example.

    Our own transforms take images that have their channels first. Any other callable gets
    examples of any shape and type as they are, and must keep their shape. It gets batches of one,
    because torchvision's random transforms draw once for each call.
    """
    (moved,) = in_batches(transform, [images], len(images), seed=seed)
    return moved


def in_parts(
    transform: Transform, pool: Tensor, parts: Sequence[Tensor], *, seed: int
) -> Generator[Tensor, None, None]:
    """What `apply` gives for the pool's examples with these indices, a part at a time."""
    batches = (pool.index_select(0, part) for part in parts)
    yield from in_batches(transform, batches, sum(map(len, parts)), seed=seed)


def in_batches(
    transform: Transform, batches: Iterable[Tensor], n: int, *, seed: int
) -> Iterator[Tensor]:
    """Batches that have n examples in all, transformed as if they were one."""
    if isinstance(transform, type) or not callable(transform):
        raise ValueError(
            f"transform must map images to images, as Rotation(0, 180) does; got {transform!r}"
        )
    if not isinstance(transform, Warp):
        yield from _by_any_callable(transform, batches, seed)
    elif type(transform).__call__ is Warp.__call__:
        draws = transform.draw(n, seed)
        done = 0
        for batch in batches:
            own_draws = tuple(rows[done : done + len(batch)] for rows in draws)
            done += len(batch)
            yield transform.move(as_images(batch, channel_axis=1), own_draws)
    else:
        yield from _by_own_call(transform, batches, n, seed)


def _by_own_call(transform: Warp, batches: Iterable[Tensor], n: int, seed: int) -> Iterator[Tensor]:
    """A user's subclass with a ``__call__`` of its own draws for all the images at once."""
    held = []
    for batch in batches:
        check_size((n, *batch.shape[1:]), f"{transform!r} takes all the images at once, and so")
        held.append(as_images(batch, channel_axis=1))
    yield from transform(torch.cat(held), seed=seed).split([len(batch) for batch in held])


def _by_any_callable(
    transform: Transform, batches: Iterable[Tensor], seed: int
) -> Iterator[Tensor]:
    """The generators go on from one batch to the next, but are given back in between."""
    states = None
    for batch in batches:
        with seeded(seed), torch.no_grad():
            if states is not None:
                states.restore()
            moved = _one_by_one(transform, as_tensor(batch, "images"))
            states = _GeneratorStates()
        yield moved


class _GeneratorStates:
    """Where the generators of a `seeded` block have got to."""

    def __init__(self) -> None:
        self._torch = torch.get_rng_state()
        self._numpy = np.random.get_state()
        self._python = random.getstate()
        self._ours = generator(None).get_state()

    def restore(self) -> None:
        torch.set_rng_state(self._torch)
        np.random.set_state(self._numpy)
        random.setstate(self._python)
        generator(None).set_state(self._ours)


def _one_by_one(transform: Transform, batch: Tensor) -> Tensor:
    results = []
    for example in batch.clone().split(1):  # a copy, since a transform may work in place
        result = as_tensor(transform(example), "the transform's result")
        if result.shape != example.shape:
            raise ValueError(
                f"the transform must keep the shape {tuple(example.shape)}; it returned "
                f"{tuple(result.shape)}"
            )
        results.append(result.clone())  # it may also use its result's memory again
    moved = as_inputs(torch.cat(results), "the transform's results")
    if not batch.is_floating_point():
        return moved
    if moved.dtype in UNSIGNED:
        moved = unit_scale(moved)
    return moved.to(batch.dtype)
