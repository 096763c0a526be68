"""The book's counterexamples, and random problems to search for more."""

import math
import random
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from cocolib.cocomplexity import bounds
from cocolib.cocomplexity.exact.problem import Problem, all_functions
from cocolib.core.seeds import derive

SMALL = {
    "two points": Problem([0.5, 0.5], ["++", "--"], ["+-"]),
    "two points, roles reversed": Problem([0.5, 0.5], ["++", "--"], ["+-", "-+"]),
    "one orbit": Problem([0.5, 0.5], ["++", "--", "+-"], ["++"], orbits=[0, 0]),
    "not smooth": Problem([0.5, 0.25, 0.25], ["+++", "---", "+-+"], ["+++"], orbits=[0, 0, 1]),
    "every function": Problem([1 / 3] * 3, all_functions(3), ["+++"]),
}
"""Problems that can be worked by hand. In each, F holds both constants, as the paper assumes."""


class Certain(NamedTuple):
    """A closed form: some quantity is at least `least`, its bound at most `bound`."""

    least: float
    bound: float

    @property
    def fails(self) -> bool:
        """Whether the quantity is sure to exceed its bound."""
        return self.least > self.bound


def memoriser(points: int = 128, m: int = 8, delta: float = 0.05) -> Certain:
    """Theorems 3, 4 and 7, with all functions on equally likely points and the label +1.

    The function that is right only on the sample has this gap, and no pair measure exceeds 1/2.
    """
    return Certain(1 - m / points, bounds.theorem_3_printed(0.5, m=m, delta=delta))


def two_halves(points: int = 10_000, m: int = 200, delta: float = 0.05) -> Certain:
    """Corollary 5.1. F is free on one half and constant on the other; G is +1 there, then free."""
    correlated = max(0, 3 / 8 * (1 - 2 * m / points))  # at least this, for F and for G
    rademacher = min(1, 0.5 + math.sqrt(0.5 / m))  # at most this
    mutual = max(0, 2 * correlated - 0.5)  # at least this
    bound = bounds.corollary_5_1_printed(rademacher, 0.5, mutual, m=m, delta=delta)
    return Certain(1 - m / points, bound)


def mostly_wrong(points: int = 1024, m: int = 32, delta: float = 0.05) -> Certain:
    """Theorem 6. Beside the constants, F holds each function that is right on at most m points.

    The labels are balanced. The exception is a sample of one label, of probability 2^(1 - m).
    """
    anchored = max(0, 1 - (m - 1) / (points - 1)) / 2  # at least this
    bound = bounds.theorem_6_printed(0, 0.5, anchored, alpha=0, beta=0, m=m, delta=delta)
    return Certain(1 - m / points, bound)


def half_right(points: int = 10**6, m: int = 100) -> Certain:
    """Remark 6: the mean training error, and Theorem 6's first term at its largest.

    As `mostly_wrong`, but a function may be right on at most m/2 points; m is even.
    """
    training = 0.5 - 0.5 / math.sqrt(m) - m / (2 * points)
    first_term = 0.25 / math.sqrt(m) + m**2 / (4 * (points - 1))
    return Certain(training, first_term)


def _is_invariant(function: Sequence[int], orbits: Sequence[int]) -> bool:
    """Whether a function takes one value on each orbit."""
    return len(set(zip(orbits, function, strict=True))) == len(set(orbits))


def random_problem(seed: int, index: int = 0) -> Problem:
    """Two to four points in random orbits, with a few functions. F holds both constants."""
    rng = random.Random(derive(seed, "problem", index))
    points = rng.randint(2, 4)
    weights = [rng.randint(1, 3) for _ in range(points)]
    orbits = [rng.randrange(points + 1) for _ in range(points)]
    functions = all_functions(points)
    constants = [functions[0], functions[-1]]
    others = rng.choices(functions, k=rng.randint(0, 4))
    invariant = [function for function in functions if _is_invariant(function, orbits)]
    generators = rng.choices(invariant, k=rng.randint(1, 3))
    p = [Fraction(weight, sum(weights)) for weight in weights]
    return Problem(p, constants + others, generators, orbits)
