"""Draw a batch from a pool: its inputs, its random signs and its pairs.

`measures` and `search` both draw here, so that one seed gives them the same batches.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cocolib.core.checks import choice
from cocolib.core.contract.arrays import UNSIGNED, as_images
from cocolib.core.contract.labels import class_groups
from cocolib.core.seeds import derive, generator
from cocolib.data import transforms
from cocolib.data.resampling import Warp
from cocolib.data.transforms import Transform
from cocolib.ensemble import Ensemble
from cocolib.ensemble.table import SignTable

PAIRS = "original", "exchangeable"
"""Whether a pair is ``(z, τ(z))``, as in the paper's section 4.1, or ``(τ(z), τ'(z))``."""

_MOST_PAIRS = 2**13  # that are held at once
_MOST_VALUES = 2**22  # in the inputs of those pairs


def batch_signs(seed: int, batch: int, m: int) -> tuple[torch.Generator, Tensor]:
    """A batch's generator, and the `m` random signs that it has drawn first."""
    rng = generator(seed, "batch", batch)
    return rng, 2 * torch.randint(2, (m,), generator=rng).float() - 1


class UnlikePairs:
    """Pairs of inputs from different classes, in a pool of n inputs with these labels."""

    def __init__(self, labels: Any, n: int) -> None:
        self._classes = class_groups(labels, n)
        self._sizes = self._classes.bincount()
        if len(self._sizes) < 2:
            raise ValueError(
                "dissociation pairs images of different classes, but all labels are equal"
            )
        self._by_class = self._classes.argsort(stable=True)
        self._starts = self._sizes.cumsum(0) - self._sizes
        self.effective_pool = min(n, 2 * (n - int(self._sizes.max())))
        """The pool's size for its error. Every pair has an input from outside the largest class."""

    def draw(self, rng: torch.Generator, m: int, *, anchored: bool) -> tuple[Tensor, Tensor]:
        """The indices of the first and of the second inputs. `anchored` pairs share their first."""
        n = len(self._classes)
        first = torch.randint(n, (1 if anchored else m,), generator=rng).expand(m)
        own_size = self._sizes[self._classes[first]]
        own_start = self._starts[self._classes[first]]
        # A place among the other classes' inputs, which then skips over the first's own class.
        uniform = torch.rand(m, generator=rng, dtype=torch.float64)
        place = (uniform * (n - own_size)).long()
        place = torch.where(place < own_start, place, place + own_size)
        return first, self._by_class[place]


class TransformedPool:
    """A pool of inputs under a transform, with the results in a form that the networks take.

    A transform gets standard images: float32, with their channels first. But where the inputs have
    not four axes, one of the user's own gets them as the networks do.
    """

    def __init__(
        self,
        space: Ensemble,
        inputs: Tensor,
        transform: Transform,
        *,
        pairs: str,
        channel_axis: int | None,
    ) -> None:
        self.inputs = inputs
        self.moves_both = choice("pairs", pairs, PAIRS) == "exchangeable"
        self._transform = transform
        _check_one_scale(space, inputs)
        convention = space.convention(inputs)
        self._dtype = convention.dtype
        self._channel_axis = space.channel_axis(inputs, channel_axis) if inputs.dim() == 4 else 1
        self._is_standard = inputs.dim() == 4 or isinstance(transform, Warp)
        if self._is_standard:
            self._source = as_images(inputs, channel_axis=self._channel_axis)
        else:
            self._source = convention.prepare(inputs)

    def picks(self, seed: int, size: int) -> Tensor:
        """The indices of the inputs from which this seed makes so many pairs."""
        return torch.randint(len(self.inputs), (size,), generator=generator(seed, "images"))

    def pairs_in_a_part(self) -> int:
        """How many pairs are transformed at once."""
        return max(1, min(_MOST_PAIRS, _MOST_VALUES // self.inputs[0].numel()))

    def parts(self, seed: int, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """So many pairs, a part at a time: the indices of their inputs, and those transformed.

        The second is shaped (pairs, sides, ...), with two sides if both are transformed, or one.
        """
        sides = 2 if self.moves_both else 1
        picks = self.picks(seed, size).split(self.pairs_in_a_part())
        repeated = [part.repeat_interleave(sides) for part in picks]
        moved = transforms.in_parts(
            self._transform, self._source, repeated, seed=derive(seed, "moves")
        )
        for part, images in zip(picks, moved, strict=True):
            yield part, self._as_given(images).reshape(len(part), sides, *self.inputs.shape[1:])

    def _as_given(self, moved: Tensor) -> Tensor:
        """Put standard images back in the layout of the pool, and the scale of the networks."""
        if not self._is_standard:
            return moved
        moved = moved.movedim(1, self._channel_axis)
        if self._dtype in UNSIGNED:
            return (moved.clamp(0, 1) * torch.iinfo(self._dtype).max).round().to(self._dtype)
        if self._dtype == torch.bool:
            return moved > 0.5
        return moved.to(self._dtype) if self._dtype == self.inputs.dtype else moved


def _check_one_scale(space: Ensemble, inputs: Tensor) -> None:
    if inputs.dtype not in UNSIGNED:
        return
    take_bytes = {space.convention(inputs, index).dtype in UNSIGNED for index in range(len(space))}
    if len(take_bytes) > 1:
        raise ValueError(
            "some of the networks take these images as bytes, and others as floats from 0 to 1, so "
            "no transformed image suits all. Measure the two kinds apart."
        )


class PairCounter:
    """One sample of pairs, on any span of which it counts each network's disagreements.

    A sample that fits in one part is transformed once. A larger one is transformed at each use.
    """

    def __init__(
        self, space: Ensemble, table: SignTable, pool: TransformedPool, seed: int, size: int
    ) -> None:
        self._space = space
        self._table = table
        self._pool = pool
        self._seed = seed
        self._size = size
        self._kept = list(pool.parts(seed, size)) if size <= pool.pairs_in_a_part() else None

    def __call__(self, networks: Tensor, span: slice) -> Tensor:
        """For each of these networks, the number of pairs in the span on which its sign changes."""
        start, stop, _ = span.indices(self._size)
        totals = np.zeros(len(networks), dtype=np.int64)
        passed = 0
        for picks, moved in self._kept or self._pool.parts(self._seed, self._size):
            wanted = slice(max(start - passed, 0), stop - passed)
            if wanted.start < min(wanted.stop, len(picks)):
                totals += self._disagreements(networks, picks[wanted], moved[wanted])
            passed += len(picks)
            if passed >= stop:
                break
        return torch.from_numpy(totals)

    def _disagreements(self, networks: Tensor, picks: Tensor, moved: Tensor) -> np.ndarray:
        signs = self._space.evaluate(networks, moved.flatten(0, 1)).numpy()
        if self._pool.moves_both:
            return (signs[:, ::2] != signs[:, 1::2]).sum(1)
        return (signs != self._table.signs(networks, picks).numpy()).sum(1)
