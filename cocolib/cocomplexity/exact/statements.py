"""Each statement of "Co-complexity", and each repair, as a test of one problem at one size.

A test returns None where the statement's assumptions are not met. Passing on many problems is
evidence and no proof; one failure refutes. Throughout, `q` is the problem's `Measures`, F is its
space of classifiers and G its space of generators.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from cocolib.cocomplexity import bounds
from cocolib.cocomplexity.exact.failures import BOUNDS, failure_probability
from cocolib.cocomplexity.exact.matching import matched_complexity
from cocolib.cocomplexity.exact.measures import Measures
from cocolib.cocomplexity.exact.problem import Problem, all_functions, mean, product

Test = Callable[[Problem, Measures], bool | None]
DELTAS = 0.05, 0.25, 0.7, 0.99
"""A bound passes if it fails with probability at most δ, for each of these."""

_HALF = Fraction(1, 2)
_ROUNDING = 1e-12  # allowed where a fraction is compared with a float


def _bound(name: str, over: str | None = None) -> Test:
    """The test that a bound, in the reading `over`, fails no more often than it may."""

    def test(problem: Problem, q: Measures) -> bool | None:
        if name == "theorem-6" and (q.dissociation is None or not _is_smooth(problem, q)):
            return None
        return all(
            failure_probability(problem, name, m=q.m, delta=delta, over=over) <= delta
            for delta in DELTAS
        )

    return test


def _needs_two_orbits(test: Callable[[Problem, Any], bool | None]) -> Test:
    """Apply a test only where there are pairs from different orbits, so no measure is None."""
    return lambda problem, q: None if q.dissociation is None else test(problem, q)


def _between(problem: Problem, first: object, second: object, m: int) -> Measures:
    """The measures of two other spaces, on the problem's distribution."""
    return Problem(problem.p, first, second).measures(m)


def _is_smooth(problem: Problem, q: Measures) -> bool:
    """Equation 9 has a weight α, whether the supremum is over f and g or over f alone."""
    return q.smoothness is not None and q.fixed_smoothness is not None


def _co_complexity_is_correlated_product(problem: Problem, q: Measures) -> bool:
    """R(F, G) = R^C(FG)."""
    of_products = _between(problem, problem.products, problem.generators[:1], q.m)
    return q.co_complexity == of_products.correlated


def _generators_are_invariant(problem: Problem, q: Measures) -> bool:
    """R^I(G) = 0."""
    return replace(problem, classifiers=problem.generators).measures(q.m).invariance == 0


def _matched_range(problem: Problem, q: Measures) -> bool:
    """0 <= R^Cinv(F) <= min(1/2, R(F))."""
    return 0 <= matched_complexity(problem, q.m) <= min(_HALF, q.rademacher)


def _symmetry(problem: Problem, q: Measures) -> bool:
    """Property P1: R(F, G) = R(G, F)."""
    exchanged = _between(problem, problem.generators, problem.classifiers, q.m)
    return q.co_complexity == exchanged.co_complexity


def _subadditivity(problem: Problem, q: Measures) -> bool:
    """Property P3: R(F, G) <= R^C(F) + R^C(G), and R(FG) <= R(F) + R(G)."""
    on_pairs = q.co_complexity <= q.correlated + q.generator_correlated
    on_points = q.product_rademacher <= q.rademacher + q.generator_rademacher
    return on_pairs and on_points


def _self_information(problem: Problem, q: Measures) -> bool:
    """I(F, F) = R^C(F)."""
    return _between(problem, problem.classifiers, problem.classifiers, q.m).mutual == q.correlated


def _gap_within_product(problem: Problem, q: Measures) -> bool:
    """The mean largest gap, in either direction, is at most R(FG)."""
    return max(q.expected_gap, q.expected_reverse_gap) <= q.product_rademacher


def _product_within_co_complexity(problem: Problem, q: Measures) -> bool:
    """Theorem C: R(FG) <= 8 R(F, G) + 1/sqrt(m)."""
    return q.product_rademacher <= 8 * q.co_complexity + q.m**-0.5 + _ROUNDING


def _fixed_generator_gap(problem: Problem, q: Measures) -> bool:
    """For each single generator, the mean largest gap is at most R(F)."""
    with_one_generator = (replace(problem, generators=[g]) for g in problem.generators)
    return all(mean(part.gap_law(q.m)) <= q.rademacher for part in with_one_generator)


