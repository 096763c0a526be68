"""A Monte Carlo mean with its error."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import SupportsFloat

import numpy as np
from scipy import special

from cocolib.core.checks import probability, whole_number

_UPPER_TAIL = 0.975  # of a two-sided 95% interval
_FEW = 10  # an outcome that is seen fewer times than this is rare


def student_quantile(level: float, freedom: int) -> float:
    """The value below which Student's t, with so many degrees of freedom, has this probability."""
    return float(special.stdtrit(freedom, level))


def _wilson_interval(rate: float, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval for a probability, from its observed rate."""
    weight = float(special.ndtri(_UPPER_TAIL)) ** 2 / trials
    centre = rate + weight / 2
    half_width = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    return (centre - half_width) / (1 + weight), (centre + half_width) / (1 + weight)


def log_choose(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
    """The natural logarithm of the binomial coefficient."""
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def confidence(*, m: int, delta: SupportsFloat) -> float:
    """McDiarmid's term, ``sqrt(ln(1/δ) / 2m)``."""
    return math.sqrt(-math.log(probability(delta)) / (2 * whole_number(m, "m")))


@dataclass(frozen=True)
class Estimate:
    """The mean of independent draws, its standard error, and a 95% Student interval.

    For a measure the draws are batches, so the error is that of *these* networks on *these* images.
    Another draw of networks can move the value much further. One draw gives no error: NaN.

    >>> Estimate.of([1.0, 2.0, 3.0])
    Estimate(2 ± 0.58, 95% interval -0.4841 to 4.484, 3 draws)
    """

    value: float
    stderr: float
    interval: tuple[float, float]
    draws: np.ndarray = field(compare=False)

    @classmethod
    def of(cls, draws: Iterable[float]) -> "Estimate":
        """The estimate of the mean from these independent draws."""
        values = np.array([float(draw) for draw in draws])
        n = len(values)
        mean = float(values.mean())
        if n < 2:
            return cls(mean, math.nan, (math.nan, math.nan), values)
        stderr = float(values.std(ddof=1)) / math.sqrt(n)
        half_width = stderr * student_quantile(_UPPER_TAIL, n - 1)
        return cls(mean, stderr, (mean - half_width, mean + half_width), values)

    @classmethod
    def of_rate(cls, draws: Iterable[float], *, trials: int) -> "Estimate":
        """The estimate of a probability, from draws that are each a share of so many `trials`.

        If the draws are all equal, or one outcome came under ten times, their spread is a matter
        of luck. The interval then also covers Wilson's for all the trials. It lies within [0, 1].

        >>> Estimate.of_rate([0, 0], trials=100)
        Estimate(0 ± 0, 95% interval 0 to 0.01885, 2 draws)
        """
        found = cls.of(draws)
        if len(found.draws) < 2:
            return found
        low, high = found.interval
        all_trials = trials * len(found.draws)
        rarer_count = all_trials * min(found.value, 1 - found.value)
        if np.ptp(found.draws) == 0 or rarer_count < _FEW:
            wilson_low, wilson_high = _wilson_interval(found.value, all_trials)
            low = min(low, wilson_low)
            high = max(high, wilson_high)
        return replace(found, interval=(max(low, 0.0), min(high, 1.0)))

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        low, high = self.interval
        return (
            f"Estimate({self.value:.4g} ± {self.stderr:.2g}, "
            f"95% interval {low:.4g} to {high:.4g}, {len(self.draws)} draws)"
        )
