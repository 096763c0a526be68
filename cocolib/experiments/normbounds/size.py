"""Figure 4: ρ at each size of the training set."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Open):
    """A run for each fraction of the data, each schedule and each share of random labels."""

    varied = ("random_labels", "fraction", "equal_steps")

    presets = Presets(
        every={
            "random_labels": [0, 0.5, 1],
            "fraction": [0.1, 0.25, 0.5, 0.75, 1],
            "equal_steps": [False, True],
        },
        canary={"random_labels": 0.25, "fraction": 0.5, "epochs": 24},
        quick={"fraction": [0.25, 0.5, 1]},
        paper={"equal_steps": False},
    )
