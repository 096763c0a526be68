"""How far is the best of many random networks from the supremum? Both, on the same batches.

Decided before the recorded run. Sampling is *near* the supremum in a cell if the search adds at
most 0.03. A ranking *survives* if the sampled and the searched values order a pair of
architectures alike, and the search separates that pair by more than 0.03. The verdict on rankings
uses a later rule, that of `supremum_findings.survival`, and reports this one beside it.
"""

from dataclasses import dataclass

from cocolib.cocomplexity import measures
from cocolib.cocomplexity.search import Search, check_memory
from cocolib.core.estimate import Estimate
from cocolib.core.rows import as_row
from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, MainResult, Row, dataset
from cocolib.workflow.presets import Presets

NO_TRANSFORM = ""
"""The ``transform`` of a cell that measures dissociation."""


@dataclass(frozen=True)
class Climb(trial.Trial):
    """A cell of Table 1, or with `NO_TRANSFORM` of Table 2: sampled, then searched twice."""

    tolerances = {"value": 0.02}

    transform: str
    steps: int

    def run(self, device: str) -> list[Row]:
        """A row for each number of steps ``climbed``: 0 for sampling, a quarter, and all."""
        by_steps = {0: self._sampled(device)}
        quarter = max(1, self.steps // 4)
        for steps in (quarter, self.steps):
            by_steps[steps] = self._searched(steps, device)
        measure = "invariance" if self.transform else "dissociation"
        return [
            {"measure": measure, "climbed": steps, **as_row(estimate)}
            for steps, estimate in by_steps.items()
        ]

    def _sampled(self, device: str) -> Estimate:
        """The measure as the paper estimates it, by the best of the random networks."""
        space = self.space(device)
        pool = self.pool()
        if self.transform:
            return self.invariance(space, pool.images, self.transform_named(self.transform))
        return measures.dissociation(space, pool.images, pool.labels, **self.estimate_options())

    def _searched(self, steps: int, device: str) -> Estimate:
        """The measure on the same batches, by gradient ascent from new weights."""
        search = Search(self.factory(), steps=steps, **self.options(device))
        pool = self.pool()
        if self.transform:
            move = self.transform_named(self.transform)
            return search.invariance(pool.images, move, channel_axis=1, **self.estimate_options())
        return search.dissociation(pool.images, pool.labels, **self.estimate_options())

    def seconds(self) -> float:
        """Roughly how long it takes. The shorter search adds a quarter."""
        return self.cost(1000) + 1.25 * self.search_cost(self.steps)


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Table 1, and the number of steps in a search."""

    main = MainResult("value", label="co-complexity", where="climbed == steps")
    counts = trial.Parameters.counts | {"steps": "step"}

    steps: Count

    presets = Presets(
        canary={
            "architectures": "mlp",
            "transforms": "rotation",
            "balanced": False,
            "steps": 12,
            "batches": 1,
            "m": 128,
        },
        smoke={"architectures": ["mlp", "cnn"], "transforms": "rotation", "steps": 4},
        quick={
            "architectures": ["mlp", "cnn"],
            "transforms": "rotation",
            "steps": 80,
            "m": 100,
            "batches": 2,
        },
        full={"dataset": "mnist", "steps": 400, "batches": 3},
        paper={"steps": 2000, "batches": 100},
    )

    def units(self) -> list[Climb]:
        """A unit for each cell that the paper's Tables 1 and 2 have."""
        for name in self.dataset:
            check_memory(dataset(name).images, self.m)
        return [
            Climb(**fields, transform=name, steps=self.steps)
            for fields in self.trials()
            for name in (*self.transforms, NO_TRANSFORM)
            if trial.in_table_1(fields["architecture"], name)
        ]
