"""What the two simulations share in judging a count of failures."""

import pandas as pd
from scipy import stats

RARE = 1e-3
"""A count of failures shows a fault if a valid bound would reach it less often than this."""


def with_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with the share of ``trials`` that ``failed`` and its exact 95% interval."""
    counts = zip(rows.failed, rows.trials, strict=True)
    intervals = [stats.binomtest(failed, trials).proportion_ci() for failed, trials in counts]
    return rows.assign(
        value=rows.failed / rows.trials,
        low=[interval.low for interval in intervals],
        high=[interval.high for interval in intervals],
    )
