"""Table 1: invariance co-complexity, for each architecture and transform."""

import itertools
from dataclasses import dataclass, replace

from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Index, Row
from cocolib.workflow.presets import Presets


@dataclass(frozen=True)
class Cell(trial.Trial):
    tolerances = trial.Trial.tolerances | {"evaluations": 128}  # a near-tie may save a block

    transform: str

    def seconds(self) -> float:
        return self.cost(min(500, self.m * self.batches) + 0.04 * self.m * self.batches)

    def run(self, device: str) -> list[Row]:
        space = self.space(device)
        estimate = self.invariance(space, self.pool().images, self.transform_named(self.transform))
        return [{**as_row(estimate), "evaluations": space.evaluations}]


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    blank_batches: Index | None = None
    """Batches for the cells that the paper leaves blank: 0 skips them, None means `batches`."""

    presets = Presets(
        full={"blank_batches": 10},
    )

    def units(self) -> list[Cell]:
        cells = []
        blank = self.batches if self.blank_batches is None else self.blank_batches
        for fields, transform in itertools.product(self.trials(), self.transforms):
            cell = Cell(**fields, transform=transform)
            if trial.in_table_1(cell.architecture, transform):
                cells.append(cell)
            elif blank:
                cells.append(replace(cell, batches=min(blank, self.batches)))
        return cells
