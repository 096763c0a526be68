"""Table 1: invariance co-complexity, for each architecture and transform.

Each `Cell` computes one number of the table. ``invariance_findings.py`` puts the numbers beside the
published ones and judges them, and the chapter ``cocomplexity/invariance`` draws them.
"""

import itertools
from dataclasses import dataclass, replace

from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Index, Row
from cocolib.workflow.presets import Presets

# For the estimate of time: what a typical network is evaluated on.
_PAIRS_BEFORE_PRUNING = 500
_SHARE_NOT_PRUNED = 0.04


@dataclass(frozen=True)
class Cell(trial.Trial):
    """One cell of Table 1: the networks of one architecture, under one transform."""

    tolerances = trial.Trial.tolerances | {"evaluations": 128}  # a near-tie may save a block

    transform: str

    def run(self, device: str) -> list[Row]:
        """One row: the estimate with its errors, and how often a network was run on an image."""
        space = self.space(device)
        images = self.pool().images
        move = self.transform_named(self.transform)
        estimate = self.invariance(space, images, move)
        return [as_row(estimate) | {"evaluations": space.evaluations}]

    def seconds(self) -> float:
        """Roughly how long it takes. Most networks are dropped early, as they hold no maximum."""
        pairs = self.m * self.batches
        return self.cost(min(_PAIRS_BEFORE_PRUNING, pairs) + _SHARE_NOT_PRUNED * pairs)


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Table 1. The parent's preset ``full`` has the published size."""

    blank_batches: Index | None = None
    """Batches for the cells that the paper leaves blank: 0 skips them, None means `batches`."""

    presets = Presets(full={"blank_batches": 10})

    def units(self) -> list[Cell]:
        """A cell for each trial and transform."""
        blank_batches = self.batches
        if self.blank_batches is not None:
            blank_batches = min(self.blank_batches, self.batches)

        cells = []
        for fields, transform in itertools.product(self.trials(), self.transforms):
            cell = Cell(**fields, transform=transform)
            if trial.in_table_1(cell.architecture, transform):
                cells.append(cell)
            elif blank_batches > 0:
                cells.append(replace(cell, batches=blank_batches))
        return cells
