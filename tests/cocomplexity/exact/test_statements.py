import itertools
import operator
import random
from fractions import Fraction

import pytest

from cocolib.cocomplexity import bounds, exact
from cocolib.cocomplexity.exact import examples
from cocolib.cocomplexity.exact.statements import STATEMENTS
from cocolib.experiments.theory.statements import Search

FALSE_ON_SMALL_PROBLEMS = {
    *("theorem-3", "corollary-3.1", "corollary-3.1-one-labelling", "theorem-4", "theorem-7"),
    *("equation-23", "theorem-6", "smooth", "self-information", "gap-within-co-complexity"),
    "more-invariances-raise-alpha",
    "proposition-1-for-equation-6",
}
FALSE_ON_LARGE_ONES = {"corollary-5.1", "training-error"}


@pytest.mark.parametrize("name", STATEMENTS)
def test_one_search_confirms_the_true_and_catches_the_false(name):
    known, random, closed = Search(name, problems=200, seed=0).run("cpu")
    assert random["tested"] >= 20
    assert (known["failed"] + random["failed"] > 0) == (name in FALSE_ON_SMALL_PROBLEMS)
    assert closed["failed"] == closed["tested"] >= (name in FALSE_ON_LARGE_ONES)
    assert random["failed"] > 0 or name != "theorem-3"


def test_failure_probabilities_by_hand():
    # With m = 4 the largest gap is 0, 1/4 or 1/2, with probabilities 6/16, 8/16 and 2/16.
    def chance(delta, over=None):
        problem = examples.SMALL["two points"]
        return exact.failure_probability(problem, "Theorem 3", m=4, delta=delta, over=over)

    assert chance(0.62) == Fraction(10, 16)  # the bound is 0.244
    assert chance("1/2") == Fraction(2, 16)  # 0.294
    assert chance(0.1) == 0  # 0.536
    assert chance(0.62, "neither") == chance(0.62, "generators") == Fraction(5, 16)


def test_an_unknown_bound_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'theorem-3'"):
        exact.bound(examples.SMALL["two points"], "theorm-3", m=1, delta=0.5)


@pytest.mark.parametrize("m", [1, 2])
def test_the_closed_forms_err_on_the_safe_side_where_we_can_enumerate(m):
    p, every, delta = ["1/6"] * 6, exact.all_functions(6), 0.5
    halves = exact.Problem(
        p, [f for f in every if len(set(f[3:])) == 1], [g for g in every if min(g[:3]) > 0]
    )

    def right_on_at_most(count):
        labels = (1, 1, 1, -1, -1, -1)
        few = [f for f in every if sum(map(int.__eq__, f, labels)) <= count]
        return exact.Problem(p, [every[0], every[-1], *few], [labels])

    for name, problem, closed in [
        ("theorem-3", exact.Problem(p, every, every[:1]), examples.memoriser),
        ("corollary-5.1", halves, examples.two_halves),
        ("theorem-6", right_on_at_most(m), examples.mostly_wrong),
    ]:
        least, bound = closed(6, m, delta)
        law = exact.bounded_law(problem, name, m=m)
        exceptions = sum(weight for value, weight in law.items() if value < least - 1e-12)
        assert exceptions <= (2 ** (1 - m) if name == "theorem-6" else 0)
        assert exact.bound(problem, name, m=m, delta=delta) <= bound + 1e-12
    problem, (least, bound) = right_on_at_most(m), examples.half_right(6, 2 * m)
    assert exact.mean(problem.best_fit_law(2 * m, training=True)) >= least
    assert 0.5 - problem.measures(2 * m).anchored_dissociation <= bound


@pytest.mark.parametrize("seed", range(8))
def test_between_cells_theorem_c_covers_the_worst_predictable_steps(seed):
    """Step 6 of its proof, against the steps a_i(n) = ±1 that a dynamic program finds best."""
    rng, net, m = random.Random(seed), [], 1 + seed % 3
    for h in rng.sample(exact.all_functions(4), 16):
        if len(net) < 3 and all(abs(sum(map(operator.mul, h, n))) < 4 for n in net):
            net.append(h)

    def worst(sums, left):
        if not left:
            return max(sums)
        moves = itertools.product((1, -1), repeat=len(net))
        both = ([[*map(move, sums, a)] for move in (operator.add, operator.sub)] for a in moves)
        return max(sum(worst(each, left - 1) for each in pair) / 2 for pair in both)

    q = exact.Problem([0.25] * 4, net, ["++++"]).measures(m)
    assert m * q.correlated < worst([0] * len(net), m) <= 8 / 3 * m * 2 * q.correlated
    sharper = bounds.theorem_3_sharper_by_co_complexity(q.correlated, m=m, delta=0.5)
    looser = bounds.theorem_3_repaired_by_co_complexity(q.correlated, m=m, delta=0.5)
    assert looser - sharper == pytest.approx(8 * q.correlated)
