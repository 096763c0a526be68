"""Kendall's rank correlation."""

import numpy as np
import pandas as pd
from scipy import stats


def tau(x: np.ndarray | pd.Series, y: np.ndarray | pd.Series) -> float:
    """Kendall's τ-b between two sequences. It is NaN for fewer than two points, or a constant.

    >>> round(tau(np.array([1, 2, 3]), np.array([1, 3, 2])), 2)
    0.33
    """
    if len(x) < 2:
        return np.nan
    return float(stats.kendalltau(x, y).statistic)
