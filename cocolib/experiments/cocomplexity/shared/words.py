"""Words for settings and findings, as the chapters on images print them."""

import numpy as np
import pandas as pd

from cocolib.workflow.report.names import NAMES
from cocolib.workflow.results.records import Run

KINDS = {False: "default", True: "balanced"}
"""The kind of network, for each value of ``balanced``."""
FINDINGS = {"lower": "as published", "higher": "reversed", "undecided": "undecided"}
"""What it means for the published order that a difference is below 0, above it, or neither."""


def data_and_kind(rows: pd.DataFrame) -> pd.Series:
    """Each row's data set, and whether its networks are balanced, as in "MNIST, balanced"."""
    return rows.dataset.map(NAMES) + np.where(rows.balanced, ", balanced", "")


def comparison(rows: pd.DataFrame) -> pd.Series:
    """Each row's two architectures and its transform, as in "CNN − MLP, shear"."""
    first = rows["first"].map(NAMES)
    second = rows["second"].map(NAMES)
    return first + " − " + second + ", " + rows["transform"].map(NAMES)


def tally(findings: pd.Series) -> str:
    """How many differences lie below 0, as the paper has them, how many above, and the rest.

    >>> tally(pd.Series(["lower", "undecided", "lower"]))
    '2 as published, 0 reversed and 1 undecided'
    """
    counts = findings.value_counts().reindex(FINDINGS, fill_value=0)
    return f"{counts.lower} as published, {counts.higher} reversed and {counts.undecided} undecided"


def errors_over(run: Run) -> str:
    """What a run's standard errors are over: its replicates, or with only one its batches."""
    return "replicates" if run.parameters["replicates"] > 1 else "batches"