def _theorem_5(problem: Problem, q: Measures) -> bool:
    """I(F, G) + I(F, G') <= R(F), for each space G' = {1, u} with I(G, G') = 0."""
    functions = all_functions(len(problem.p))
    one = functions[0]
    for u in functions[: len(functions) // 2]:  # u and -u give the same products on pairs
        if _between(problem, problem.generators, [one, u], q.m).mutual != 0:
            continue
        other = _between(problem, problem.classifiers, [one, u], q.m)
        if q.mutual + other.mutual > q.rademacher:
            return False
    return True


def _independence_is_trivial(problem: Problem, q: Measures) -> bool:
    """I(F, G) = 0 only if R^C(F) = 0 or R^C(G) = 0."""
    return q.mutual > 0 or q.correlated == 0 or q.generator_correlated == 0


def _lemma_1(problem: Problem, q: Measures) -> bool | None:
    """Equation 17, wherever the problem has a weight of smoothness."""
    alpha = q.smoothness
    if alpha is None or q.dissociation is None or q.generator_dissociation is None:
        return None
    limit = bounds.lemma_1(q.invariance, q.dissociation, q.generator_dissociation, alpha=alpha)
    return q.co_complexity <= limit + _ROUNDING


def _lemma_1_without_smoothness(problem: Problem, q: Measures) -> bool | None:
    """R(F, G) <= R^I'(F) + R^D(F) + R^{C,D}(G)."""
    if q.dissociation is None or q.generator_dissociation is None:
        return None
    return q.co_complexity <= q.signed_invariance + q.dissociation + q.generator_dissociation


def _more_invariances_raise_alpha(problem: Problem, q: Measures) -> bool | None:
    """The weight α is at least what it is when each point is an orbit of its own."""
    without_invariances = replace(problem, orbits=None)
    before = without_invariances.measures(q.m).smoothness
    after = q.smoothness
    if without_invariances == problem or before is None or after is None:
        return None
    return after >= before


def _training_error(problem: Problem, q: Measures) -> bool | None:
    """The mean training error of a best fit is at most 1/2 - R^{D,1}(F)."""
    if q.anchored_dissociation is None:
        return None
    return mean(problem.best_fit_law(q.m, training=True)) <= _HALF - q.anchored_dissociation


def _proposition_1(problem: Problem, q: Measures) -> bool:
    """Massart's ceiling holds on pairs, where growth is at most the square of that on points."""
    growth = problem.growth(q.m)

    def holds(measure: Fraction, patterns: int) -> bool:
        return measure <= bounds.proposition_1(patterns, m=q.m) and patterns <= growth.plain**2

    if not holds(q.signed_invariance, growth.invariance):
        return False
    if q.dissociation is None or growth.dissociation is None:
        return True
    return holds(q.dissociation, growth.dissociation)


def _proposition_1_for_equation_6(problem: Problem, q: Measures) -> bool:
    """Massart's ceiling holds for the invariance of equation 6, which has no random signs."""
    return q.invariance <= bounds.proposition_1(problem.growth(q.m).invariance, m=q.m)


def _twist_keeps_dissociation(problem: Problem, q: Measures) -> bool:
    """Multiplying all of F by one function changes no growth function and no signed measure."""
    alternating = tuple((-1) ** z for z in range(len(problem.p)))
    twisted = replace(problem, classifiers=[product(f, alternating) for f in problem.classifiers])
    same_dissociation = twisted.measures(q.m).dissociation == q.dissociation
    return same_dissociation and twisted.growth(q.m) == problem.growth(q.m)


STATEMENTS: dict[str, Test] = {name: _bound(name) for name in BOUNDS} | {
    "rademacher-range": lambda _, q: 0 <= q.rademacher <= 1,
    "correlated-range": lambda _, q: 0 <= q.correlated <= min(_HALF, q.rademacher),
    "co-complexity-is-correlated-product": _co_complexity_is_correlated_product,
    "generators-are-invariant": _generators_are_invariant,
    "invariance-range": lambda _, q: 0 <= q.signed_invariance <= q.invariance <= 1,
    "dissociation-range": _needs_two_orbits(lambda _, q: 0 <= q.dissociation <= _HALF),
    "anchored-range": _needs_two_orbits(lambda _, q: 0 <= q.anchored_dissociation <= _HALF),
    "matched-range": _matched_range,
    "smooth": _is_smooth,
    "p1": _symmetry,
    "p2": lambda _, q: q.co_complexity >= max(q.correlated, q.generator_correlated),
    "p3": _subadditivity,
    "mutual-range": lambda _, q: 0 <= q.mutual <= min(q.correlated, q.generator_correlated),
    "self-information": _self_information,
    "gap-within-product": _gap_within_product,
    "product-within-co-complexity": _product_within_co_complexity,
    "gap-within-co-complexity": lambda _, q: q.expected_gap <= q.co_complexity,
    "fixed-generator-gap": _fixed_generator_gap,
    "theorem-3-one-pair": _bound("theorem-3", "neither"),
    "corollary-3.1-one-labelling": _bound("corollary-3.1", "generators"),
    "theorem-5": _theorem_5,
    "independence-is-trivial": _independence_is_trivial,
    "corollary-5.1-one-generator": _bound("corollary-5.1", "classifiers"),
    "lemma-1": _lemma_1,
    "lemma-1-without-smoothness": _lemma_1_without_smoothness,
    "more-invariances-raise-alpha": _more_invariances_raise_alpha,
    "training-error": _training_error,
    "proposition-1": _proposition_1,
    "proposition-1-for-equation-6": _proposition_1_for_equation_6,
    "twist-keeps-dissociation": _twist_keeps_dissociation,
}
"""The tests, by name."""
