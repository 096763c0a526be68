"""How often each bound fails on a problem, exactly."""

import dataclasses
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from cocolib.cocomplexity import bounds
from cocolib.cocomplexity.exact.matching import matched_complexity
from cocolib.cocomplexity.exact.measures import Measures
from cocolib.cocomplexity.exact.problem import Distribution, Problem, product
from cocolib.core.checks import choice

# Each bound's function, and the measures that it takes.
_FORMULAS: dict[str, tuple[Callable[..., float], str]] = {
    "theorem-1": (bounds.theorem_1, "rademacher"),
    "theorem-2": (bounds.theorem_2, "rademacher generator_rademacher"),
    "theorem-3": (bounds.theorem_3_printed, "co_complexity"),
    "theorem-3-repaired": (bounds.theorem_3_repaired, "product_rademacher"),
    "theorem-3-repaired-by-co-complexity": (
        bounds.theorem_3_repaired_by_co_complexity,
        "co_complexity",
    ),
    "corollary-3.1": (bounds.corollary_3_1_printed, "co_complexity"),
    "theorem-4": (bounds.theorem_4_printed, "co_complexity"),
    "theorem-4-repaired": (bounds.theorem_4_repaired, "product_rademacher"),
    "corollary-5.1": (bounds.corollary_5_1_printed, "rademacher generator_rademacher mutual"),
    "equation-23": (bounds.equation_23_printed, "correlated"),
}
BOUNDS = (*_FORMULAS, "theorem-6", "theorem-6-repaired", "theorem-7")
"""The bounds that `bound` and `failure_probability` know by name."""

_FOR_ONE_GENERATOR = ("theorem-1", "theorem-6-repaired", "theorem-7", "equation-23")


def _least_error(problem: Problem) -> Fraction:
    """The true error of the best classifier, for the generator that makes it largest."""
    return max(
        min(problem.true_error(product(f, g)) for f in problem.classifiers)
        for g in problem.generators
    )


def _largest_theorem_6(measures: Measures, delta: Any) -> float:
    """Theorem 6 at its largest. It falls as β rises, and is linear in α."""
    if measures.dissociation is None:
        raise ValueError("Theorem 6 needs pairs from different orbits, but there is one orbit")
    terms: Any = (
        measures.invariance,
        measures.dissociation,
        measures.anchored_dissociation,
        measures.generator_dissociation,
    )
    return max(
        bounds.theorem_6_printed(*terms, alpha=alpha, beta=0, m=measures.m, delta=delta)
        for alpha in (0, 1)
    )


def bound(problem: Problem, name: str, *, m: int, delta: Any) -> float:
    """A bound's value on a problem. Theorem 6 gets the α and β that make it largest."""
    name = choice("bound", name, BOUNDS)
    if isinstance(delta, str):
        delta = Fraction(delta)
    if name == "theorem-7":
        return bounds.theorem_7_printed(matched_complexity(problem, m), m=m, delta=delta)
    measures = problem.measures(m)
    if name == "theorem-6":
        return _largest_theorem_6(measures, delta)
    if name == "theorem-6-repaired":
        least_error = _least_error(problem)
        return bounds.theorem_6_repaired(least_error, measures.rademacher, m=m, delta=delta)
    formula, arguments = _FORMULAS[name]
    values = [getattr(measures, argument) for argument in arguments.split()]
    return formula(*values, m=m, delta=delta)


def bounded_law(problem: Problem, name: str, *, m: int) -> Distribution:
    """The law of what a bound is about: the largest gap, the reverse gap or a best fit's error."""
    name = choice("bound", name, BOUNDS)
    if name.startswith("theorem-6"):
        return problem.best_fit_law(m)
    return problem.gap_law(m, reverse=name.startswith("theorem-4"))


def _fixed_in_advance(problem: Problem, over: str) -> list[Problem]:
    """A problem for each way to fix one function of each class that is not ranged over."""
    classifier_spaces = [problem.classifiers]
    if over not in ("both", "classifiers"):
        classifier_spaces = [[f] for f in problem.classifiers]
    generator_spaces = [problem.generators]
    if over not in ("both", "generators"):
        generator_spaces = [[g] for g in problem.generators]
    return [
        dataclasses.replace(problem, classifiers=classifiers, generators=generators)
        for classifiers in classifier_spaces
        for generators in generator_spaces
    ]


def failure_probability(
    problem: Problem, name: str, *, m: int, delta: Any, over: str | None = None
) -> Fraction:
    """The chance of drawing a sample on which a bound fails. It ought to be at most `delta`.

    `over` is the reading: the bound must hold at once for all of ``both`` classes, of the
    ``classifiers`` or the ``generators`` alone, or of ``neither``. What is not ranged over is fixed
    before the sample, at its worst. The default is ``both``, but ``classifiers`` for the statements
    about one generator: Theorems 1 and 7, equation 23 and the repair of Theorem 6.

    >>> problem = Problem([0.5, 0.5], ["++", "--"], ["+-"])
    >>> failure_probability(problem, "Theorem 3", m=3, delta=0.24)
    Fraction(1, 4)
    >>> failure_probability(problem, "Theorem 3", m=3, delta=0.24, over="neither")
    Fraction(1, 8)
    """
    name = choice("bound", name, BOUNDS)
    over = over or ("classifiers" if name in _FOR_ONE_GENERATOR else "both")
    over = choice("reading", over, ("both", "classifiers", "generators", "neither"))
    limit = bound(problem, name, m=m, delta=delta)

    def chance(part: Problem) -> Fraction:
        law = bounded_law(part, name, m=m)
        return sum((weight for value, weight in law.items() if value > limit), Fraction())

    return max(map(chance, _fixed_in_advance(problem, over)))
