"""The invariance-matched complexity of Theorem 7."""

import functools
import itertools
import math
from collections import defaultdict
from fractions import Fraction

from cocolib.cocomplexity.exact import sums
from cocolib.cocomplexity.exact.problem import Problem, independent_pairs, pair_law
from cocolib.cocomplexity.exact.sums import Law, Vector
from cocolib.core.checks import whole_number

_OrbitPair = tuple[int, int]
_Matching = tuple[_OrbitPair, ...]
"""For each pair of points, the numbers of their two orbits. The smaller number comes first."""

_NAME = "The matched complexity"


def _match(first_counts: Vector, second_counts: Vector) -> _Matching:
    """Pair off two samples, each given as its number of points in every orbit."""
    pairs: list[_OrbitPair] = []
    first_left_over: list[int] = []
    second_left_over: list[int] = []
    for orbit, (first, second) in enumerate(zip(first_counts, second_counts, strict=True)):
        within = min(first, second)
        pairs += [(orbit, orbit)] * within
        first_left_over += [orbit] * (first - within)
        second_left_over += [orbit] * (second - within)
    for pair in zip(first_left_over, second_left_over, strict=True):
        pairs.append((min(pair), max(pair)))
    return tuple(sorted(pairs))


def _matching_law(masses: list[Fraction], m: int) -> dict[_Matching, Fraction]:
    """The law of the matching of two samples of `m` points, from orbits with these masses."""
    orbits = range(len(masses))
    one_draw = {tuple(int(other == orbit) for other in orbits): masses[orbit] for orbit in orbits}
    counts, total = sums.sum_law([one_draw] * m, len(masses))
    weights: dict[_Matching, int] = defaultdict(int)
    # Exchanging the samples changes no product f(z)f(z'), so one order stands for both.
    for first, second in itertools.combinations_with_replacement(counts, 2):
        orders = 1 if first == second else 2
        weights[_match(first, second)] += orders * counts[first] * counts[second]
    return {matching: Fraction(weight, total**2) for matching, weight in weights.items()}


def _noisy_laws(problem: Problem, orbits: int) -> tuple[list[Law], dict[_OrbitPair, int]]:
    """The different laws of σf(z)f(z') over the classifiers, and which each pair of orbits has."""
    members = [problem.partners(problem.orbits.index(i), within=True) for i in range(orbits)]
    laws: list[Law] = []
    law_numbers = {}
    for i, j in itertools.combinations_with_replacement(range(orbits), 2):
        pairs = independent_pairs(members[i], members[j])
        law = sums.with_noise(pair_law(problem.classifiers, pairs))
        if law not in laws:
            laws.append(law)
        law_numbers[i, j] = laws.index(law)
    return laws, law_numbers


def _afford_matchings(problem: Problem, orbits: int, m: int) -> None:
    """Raise `TooLarge` if listing the matchings and their laws would take too long."""
    pairs_of_samples = math.comb(m + orbits - 1, m) ** 2 // 2
    matching = sums.loop_seconds(pairs_of_samples, 20 * (orbits + m))
    tabulating = sums.loop_seconds(len(problem.p) ** 2, 9 * len(problem.classifiers) + 999)
    sums.afford(matching + tabulating, _NAME)


@functools.lru_cache(maxsize=4096)
def matched_complexity(problem: Problem, m: int) -> Fraction:
    """R^Cinv(F), equations 20 and 21: equation 2 with as many pairs as possible within an orbit.

    Many matchings attain that number, and the paper does not choose. Our rule for ties: within
    each orbit the two samples' points are paired in the order drawn; those left over are sorted by
    orbit, and paired in that order. Orbits are ordered by their first point in the domain.

    >>> matched_complexity(Problem([0.5, 0.5], ["++", "+-"], ["++"]), 2)
    Fraction(5, 32)
    """
    m = whole_number(m, "m")
    orbits = max(problem.orbits) + 1
    _afford_matchings(problem, orbits, m)
    masses = [Fraction()] * orbits
    for orbit, mass in zip(problem.orbits, problem.p, strict=True):
        masses[orbit] += mass

    # Matchings whose pairs have the same laws have the same expected maximum, so they are merged.
    # A pair on which all classifiers agree has the vector 0, and adds nothing.
    laws, law_numbers = _noisy_laws(problem, orbits)
    adds_something = [any(map(any, law)) for law in laws]
    chances: dict[tuple[int, ...], Fraction] = defaultdict(Fraction)
    for matching, chance in _matching_law(masses, m).items():
        numbers = sorted(law_numbers[pair] for pair in matching)
        terms = tuple(number for number in numbers if adds_something[number])
        if terms:
            chances[terms] += chance

    sums.afford(len(chances) * sums.maximum_seconds(max(laws, key=len), m), _NAME)
    total = Fraction()
    for terms, chance in chances.items():
        total += chance * sums.expected_maximum([laws[number] for number in terms])
    return total / m
