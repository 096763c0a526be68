"""Figures 2 and 3: the bound and each layer's norm, as more labels are made random."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Open):
    """A run for each share of random labels."""

    varied = ("random_labels",)

    presets = Presets(
        every={"random_labels": [0, 0.5, 1]},
    )
