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

    def run(self, device: str) -> list[Row]:
        """A row for each transform. It has no error, since that is taken over the replicates."""
        space = self.space(device)
        images = self.pool().images
        rows = []
        for name in self.transforms:
            estimate = self.invariance(space, images, self.transform_named(name))
            rows.append({"transform": name, "value": estimate.value})
        return rows

    def seconds(self) -> float:
        """Roughly how long it takes. Default networks are dropped sooner, as most are constant."""
        images_seen = min(self.m * self.batches, 300 if self.balanced else 120)
        return self.cost((len(self.transforms) + 1) * images_seen)


@dataclass(frozen=True, kw_only=True)
class Parameters(trial.Parameters):
    """The parameters of Table 1, by default with both kinds of network and with replicates."""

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
        full={"replicates": 20, "balanced_replicates": 20, "blanks": True},
    )

    def units(self) -> list[TableRow]:
        """A row of the table for each trial, and then the rows that fill its blanks."""
        rows = [TableRow(**fields) for fields in self.trials_with_transforms()]
        if self.blanks:
            rows += self._blank_rows()
        limit = self.balanced_replicates or self.replicates
        return [row for row in rows if not row.balanced or row.replicate < limit]

    def _blank_rows(self) -> list[TableRow]:
        rows = []
        for fields in self.trials():
            architecture = fields["architecture"]
            blanks = [name for name in self.transforms if not trial.in_table_1(architecture, name)]
            if blanks and not fields["balanced"]:
                rows.append(TableRow(**fields, transforms=tuple(blanks)))
        return rows
