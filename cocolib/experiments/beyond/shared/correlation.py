"""Bootstrap intervals for Kendall's rank correlation between a measure and the gap."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from cocolib.workflow.report.beyond import tau

Interval = dict[str, float]
"""A ``value``, and the ends ``low`` and ``high`` of its 95% interval."""

_RESAMPLES = 2000
_FEWEST_TO_RESAMPLE = 3


def bootstrap_interval(count: int, statistic: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """The ends of a statistic's 95% percentile interval. They are NaN for too few observations.

    Args:
        count: The number of observations.
        statistic: Takes a row of indices for each resample, and gives a value for each. An
            undefined value counts as 0.
    """
    if count < _FEWEST_TO_RESAMPLE:
        return {"low": np.nan, "high": np.nan}
    result = stats.bootstrap(
        (np.arange(count),),
        lambda indices, axis: np.nan_to_num(statistic(indices.astype(int))),
        n_resamples=_RESAMPLES,
        vectorized=True,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    low, high = result.confidence_interval
    return {"low": float(low), "high": float(high)}


def _signs_of_pairs(values: np.ndarray) -> np.ndarray:
    """The sign of the difference between every two values on the last axis."""
    return np.sign(values[..., :, None] - values[..., None, :])


def _taus(x: np.ndarray, y: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Kendall's τ-b for each row of x and y, on each resample: (rows, resamples).

    SciPy's would take a call for each. Here a pair counts as often as its two members are drawn.
    """
    drawn = np.eye(x.shape[1])[indices].sum(axis=-2)

    def over_pairs(values: np.ndarray) -> np.ndarray:
        return (drawn @ np.nan_to_num(values) * drawn).sum(axis=-1)

    x_signs = _signs_of_pairs(x)
    y_signs = _signs_of_pairs(y)
    untied = over_pairs(np.abs(x_signs)) * over_pairs(np.abs(y_signs))
    is_missing = np.isnan(x) | np.isnan(y)
    untied[is_missing @ drawn.T > 0] = np.nan
    with np.errstate(invalid="ignore"):
        return over_pairs(x_signs * y_signs) / np.sqrt(untied)


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of the values that are not NaN, or NaN if there are none."""
    return np.ma.filled(np.ma.masked_invalid(values).mean(axis=0), np.nan)


def mean_tau(measure: np.ndarray, gap: np.ndarray) -> Interval:
    """Kendall's τ between a measure and the gap on each task, averaged over the tasks.

    Both arrays have a row for each task and a column for each architecture. The interval resamples
    the architectures, in the same way for every task.
    """

    def on_resamples(indices: np.ndarray) -> np.ndarray:
        return _mean_of_defined(_taus(measure, gap, indices))

    taus = np.array([tau(x, y) for x, y in zip(measure, gap, strict=True)])
    interval = bootstrap_interval(measure.shape[1], on_resamples)
    return {"value": float(_mean_of_defined(taus))} | interval


def with_interval(row: Interval) -> str:
    """A value and its interval as text.

    >>> with_interval({"value": 0.5, "low": 0.25, "high": 0.75})
    '0.50 (0.25 to 0.75)'
    """
    return "{value:.2f} ({low:.2f} to {high:.2f})".format_map(row)
