"""A control for Figure 5, in which every batch size takes as many steps.

Decided before the recorded runs, for means over the seeds: equal steps explain Figure 5 if, in
every setting, they leave under a third of the effect of the batch on log ρ that equal epochs show.
"""

from collections.abc import Sequence
from dataclasses import replace

from cocolib.experiments.normbounds.shared import runs
from cocolib.experiments.normbounds.shared.runs import TrainingRun
from cocolib.workflow.presets import Presets


def equal_step_epochs(epochs: int, batch_size: int, batch_sizes: Sequence[int]) -> int:
    """The epochs in which a batch takes as many steps as the least batch takes in `epochs`.

    >>> equal_step_epochs(60, 128, [32, 128])
    240
    """
    return round(epochs * batch_size / min(batch_sizes))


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
        """The grid's runs, and each again for as many steps as the least batch takes."""
        grid = super().units()
        longer = [
            replace(run, epochs=equal_step_epochs(self.epochs, run.batch_size, self.batch_size))
            for run in grid
        ]
        return list(dict.fromkeys([*grid, *longer]))
