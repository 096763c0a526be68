"""A control for Figure 5, in which every batch size takes as many steps.

Decided before the recorded runs, for means over the seeds: equal steps explain Figure 5 if, in
every setting, they leave under a third of the effect of the batch on log ρ that equal epochs show.
"""

from dataclasses import replace

from cocolib.experiments.normbounds.shared import runs
from cocolib.experiments.normbounds.shared.runs import TrainingRun
from cocolib.workflow.presets import Presets


class Parameters(runs.Parameters):
    """Each batch size gets as many steps as the least one takes in `epochs`."""

    varied = "random_labels", "batch_size", "decay"
    also_varied = ("epoch",)

    presets = Presets(
        every={"batch_size": [32, 128], "decay": [0, 0.0001]},
        canary={"batch_size": [16, 32], "decay": 0.0001, "epochs": 8},
        quick={"batch_size": [32, 64], "epochs": 25},
        full={"width": 16, "lr": 0.1, "size": 384, "epochs": 60, "replicates": 2},
        paper={
            "size": 60000,
            "epochs": 200,
            "width": 200,
            "lr": 0.01,
            "decay_factor": 1,
            "replicates": 1,
        },
    )

    def units(self) -> list[TrainingRun]:
        least, grid = min(self.batch_size), super().units()
        longer = [replace(run, epochs=round(self.epochs * run.batch_size / least)) for run in grid]
        return list(dict.fromkeys([*grid, *longer]))
