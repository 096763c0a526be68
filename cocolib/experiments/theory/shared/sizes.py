"""Tidy tables of exact results over a range of sample sizes, as far as they can be computed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cocolib.cocomplexity import exact
from cocolib.cocomplexity.exact.sums import TooLarge
from cocolib.core.progress import counted, say

Result = TypeVar("Result")

TRUTH = "truth"
"""The quantity in `bounds_and_truth` that a valid bound must reach."""


def log_spaced(least: int, most: int, count: int = 60) -> list[int]:
    """At most `count` whole numbers that are evenly spaced on a log scale.

    >>> log_spaced(1, 1000, 4)
    [1, 10, 100, 1000]
    """
    return np.unique(np.geomspace(least, most, count).round().astype(int)).tolist()


def affordable(compute: Callable[[int], Result], sizes: Sequence[int]) -> dict[int, Result]:
    """An exact result for each sample size, up to the first that would take too long.

    A figure that follows the reader's own problem uses this, and so shows as much as it can.

    Raises:
        TooLarge: If even the first size is out of reach.
    """
    results: dict[int, Result] = {}
    for size in counted(sizes, len(sizes), "sample sizes"):
        try:
            results[size] = compute(size)
        except TooLarge:
            if not results:
                raise
            break
    if len(results) < len(sizes):
        say(f"This stops at m = {max(results)}. Beyond that, the exact sums take over a minute.")
    return results


def by_size(compute: Callable[[int], Mapping[str, Any]], sizes: Sequence[int]) -> pd.DataFrame:
    """A row for each `affordable` sample size m and each quantity that `compute` gives there.

    A quantity that is None, as one that is undefined at that size, has a missing value.

    >>> by_size(lambda m: {"half": m / 2}, [1, 2]).to_dict("list")
    {'m': [1, 2], 'quantity': ['half', 'half'], 'value': [0.5, 1.0]}
    """
    rows = []
    for m, values in affordable(compute, sizes).items():
        for quantity, value in values.items():
            rows.append({"m": m, "quantity": quantity, "value": value})
    return pd.DataFrame(rows).astype({"value": float})


def side_by_side(rows: pd.DataFrame, x: str = "m") -> pd.DataFrame:
    """The values of a tidy table, with a row for each `x` and a column for each quantity."""
    return rows.pivot(index=x, columns="quantity", values="value")


def _upper_quantile(distribution: Mapping[Any, Any], delta: float) -> float:
    """The least value that is exceeded with probability at most δ. The values are in order."""
    at_most = 0
    for value, probability in distribution.items():
        at_most += probability
        if 1 - at_most <= delta:
            return float(value)
    raise ValueError(f"delta must be at least 0; got {delta}")


def _chance_above(distribution: Mapping[Any, Any], limit: float) -> float:
    """The probability of a value above the limit."""
    return float(sum(chance for value, chance in distribution.items() if float(value) > limit))


def bounds_and_truth(
    problem: exact.Problem, names: Sequence[str], sizes: Sequence[int], delta: float
) -> pd.DataFrame:
    """Bounds at each sample size, beside the least value that is a valid bound at this δ.

    Args:
        problem: The classifiers and generators, which the bounds must all cover at once.
        names: Bounds of `cocolib.exact` on one and the same thing, such as the largest gap.
        sizes: The values of m.
        delta: The probability with which a bound may fail.

    Returns:
        A row for each m and ``quantity``, which is `TRUTH` or a bound's name. Beside each
        ``value`` is the probability that it is exceeded, as ``failure_probability``.
    """

    def rows_at(m: int) -> pd.DataFrame:
        distribution = exact.bounded_law(problem, names[0], m=m)
        values = [_upper_quantile(distribution, delta)]
        values += [exact.bound(problem, name, m=m, delta=delta) for name in names]
        rows = pd.DataFrame({"m": m, "delta": delta, "quantity": [TRUTH, *names], "value": values})
        rows["failure_probability"] = [_chance_above(distribution, value) for value in values]
        return rows

    return pd.concat(affordable(rows_at, sizes).values(), ignore_index=True)
