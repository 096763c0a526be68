"""The exact sums against a naive listing of every sample, and against answers worked by hand."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from cocolib.cocomplexity import exact
from cocolib.cocomplexity.exact.examples import SMALL, random_problem

CASES = [(random_problem(1, index), 2) for index in range(12)]
CASES += [
    (exact.Problem(["1/6", "1/3", "1/2"], ["+-+", "--+", "+++"], ["++-", "---"], list("aab")), 3)
]


def samples(law, m):
    for drawn in itertools.product(law.items(), repeat=m):
        yield [z for z, _ in drawn], math.prod(weight for _, weight in drawn)


def noise_fit(functions, groups):
    """The mean best correlation with noise, where a function's value is its product on a group."""
    values = np.array([[math.prod(f[z] for z in group) for group in groups] for f in functions])
    flips = np.array(list(itertools.product((1, -1), repeat=len(groups))))
    return Fraction(int((flips @ values.T).max(1).sum()), flips.size)


def complexity(functions, law, m):
    return sum(weight * noise_fit(functions, groups) for groups, weight in samples(law, m))


def pairs(problem, allowed, firsts=None):
    law, points = {}, range(len(problem.p))
    for a, weight in (firsts or dict(enumerate(problem.p))).items():
        mates = [b for b in points if allowed(problem.orbits[a] == problem.orbits[b])]
        law |= {(a, b): weight * problem.p[b] / sum(problem.p[z] for z in mates) for b in mates}
    return law


def errors(problem, f, g, sample):
    true = sum(w for w, a, b in zip(problem.p, f, g, strict=True) if a != b)
    return Fraction(sum(f[z] != g[z] for z in sample), len(sample)), true


@pytest.mark.parametrize("problem, m", CASES)
def test_measures(problem, m):
    F, G, q = problem.classifiers, problem.generators, problem.measures(m)
    FG = [np.multiply(f, g).tolist() for f in F for g in G]
    singles = {(z,): weight for z, weight in enumerate(problem.p)}
    free, inside = pairs(problem, lambda same: True), pairs(problem, lambda same: same)
    assert q.rademacher == complexity(F, singles, m)
    assert q.generator_rademacher == complexity(G, singles, m)
    assert q.product_rademacher == complexity(FG, singles, m)
    assert q.correlated == complexity(F, free, m) / 2
    assert q.co_complexity == complexity(FG, free, m) / 2
    assert q.mutual == q.correlated + complexity(G, free, m) / 2 - q.co_complexity
    assert q.signed_invariance == complexity(F, inside, m) / 2
    changes = [w * max(sum(f[a] != f[b] for a, b in s) for f in F) for s, w in samples(inside, m)]
    assert q.invariance == sum(changes) / m
    outside = pairs(problem, lambda same: not same)
    if not outside:
        assert q.dissociation is q.anchored_dissociation is q.generator_dissociation is None
        return
    assert q.dissociation == complexity(F, outside, m) / 2
    assert q.generator_dissociation == complexity(G, outside, m) / 2
    assert q.outside_co_complexity == complexity(FG, outside, m) / 2
    stars = [pairs(problem, lambda same: not same, {a: 1}) for a in range(len(problem.p))]
    assert q.anchored_dissociation == np.dot(problem.p, [complexity(F, s, m) for s in stars]) / 2


@pytest.mark.parametrize("problem, m", CASES)
def test_laws(problem, m):
    gaps, reverse, fitted, training = Counter(), Counter(), Counter(), Counter()
    for sample, weight in samples(dict(enumerate(problem.p)), m):
        table = [
            [errors(problem, f, g, sample) for f in problem.classifiers] for g in problem.generators
        ]
        gaps[max(true - seen for row in table for seen, true in row)] += weight
        reverse[max(seen - true for row in table for seen, true in row)] += weight
        worst = [max(true for seen, true in row if seen == min(row)[0]) for row in table]
        fitted[Fraction(sum(worst), len(table))] += weight
        training[sum(min(row)[0] for row in table) / len(table)] += weight
    assert problem.gap_law(m) == gaps
    assert problem.gap_law(m, reverse=True) == reverse
    assert problem.best_fit_law(m) == fitted
    assert problem.best_fit_law(m, training=True) == training
    assert problem.measures(m).expected_gap == sum(gap * weight for gap, weight in gaps.items())


