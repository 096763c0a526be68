"""The bounds of "Co-complexity" as functions of its measures, as printed and as repaired.

A name that ends in ``_printed`` is the paper's formula, for a statement that the book finds
wanting; ``_repaired`` is one that the book proves. Theorems 1 and 2 stand as they are. A bound on
the gap is what is added to the training error, and holds with probability at least ``1 - delta``.

>>> round(theorem_1(0.1, m=1000, delta=0.05), 4)
0.1387
"""

import math
from typing import SupportsFloat as Real

from cocolib.core.checks import whole_number
from cocolib.core.estimate import confidence


def theorem_1(rademacher: Real, *, m: int, delta: Real) -> float:
    """Equation 12: the gap of every f, for one g.

    The space must be fixed before the sample is seen. For a trained network, use `holdout_bound`.
    """
    return float(rademacher) + confidence(m=m, delta=delta)


def theorem_2(rademacher: Real, generator_rademacher: Real, *, m: int, delta: Real) -> float:
    """Equation 13: the gap of every f, for every g at once."""
    return theorem_1(float(rademacher) + float(generator_rademacher), m=m, delta=delta)


def theorem_3_printed(co_complexity: Real, *, m: int, delta: Real) -> float:
    """Equation 14, which is false when read uniformly over the classes."""
    return theorem_1(co_complexity, m=m, delta=delta)


def theorem_3_repaired(product_rademacher: Real, *, m: int, delta: Real) -> float:
    """Theorem 1 for the class FG of products. It bounds the gap, and likewise the reverse gap."""
    return theorem_1(product_rademacher, m=m, delta=delta)


def theorem_3_repaired_by_co_complexity(co_complexity: Real, *, m: int, delta: Real) -> float:
    """A looser repair that keeps the paper's measure: ``R(FG) <= 16 R(F, G) + 1/sqrt(m)``."""
    return confidence(m=m, delta=delta) + 16 * float(co_complexity) + m**-0.5


def theorem_3_sharper_by_co_complexity(co_complexity: Real, *, m: int, delta: Real) -> float:
    """The same with Theorem C's factor of 8 in place of 16."""
    return confidence(m=m, delta=delta) + 8 * float(co_complexity) + m**-0.5


def theorem_4_printed(co_complexity: Real, *, m: int, delta: Real) -> float:
    """Theorem 3's number as a bound on the reverse gap. Read uniformly, it is false too."""
    return theorem_1(co_complexity, m=m, delta=delta)


def theorem_4_repaired(product_rademacher: Real, *, m: int, delta: Real) -> float:
    """The reverse gap, training error less true error, of every f and g at once."""
    return theorem_1(product_rademacher, m=m, delta=delta)


def corollary_3_1_printed(co_complexity: Real, *, m: int, delta: Real) -> float:
    """Theorem 3 with F and G exchanged, which is false when read uniformly."""
    return theorem_1(co_complexity, m=m, delta=delta)


def corollary_3_1_repaired(product_rademacher: Real, *, m: int, delta: Real) -> float:
    """The repair of Theorem 3, which holds with F and G exchanged since FG is the same class."""
    return theorem_1(product_rademacher, m=m, delta=delta)


def corollary_5_1_repaired(product_rademacher: Real, *, m: int, delta: Real) -> float:
    """The gap of every f and g at once, with no credit for mutual co-complexity."""
    return theorem_1(product_rademacher, m=m, delta=delta)


def theorem_7_repaired(rademacher: Real, *, m: int, delta: Real) -> float:
    """Theorem 1, which is what holds for one generator, since R(FG) is then R(F)."""
    return theorem_1(rademacher, m=m, delta=delta)


def equation_23_repaired(rademacher: Real, *, m: int, delta: Real) -> float:
    """Theorem 1, since the correlated complexity is too small to stand in for R(F)."""
    return theorem_1(rademacher, m=m, delta=delta)


def theorem_7_printed(matched: Real, *, m: int, delta: Real) -> float:
    """Equation 22, which is false when read uniformly over the classifiers."""
    return theorem_1(matched, m=m, delta=delta)


def equation_23_printed(correlated: Real, *, m: int, delta: Real) -> float:
    """Theorem 3 for one generator, which is false when read uniformly over the classifiers."""
    return theorem_1(correlated, m=m, delta=delta)


def corollary_5_1_printed(
    rademacher: Real, generator_rademacher: Real, mutual: Real, *, m: int, delta: Real
) -> float:
    """Equation 94 with its ε written out. It holds for one g, but not for every g at once."""
    complexity = float(rademacher) + float(generator_rademacher) - float(mutual)
    return complexity + math.sqrt(2) * confidence(m=m, delta=delta)


def _weight(value: Real, name: str) -> float:
    """The argument `name` as a float, which must be from 0 to 1."""
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1; got {value!r}")
    return float(value)


def lemma_1(
    invariance: Real, dissociation: Real, generator_dissociation: Real, *, alpha: Real
) -> float:
    """Equation 17: a bound on co-complexity, if `alpha` is the weight of Rademacher smoothness."""
    share_within = _weight(alpha, "alpha")
    across = float(dissociation) + float(generator_dissociation)
    return share_within * float(invariance) + (1 - share_within) * across


def lemma_1_without_smoothness(
    signed_invariance: Real, dissociation: Real, generator_dissociation: Real
) -> float:
    """A bound on co-complexity that needs no assumption."""
    return float(signed_invariance) + float(dissociation) + float(generator_dissociation)


def theorem_6_printed(
    invariance: Real,
    dissociation: Real,
    anchored_dissociation: Real,
    generator_dissociation: Real = 0,
    *,
    alpha: Real,
    beta: Real,
    m: int,
    delta: Real,
) -> float:
    """Equation 18, on the true error of the best fit. It can fail for every `alpha` and `beta`."""
    training = (1 - _weight(beta, "beta")) * (0.5 - float(anchored_dissociation))
    gap = lemma_1(invariance, dissociation, generator_dissociation, alpha=alpha)
    return training + gap + 2 * confidence(m=m, delta=delta)


def theorem_6_repaired(least_error: Real, rademacher: Real, *, m: int, delta: Real) -> float:
    """The true error of any best fit to one g, given the least true error in F."""
    return float(least_error) + float(rademacher) + 2 * confidence(m=m, delta=delta)


def proposition_1(patterns: int, *, m: int) -> float:
    """Massart's ceiling on equation 7, 8 or the signed invariance: ``sqrt(ln(patterns) / 2m)``.

    `patterns` is a growth function, or the number of networks.

    >>> round(proposition_1(1000, m=1000), 4)
    0.0588
    """
    patterns = whole_number(patterns, "patterns")
    m = whole_number(m, "m")
    return math.sqrt(math.log(patterns) / (2 * m))
