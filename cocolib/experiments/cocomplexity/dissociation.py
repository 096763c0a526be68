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
from cocolib.workflow.base import Count, Row
from cocolib.workflow.presets import Presets

_SMALLER = (1, 2, 3, 5, 7, 8, 9, 10, 11, 12, 14, 17, 20, 30, 50, 100, 200, 500)


@dataclass(frozen=True)
class Column(trial.Trial):
    """Both tables and every size come from one pass of the networks over the pool."""

    images: int | None = None
    """If given, the pool is at most so many, evenly spaced."""

    def seconds(self) -> float:
        return (
            self.cost(min(self.images or len(self.pool()), 4 * self.m * self.batches))
            + self.batches / 20
        )

    def run(self, device: str) -> list[Row]:
        space = self.space(device)
        pool = self.pool()
        step = math.ceil(len(pool) / (self.images or len(pool)))
        images, labels = pool.images[::step], pool.labels[::step]
        smaller = [size for size in reversed(_SMALLER) if size < self.m]
        rows = []
        for size in (self.m, *smaller):
            for anchored in (False, True):
                options: dict[str, Any] = self.estimating() | {"m": size, "anchored": anchored}
                estimate = dissociation(space, images, labels, **options)
                rows.append({"pairs": size, "anchored": anchored, **as_row(estimate)})
        return rows


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    main = "value", "dissociation co-complexity", "pairs == m"
    also_varied = "anchored", "balanced"

    transforms: tuple[trial.TransformName, ...] = ()
    """Accepted so that one sweep file serves every chapter; equations 7 and 8 use none."""

    balanced_images: Count | None = None
    """As a control, also run balanced networks, on a pool of at most so many images."""

    presets = Presets(
        full={"balanced_images": 1000},
    )

    def units(self) -> list[Column]:
        columns = [Column(**fields) for fields in self.trials()]
        if self.balanced_images and not any(self.balanced or ()):
            columns += [replace(c, balanced=True, images=self.balanced_images) for c in columns]
        return columns
