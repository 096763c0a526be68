"""A learning problem small enough to solve exactly."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from operator import mul
from typing import Any

from cocolib.cocomplexity.exact import checks, sums
from cocolib.cocomplexity.exact.measures import Growth, Measures
from cocolib.cocomplexity.exact.sums import Law, Vector
from cocolib.core.checks import whole_number

Distribution = dict[Fraction, Fraction]
"""Each value of a random quantity, in rising order, with its probability."""

Pairs = dict[tuple[int, int], Fraction]
"""The law of a pair of points (z, z')."""

_Terms = list[tuple[Fraction | int, Law]]
"""A measure as weights and laws: it is Σ weight · E max (sum of m draws from the law) / m."""


def all_functions(points: int) -> list[Vector]:
    """Every function from so many points to +1 and -1."""
    points = whole_number(points, "points")
    sums.afford(sums.loop_seconds(2 ** min(points, 999), 10 * points), "This class")
    return list(itertools.product((1, -1), repeat=points))


def product(f: Vector, g: Vector) -> Vector:
    """The function fg, which is -1 exactly where f and g differ."""
    return tuple(map(mul, f, g))


def independent_pairs(first: dict[int, Fraction], second: dict[int, Fraction]) -> Pairs:
    """The law of a pair whose points are drawn independently, one from each of two laws."""
    return {(a, b): first[a] * second[b] for a in first for b in second}


def pair_law(functions: Sequence[Vector], pairs: Pairs) -> Law:
    """The law of the vector of h(z)h(z'), over the functions h, for a random pair."""
    outcomes = []
    for (a, b), weight in pairs.items():
        outcomes.append(([h[a] * h[b] for h in functions], weight))
    return sums.merged(outcomes)


@dataclass(frozen=True)
class Problem:
    """A distribution on a few points, with a classifier space F and a generator space G.

    Args:
        p: Each point's probability: fractions, strings such as ``"1/3"``, or floats.
        classifiers: The functions of F, each a list of +1 and -1 or a string such as ``"+-+"``.
        generators: The functions of G. Each must be constant on every orbit.
        orbits: A name for each point's extended set (equation 5). By default all differ.
    """

    p: Any
    classifiers: Any
    generators: Any
    orbits: Any = None

    def __post_init__(self) -> None:
        p = checks.probabilities(self.p)
        classifiers = checks.functions(self.classifiers, "classifiers", len(p))
        generators = checks.functions(self.generators, "generators", len(p))
        orbits = checks.orbit_numbers(self.orbits, generators)
        # The class is frozen, so its fields are set directly.
        vars(self).update(p=p, classifiers=classifiers, generators=generators, orbits=orbits)

    @functools.cached_property
    def products(self) -> tuple[Vector, ...]:
        """The class FG. The product fg is -1 exactly where f is wrong about g."""
        pairs = itertools.product(self.classifiers, self.generators)
        return tuple(dict.fromkeys(product(f, g) for f, g in pairs))

    def true_error(self, fg: Vector) -> Fraction:
        """The probability that f is wrong about g, given their product."""
        return sum((mass for mass, sign in zip(self.p, fg, strict=True) if sign < 0), Fraction())

    def partners(self, point: int, *, within: bool) -> dict[int, Fraction]:
        """The law of z' given z, inside or outside the orbit of z."""
        orbit = self.orbits[point]
        masses = {z: mass for z, mass in enumerate(self.p) if (self.orbits[z] == orbit) == within}
        total = sum(masses.values())
        return {z: mass / total for z, mass in masses.items()}

    def measures(self, m: int) -> Measures:
        """Every measure, for samples of `m` points. Raises `TooLarge` before any long work."""
        _afford_tables(self, rows=len(self.p) ** 2)
        return _measures(self, whole_number(m, "m"))

    def gap_law(self, m: int, *, reverse: bool = False) -> Distribution:
        """The distribution of the largest gap over f and g.

        A gap is the true error less the training error, or the `reverse`.

        >>> Problem([0.5, 0.5], ["++", "--"], ["+-"]).gap_law(2)
        {Fraction(0, 1): Fraction(1, 2), Fraction(1, 2): Fraction(1, 2)}
        """
        _afford_tables(self, rows=len(self.p))
        m = whole_number(m, "m")
        sign = -1 if reverse else 1
        # Errors are counted in units of 1 / (scale m), since whole numbers are faster.
        errors = [self.true_error(fg) for fg in self.products]
        scale = sums.common_denominator(errors)
        true_errors = [int(error * scale * m) for error in errors]

        def largest_gap(mistakes: Vector) -> Fraction:
            pairs = zip(true_errors, mistakes, strict=True)
            largest = max(sign * (true - scale * count) for true, count in pairs)
            return Fraction(largest, scale * m)

        return _distribution(_mistake_law(self, self.products), m, largest_gap)

    def best_fit_law(self, m: int, *, training: bool = False) -> Distribution:
        """The distribution of the true (or `training`) error of an f that fits the sample best.

        Among equal fits the one with the largest true error is taken. As in Theorem 6, the error
        is averaged over the generators, here with equal weights.
        """
        _afford_tables(self, rows=len(self.p))
        m = whole_number(m, "m")
        products = [product(f, g) for g in self.generators for f in self.classifiers]
        errors = [self.true_error(fg) for fg in products]
        # Each generator's products, by their numbers, with the largest true error first.
        n = len(self.classifiers)
        groups = [range(start, start + n) for start in range(0, len(products), n)]
        worst_first = [sorted(group, key=errors.__getitem__, reverse=True) for group in groups]

        def mean_error(mistakes: Vector) -> Fraction:
            best_fits = [min(group, key=mistakes.__getitem__) for group in worst_first]
            if training:
                return Fraction(sum(mistakes[fit] for fit in best_fits), m * len(best_fits))
            return sum((errors[fit] for fit in best_fits), Fraction()) / len(best_fits)

        return _distribution(_mistake_law(self, products), m, mean_error)

    def growth(self, m: int) -> Growth:
        """The three growth functions of Proposition 1."""
        m = whole_number(m, "m")
        points = len(self.p)
        subsets = sum(math.comb(points, size) for size in range(min(2 * m, points) + 1))
        sums.afford(sums.loop_seconds(subsets, 2 * points**2 + 4 * len(self.classifiers)), "Growth")
        singles = [(z,) for z in range(points)]
        inside = _orbit_pairs(self, within=True)
        outside = _orbit_pairs(self, within=False)
        return Growth(
            plain=_most_patterns(self, singles, m),
            invariance=_most_patterns(self, inside, m),
            dissociation=_most_patterns(self, outside, m) if outside else None,
        )


def mean(distribution: Distribution) -> Fraction:
    """The mean of a random quantity."""
    return sum((value * chance for value, chance in distribution.items()), Fraction())


def _afford_tables(problem: Problem, rows: int) -> None:
    """Raise `TooLarge` if a table with so many rows and a column for each fg takes too long."""
    columns = len(problem.classifiers) * len(problem.generators)
    sums.afford(sums.loop_seconds(rows, 40 * columns + 1000), "This problem")


def _orbit_pairs(problem: Problem, *, within: bool) -> Pairs:
    """The law of a random point and a partner inside, or outside, its orbit."""
    pairs: Pairs = {}
    for z, mass in enumerate(problem.p):
        pairs |= independent_pairs({z: mass}, problem.partners(z, within=within))
    return pairs


def _point_law(problem: Problem, functions: Sequence[Sequence[int]]) -> Law:
    """The law of the vector of h(z), over the functions h, for a random point."""
    at_each_point = zip(*functions, strict=True)
    return sums.merged(zip(at_each_point, problem.p, strict=True))


def _mistake_law(problem: Problem, products: Sequence[Vector]) -> Law:
    """The law of the vector that has 1 for each product fg that is wrong on a random point."""
    return _point_law(problem, [[sign < 0 for sign in fg] for fg in products])


def _bits(points: Iterable[int]) -> int:
    """A set of points as the bits of one number."""
    return sum(1 << z for z in set(points))


def _most_patterns(problem: Problem, groups: Iterable[Iterable[int]], m: int) -> int:
    """The most sign patterns that the classifiers show on the points of any `m` of the groups."""
    steps = {_bits(group) for group in groups}
    samples = {0}
    newest = {0}
    for _ in range(min(m, len(problem.p))):
        newest = {sample | step for sample in newest for step in steps} - samples
        samples |= newest
    positives = [_bits(z for z, sign in enumerate(f) if sign > 0) for f in problem.classifiers]
    return max(len({positive & sample for positive in positives}) for sample in samples)


def _distribution_seconds(law: Law, m: int) -> float:
    """Roughly how long `_distribution` takes."""
    return 2 * sums.sum_seconds(law, m)


def _distribution(law: Law, m: int, statistic: Callable[[Vector], Fraction]) -> Distribution:
    """The law of a statistic of the sum of `m` draws."""
    sums.afford(_distribution_seconds(law, m), "This distribution")
    counts, total = sums.sum_law([law] * m, sums.dimension(law))
    weights: dict[Fraction, int] = defaultdict(int)
    for vector, weight in counts.items():
        weights[statistic(vector)] += weight
    return {value: Fraction(weights[value], total) for value in sorted(weights)}


def _terms(problem: Problem) -> dict[str, _Terms]:
    """Each measure that is an expected maximum, by the name of its field in `Measures`."""
    distribution = dict(enumerate(problem.p))
    free = independent_pairs(distribution, distribution)
    inside = _orbit_pairs(problem, within=True)
    outside = _orbit_pairs(problem, within=False)

    def on_points(functions: Sequence[Vector]) -> _Terms:
        law = sums.with_noise(_point_law(problem, functions))
        return [(2, sums.distinct_entries(law))]  # the 2 undoes the halving by `with_noise`

    def on_pairs(functions: Sequence[Vector], pairs: Pairs, weight: Fraction | int = 1) -> _Terms:
        law = sums.with_noise(pair_law(functions, pairs))
        return [(weight, sums.distinct_entries(law))]

    agreements = pair_law(problem.classifiers, inside)
    changes = sums.merged(([sign < 0 for sign in signs], w) for signs, w in agreements.items())
    terms: dict[str, _Terms] = {
        "rademacher": on_points(problem.classifiers),
        "generator_rademacher": on_points(problem.generators),
        "product_rademacher": on_points(problem.products),
        "correlated": on_pairs(problem.classifiers, free),
        "generator_correlated": on_pairs(problem.generators, free),
        "co_complexity": on_pairs(problem.products, free),
        "invariance": [(1, sums.distinct_entries(changes))],
        "signed_invariance": on_pairs(problem.classifiers, inside),
    }
    if not outside:
        return terms
    terms["dissociation"] = on_pairs(problem.classifiers, outside)
    terms["generator_dissociation"] = on_pairs(problem.generators, outside)
    terms["outside_co_complexity"] = on_pairs(problem.products, outside)
    terms["anchored_dissociation"] = []
    for anchor, mass in distribution.items():
        pairs = independent_pairs({anchor: Fraction(1)}, problem.partners(anchor, within=False))
        terms["anchored_dissociation"] += on_pairs(problem.classifiers, pairs, mass)
    return terms


@functools.lru_cache(maxsize=4096)
def _measures(problem: Problem, m: int) -> Measures:
    terms = _terms(problem)
    seconds = sum(sums.maximum_seconds(law, m) for parts in terms.values() for _, law in parts)
    seconds += 2 * _distribution_seconds(_mistake_law(problem, problem.products), m)
    sizes = f"{len(problem.p)} points, {len(problem.classifiers)} classifiers"
    sums.afford(seconds, f"This problem ({sizes}, {len(problem.generators)} generators, m = {m})")

    values = {}
    for name, parts in terms.items():
        maxima = [weight * sums.expected_maximum([law] * m) for weight, law in parts]
        values[name] = sum(maxima, Fraction()) / m
    return Measures(
        m,
        expected_gap=mean(problem.gap_law(m)),
        expected_reverse_gap=mean(problem.gap_law(m, reverse=True)),
        **values,
    )
