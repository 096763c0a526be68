"""Figures 5 and 6: the bound and each layer's norm at each batch size."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Open):
    """A run for each batch size, each weight decay and each share of random labels."""

    varied = ("random_labels", "batch_size", "decay")

    presets = Presets(
        every={"batch_size": [32, 64, 128], "decay": [0, 0.0001]},
        canary={"batch_size": [16, 32]},
    )
