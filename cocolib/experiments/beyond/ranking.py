"""More training runs, to rank together with those on the norm bound."""

from cocolib.experiments.normbounds.shared import runs
from cocolib.workflow.presets import Presets


class Parameters(runs.Parameters):
    """The grid of runs."""

    varied = runs.AXES

    presets = Presets(
        smoke={"random_labels": [0, 0.5, 1], "fraction": [0.5, 1]},
        quick={"random_labels": [0, 0.5, 1], "fraction": [0.5, 1]},
        full={"random_labels": [0.25, 0.75]},
    )
