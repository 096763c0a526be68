"""The one run for which the paper reports a "bound of around 1"."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Parameters):
    """One run, on true labels and under a strong weight decay."""

    varied = ()

    presets = Presets(
        every={"random_labels": 0, "decay": 0.003},
        canary={"decay_factor": 1},
        quick={"size": 4000, "epochs": 10, "decay_factor": 1},
        full={"size": 60000, "epochs": 200, "lr": 0.01, "decay_factor": 1, "replicates": 1},
        paper={"width": 200},
    )
