"""Table 1 many times over, each time with new networks and classes: do its orderings hold?

Decided before the recorded run. A comparison is the difference between two architectures within a
replicate. It is *lower* or *higher* if its Student interval excludes 0, at 95% for all the run's
comparisons together, by Bonferroni's correction. An ordering is judged on the default networks. It
is reproduced if all its comparisons are lower, undecided if none is lower or higher, not reproduced
if none is lower and some are higher, and otherwise mixed. Balanced networks are reported beside it.
"""

from dataclasses import dataclass

from cocolib.experiments.cocomplexity.shared import trial
from cocolib.workflow.base import Count, Row
from cocolib.workflow.presets import Presets


@dataclass(frozen=True)
class TableRow(trial.Trial):
    """One architecture under each transform. They share the networks, and the untouched images."""

    transforms: tuple[str, ...]

    def seconds(self) -> float:
        seen = min(self.m * self.batches, 300 if self.balanced else 120)
        return self.cost((len(self.transforms) + 1) * seen)

    def run(self, device: str) -> list[Row]:
        space = self.space(device)
        images = self.pool().images
        rows = []
        for name in self.transforms:
            estimate = self.invariance(space, images, self.transform_named(name))
            rows.append({"transform": name, "value": estimate.value})
        return rows


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    balanced_replicates: Count | None = None
    """Balanced networks, which take three times as long, get at most so many replicates."""
    blanks: bool = False
    """Also measure, on default networks, the cells that Table 1 leaves blank."""

    # A batch is an unbiased draw of its replicate's value, so one is enough.
    presets = Presets(
        every={"balanced": [False, True], "batches": 1},
        canary={"balanced": True, "m": 256},
        smoke={"replicates": 2, "n_networks": 4, "architectures": ["mlp", "cnn"]},
        quick={"replicates": 4, "n_networks": 30},
        full={"dataset": "mnist", "replicates": 20, "balanced_replicates": 20, "blanks": True},
    )

    def units(self) -> list[TableRow]:
        rows = [TableRow(**fields) for fields in self.rows()]
        for fields in self.trials() if self.blanks else ():
            names = [t for t in self.transforms if not trial.in_table_1(fields["architecture"], t)]
            if names and not fields["balanced"]:
                rows.append(TableRow(**fields, transforms=tuple(names)))
        most = self.balanced_replicates
        return [row for row in rows if not (row.balanced and most and row.replicate >= most)]
