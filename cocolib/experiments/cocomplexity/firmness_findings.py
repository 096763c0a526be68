"""The tables of the chapter ``cocomplexity/firmness``, which has no claim."""

import pandas as pd

from cocolib.workflow.report.tables import over_replicates
from cocolib.workflow.results.records import Run

_NETWORKS = ["dataset", "balanced", "architecture"]


def _curves(run: Run, statistic: str, along: str) -> pd.DataFrame:
    """One statistic's mean over the replicates, with its column ``at`` renamed to `along`."""
    rows = run.table[run.table.statistic == statistic].rename(columns={"at": along})
    return over_replicates(rows, [*_NETWORKS, "transform", along], rate=True)


def percentiles(run: Run) -> pd.DataFrame:
    """The rate of disagreement at each ``percentile`` of the networks."""
    return _curves(run, "percentile", along="percentile")


def maxima(run: Run) -> pd.DataFrame:
    """The expected largest rate of disagreement among ``n_networks`` of the networks drawn."""
    return _curves(run, "maximum", along="drawn").rename(columns={"drawn": "n_networks"})


def constant_shares(run: Run) -> pd.DataFrame:
    """The share of each architecture's networks that are nearly constant."""
    rows = run.table[run.table.statistic == "constant"]
    rows = rows.drop_duplicates([*_NETWORKS, "replicate"])  # each transform repeats the share
    return over_replicates(rows, _NETWORKS, rate=True)
