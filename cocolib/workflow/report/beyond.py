"""Kendall's rank correlation between a measure and the gap, with bootstrap intervals."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

Interval = dict[str, float]


def tau(x: np.ndarray | pd.Series, y: np.ndarray | pd.Series) -> float:
    """Kendall's τ-b. It is undefined, NaN, for fewer than two points or a constant."""
    return float(stats.kendalltau(x, y).statistic) if len(x) > 1 else np.nan


def _mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.ma.masked_invalid(values).mean(axis, keepdims=True).filled(np.nan).squeeze(axis)


def bootstrap_interval(count: int, statistic: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """A 95% percentile interval. `statistic` takes rows of indices; an undefined value is 0."""
    if count < 3:
        return {"low": np.nan, "high": np.nan}
    low, high = stats.bootstrap(
        (np.arange(count),),
        lambda picks, axis: np.nan_to_num(statistic(picks.astype(int))),
        n_resamples=2000,
        vectorized=True,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return {"low": float(low), "high": float(high)}


def mean_tau(measure: np.ndarray, gap: np.ndarray) -> Interval:
    """τ between rows, averaged over them. The interval resamples columns, the same for each row."""

    def many(picks: np.ndarray) -> np.ndarray:  # τ-b again, for all resamples at once
        a, b = (np.sign(v[:, picks, None] - v[:, picks][..., None, :]) for v in (measure, gap))
        agree, *pairs = ((u * v).sum((-2, -1)) for u, v in ((a, b), (a, a), (b, b)))
        with np.errstate(invalid="ignore"):
            return _mean(agree / np.sqrt(pairs[0] * pairs[1]), 0)

    value = float(_mean(np.array([tau(x, y) for x, y in zip(measure, gap, strict=True)])))
    return {"value": value} | bootstrap_interval(measure.shape[1], many)


def with_interval(row: Interval) -> str:
    return "{value:.2f} ({low:.2f} to {high:.2f})".format_map(row)
