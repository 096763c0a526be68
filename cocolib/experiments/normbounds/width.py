"""The bound of trained networks at each width."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Parameters):
    """A run for each width and each share of random labels."""

    varied = ("random_labels", "width")

    presets = Presets(
        canary={"width": [8, 12]},
        smoke={"width": [2, 3]},
        quick={"width": [4, 8, 16]},
        full={"width": [8, 16, 32, 64]},
        paper={"width": [8, 16, 32, 64, 200]},
    )