@pytest.mark.parametrize("problem, m", CASES)
def test_matched_complexity(problem, m):
    total = 0
    orbit = problem.orbits
    law = dict(enumerate(problem.p))
    for (ours, u), (theirs, v) in itertools.product(samples(law, m), repeat=2):
        matched, left, right = [], [], list(theirs)
        for a in ours:
            mates = [b for b in right if orbit[b] == orbit[a]]
            if mates:
                matched.append((a, mates[0]))
                right.remove(mates[0])
            else:
                left.append(a)
        most = max(
            sum(orbit[a] == orbit[b] for a, b in zip(ours, order, strict=True))
            for order in itertools.permutations(theirs)
        )
        assert len(matched) == most  # equation 20
        left.sort(key=orbit.__getitem__)
        right.sort(key=orbit.__getitem__)
        matched += zip(left, right, strict=True)
        total += u * v * noise_fit(problem.classifiers, matched) / 2
    assert exact.matched_complexity(problem, m) == total


@pytest.mark.parametrize("problem", [problem for problem, _ in CASES])
@pytest.mark.parametrize("m", [1, 2])
def test_growth(problem, m):
    def most(groups):
        seen = (sum(chosen, ()) for chosen in itertools.product(groups, repeat=m))
        counts = (
            len({tuple(f[z] for z in points) for f in problem.classifiers}) for points in seen
        )
        return max(counts, default=None)

    groups = (
        [(z,) for z in range(len(problem.p))],
        pairs(problem, bool),
        pairs(problem, lambda s: not s),
    )
    assert problem.growth(m) == tuple(map(most, groups))


@pytest.mark.parametrize("m", [1, 2, 7, 127, 128, 300])
def test_the_constants_have_the_complexity_of_a_random_walk(m):
    walk = Fraction(sum(math.comb(m, k) * abs(2 * k - m) for k in range(m + 1)), m * 2**m)
    q = exact.Problem([0.5, 0.5], ["++", "--"], ["+-"]).measures(m)
    assert (q.rademacher, q.expected_gap, q.co_complexity) == (walk, walk / 2, 0)


def test_smoothness_by_hand():
    # At m = 1 a free pair is one point twice with probability 1/4 + 1/16 + 1/16, and scores 0.
    problem = exact.Problem([0.5, 0.25, 0.25], exact.all_functions(3), ["+++"])
    assert problem.measures(1).smoothness == Fraction(3, 8)


def test_a_problem_may_have_no_weight_of_smoothness():
    assert SMALL["not smooth"].measures(1).smoothness is None


@pytest.fixture
def six_points():
    functions = exact.all_functions(6)
    p = [Fraction(i, 21) for i in range(1, 7)]
    return exact.Problem(p, functions[3::8], functions[:56:7])


def test_six_points_and_eight_functions_are_in_reach(six_points):
    q = six_points.measures(6)
    assert q.correlated < q.co_complexity < q.correlated + q.generator_correlated


@pytest.mark.parametrize(
    "compute", [exact.Problem.measures, exact.Problem.gap_law, exact.matched_complexity]
)
def test_a_large_sample_is_refused_with_a_way_on(six_points, compute):
    with pytest.raises(exact.TooLarge, match="Monte Carlo"):
        compute(six_points, 60)


def test_a_large_class_is_refused():
    with pytest.raises(exact.TooLarge):
        exact.all_functions(40)


def test_ordinary_spellings_make_the_same_problem():
    clean = exact.Problem([Fraction(1, 3), Fraction(2, 3)], [[1, -1]], [[1, 1]], [0, 0])
    assert exact.Problem([1 / 3, 2 / 3], ["+ −"], np.ones((2, 2)), ["a", "a"]) == clean
    assert exact.Problem((" 1/3", "2/3"), np.array([[1, -1]]), ["++"], np.array([5, 5])) == clean


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"p": [0.5, 0.4]}, "sums to 9/10"),
        ({"p": [1.5, -0.5]}, r"p\[1\] is -1/2"),
        ({"p": ["half", 0.5]}, r"p\[0\] must be a number"),
        ({"p": [math.nan, 1]}, r"p\[0\] must be a number"),
        ({"classifiers": [[1, 0]]}, r"classifiers\[0\] holds 0"),
        ({"classifiers": [[1, 1], [1]]}, r"classifiers\[1\] has 1 signs"),
        ({"classifiers": [1, -1]}, r"classifiers\[0\] must be a list"),
        ({"generators": []}, "generators is empty"),
        ({"orbits": [[0], [1]]}, "orbit of each"),
        ({"orbits": [0, 0]}, "points 0 and 1 different labels"),
    ],
)
def test_a_malformed_problem_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        exact.Problem(**{"p": [0.5, 0.5], "classifiers": ["++"], "generators": ["+-"]} | change)
