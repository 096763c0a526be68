"""Tables 2 and 3: dissociation co-complexity, plain and anchored, at `m` and at smaller sizes.

Decided before the run with balanced networks: the architectures are *alike* where their range is at
most a tenth of their mean, as for default networks. If the two kinds differ, the verdict is mixed.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from cocolib.cocomplexity.measures import dissociation
from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, MainResult, Row, TransformName
from cocolib.workflow.presets import Presets

_SMALLER_SIZES = (1, 2, 3, 5, 7, 8, 9, 10, 11, 12, 14, 17, 20, 30, 50, 100, 200, 500)


@dataclass(frozen=True)
class Column(trial.Trial):
    """One architecture's column of Tables 2 and 3, at `m` and at each smaller size of batch.

    All of it comes from one pass of the networks over the pool.
    """

    images: int | None = None
    """If given, the pool is cut to at most so many images, evenly spaced."""

    def run(self, device: str) -> list[Row]:
        """A row for each number of ``pairs`` in a batch, plain and ``anchored``."""
        space = self.space(device)
        pool = self.pool()
        step = math.ceil(len(pool) / self.images) if self.images else 1
        images = pool.images[::step]
        labels = pool.labels[::step]
        smaller_sizes = [size for size in reversed(_SMALLER_SIZES) if size < self.m]
        rows = []
        for size in (self.m, *smaller_sizes):
            options: dict[str, Any] = self.estimate_options() | {"m": size}
            for anchored in (False, True):
                estimate = dissociation(space, images, labels, anchored=anchored, **options)
                rows.append({"pairs": size, "anchored": anchored} | as_row(estimate))
        return rows

    def seconds(self) -> float:
        """Roughly how long it takes. No image of the pool is evaluated twice."""
        pool_size = self.images or len(self.pool())
        images_drawn = 4 * self.m * self.batches
        return self.cost(min(pool_size, images_drawn)) + self.batches / 20


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Tables 2 and 3. The preset ``full`` has the published size."""

    main = MainResult("value", label="dissociation co-complexity", where="pairs == m")
    also_varied = "anchored", "balanced"

    transforms: tuple[TransformName, ...] = ()
    """Accepted so that one sweep file serves every chapter; equations 7 and 8 use none."""

    balanced_images: Count | None = None
    """As a control, also run balanced networks, on a pool of at most so many images."""

    presets = Presets(full={"balanced_images": 1000})

    def units(self) -> list[Column]:
        """A column for each trial, and then the controls, unless a trial is itself balanced."""
        columns = [Column(**fields) for fields in self.trials()]
        if not self.balanced_images or any(column.balanced for column in columns):
            return columns
        controls = [replace(each, balanced=True, images=self.balanced_images) for each in columns]
        return columns + controls
