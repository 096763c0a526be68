"""Training runs at more shares of random labels, to rank with those of the norm paper's figures."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Parameters):
    """A grid of training runs, in which any axis may vary."""

    varied = runs.AXES

    presets = Presets(
        smoke={"random_labels": [0, 0.5, 1], "fraction": [0.5, 1]},
        quick={"random_labels": [0, 0.5, 1], "fraction": [0.5, 1]},
        full={"random_labels": [0.25, 0.75]},
    )
