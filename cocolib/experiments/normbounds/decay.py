"""Figure 1: the bound at each weight decay, on true and on random labels."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Open):
    """A run for each weight decay and each share of random labels."""

    varied = ("random_labels", "decay")

    presets = Presets(
        every={"decay": [0, 0.0001, 0.0005, 0.001, 0.003]},
        canary={"decay": [0, 0.0001, 0.0005]},
    )
