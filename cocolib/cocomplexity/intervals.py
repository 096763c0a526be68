"""Widen an estimate's interval, so that it covers the error of the pool as well.

Batches are drawn from a pool, so their spread shows only how well the measure *on that pool* is
known. The pool is itself a sample, and more batches do not make up for a small one.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from cocolib.core.estimate import Estimate

_TAIL = 0.025  # on each side of a 95% interval


def rate_with_pool_error(estimate: Estimate, *, pool: int, bias: float) -> Estimate:
    """Add the binomial error of a rate on so many inputs, by Clopper and Pearson's interval.

    The lower end also falls by `bias`, the most that a maximum may gain from the pool's accidents.
    """
    rate = estimate.value
    hits = rate * pool
    misses = pool - hits
    low = special.betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1.0
    stderr = math.sqrt(rate * (1 - rate) / pool)
    widened = _widened(estimate, stderr, below=rate - low, above=high - rate)
    interval = np.clip([widened.interval[0] - bias, widened.interval[1]], 0, 1).tolist()
    return replace(widened, interval=tuple(interval))


def fit_with_pool_error(estimate: Estimate, *, pool: int) -> Estimate:
    """Add the pool's error to a best fit to random signs.

    The fit depends on the pool only through how often the networks agree with each other. One input
    has a share 1/n in that, so the variance is taken to be the mean square of the draws over n.
    That is an approximation, on the generous side, and no theorem.
    """
    stderr = math.sqrt(float(np.square(estimate.draws).mean()) / pool)
    half_width = float(special.ndtri(1 - _TAIL)) * stderr
    return _widened(estimate, stderr, below=half_width, above=half_width)


def _widened(estimate: Estimate, stderr: float, *, below: float, above: float) -> Estimate:
    """The estimate with a second, independent error. The two add in quadrature."""
    value = estimate.value
    low, high = estimate.interval
    interval = value - math.hypot(value - low, below), value + math.hypot(high - value, above)
    return replace(estimate, stderr=math.hypot(estimate.stderr, stderr), interval=interval)


def selection_bias(*, networks: int, m: int, pool: int) -> float:
    """About the most that a small pool raises the largest of so many rates on `m` pairs.

    The largest of k rates exceeds their mean by up to ``sqrt(2 ln k)`` deviations. A rate's
    variance is at most ``1/4m`` on fresh pairs, and ``1/4m + 1/4n`` on pairs from a pool of n.
    """
    added_deviation = (math.sqrt(1 / m + 1 / pool) - math.sqrt(1 / m)) / 2
    bias = math.sqrt(2 * math.log(networks)) * added_deviation
    return min(bias, repeated_share(m=m, pool=pool))


def seen_share(*, m: int, pool: int) -> float:
    """The expected share of a pool that `m` draws reach."""
    return 1 - (1 - 1 / pool) ** m


def repeated_share(*, m: int, pool: int) -> float:
    """The expected share of `m` draws that repeat an earlier one.

    Fresh inputs in their place would change any network's rate by at most this.

    >>> repeated_share(m=2, pool=2)
    0.25
    """
    return max(0.0, 1 - pool * seen_share(m=m, pool=pool) / m)
