"""From a count of mistakes to a bound on the true error."""

import math
from collections.abc import Callable

import numpy as np
import scipy

from cocolib.core.checks import count, probability, whole_number
from cocolib.core.estimate import log_choose

_MOST_EXAMPLES = 10**8  # the compression bound sums up to n terms
_PRECISION = 1e-15  # of a root
_NEGLIGIBLE = 60  # terms whose logs are so far below the largest do not reach a sum's last digit
_LARGEST_RATE = 8.0


def percent(bound: float) -> str:
    """A bound as it is printed: never rounded down.

    >>> percent(0.01991), percent(0.07)
    ('2.00%', '7.00%')
    """
    hundredths = round(bound * 10_000, 9)  # so that float noise does not turn 7.00% into 7.01%
    return f"{math.ceil(hundredths) / 100:.2f}%"


def _counts(k: int, name: str, n: int) -> tuple[int, int]:
    k = whole_number(k, name, least=0)
    n = count(n, "n", most=_MOST_EXAMPLES)
    if k > n:
        raise ValueError(f"{name} counts some of the n = {n} examples, so it cannot be {k}")
    return k, n


def _root(rising: Callable[[float], float]) -> float:
    """Where a rising function, which is negative at 0, crosses 0. If it never does, 1."""
    if rising(1 - _PRECISION) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(rising, 0, 1 - _PRECISION, xtol=_PRECISION, maxiter=500))


def binomial(errors: int, n: int, delta: float) -> float:
    """The hold-out bound: the largest p with ``P(Binomial(n, p) ≤ errors) ≥ δ``.

    It is Clopper and Pearson's upper limit, for a classifier fixed before the n examples were seen.

    >>> round(binomial(0, 100, 0.05), 6), round(1 - 0.05 ** (1 / 100), 6)
    (0.029513, 0.029513)
    """
    errors, n = _counts(errors, "errors", n)
    delta = probability(delta)
    if errors == n:
        return 1.0
    return float(scipy.special.betainccinv(errors + 1, n - errors, delta))


def compression(k: int, n: int, delta: float) -> float:
    """Campi and Garatti's bound, for a compression of n examples to k.

    The compression must be preferent: deleting examples that it leaves out must not change it.
    The bound is 1 if k = n, and otherwise the ε that solves
    ``(δ/n) Σ C(j, k) / C(n, k) (1 - ε)^(j - n) = 1``, where j runs from k to n - 1.

    >>> round(compression(10, 1000, 0.01), 6)
    0.024649
    """
    k, n = _counts(k, "k", n)
    delta = probability(delta)
    if k == n:
        return 1.0
    j = np.arange(k, n, dtype=np.float64)
    log_ratios = log_choose(j, k) - log_choose(n, k)
    powers = j - n

    def log_left_side(epsilon: float) -> float:
        terms = log_ratios + powers * math.log1p(-epsilon)
        largest = terms.max()
        shares = np.exp(terms[terms > largest - _NEGLIGIBLE] - largest)
        return math.log(delta) - math.log(n) + largest + math.log(shares.sum())

    return _root(log_left_side)


def progressive_rates(n: int) -> np.ndarray:
    """The values of λ for n scored examples: 8, 4, 2 and so on, to the first at or below 4/√n.

    A large λ suits few mistakes. At the usual δ the best λ is above 4/√n, for any count.

    >>> progressive_rates(100).tolist()
    [8.0, 4.0, 2.0, 1.0, 0.5, 0.25]
    """
    halvings = math.ceil(math.log2(_LARGEST_RATE * math.sqrt(n) / 4))
    return _LARGEST_RATE / 2.0 ** np.arange(halvings + 1)


def progressive(errors: int, n: int, delta: float) -> float:
    """The bound of progressive validation, on the mean true error of the classifiers used.

    Each of n examples was scored by a classifier that was chosen before it was seen. The bound is
    the r at which the average of ``exp(-λ errors) / (1 - (1 - exp(-λ)) r)^n``, over the λ of
    `progressive_rates`, reaches 1/δ.

    With r_t the true error at step t, ``exp(-λ errors) / Π(1 - (1 - exp(-λ)) r_t)`` has expectation
    1. So by Markov's inequality its average over λ is below 1/δ, with probability 1 - δ. By AM-GM,
    putting the mean error in place of each r_t only lowers it.

    >>> round(binomial(180, 30_000, 0.01), 5), round(progressive(180, 30_000, 0.01), 5)
    (0.00712, 0.00779)
    """
    errors, n = _counts(errors, "errors", n)
    delta = probability(delta)
    rates = progressive_rates(n)

    def log_excess(error: float) -> float:
        terms = -rates * errors - n * np.log1p(np.expm1(-rates) * error)
        return float(np.logaddexp.reduce(terms)) - math.log(len(rates)) + math.log(delta)

    return _root(log_excess)
