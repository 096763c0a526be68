"""The steps of Theorem C's proof, by enumeration in exact fractions."""

import itertools
from fractions import Fraction

import pytest

from cocolib import bounds

SIGNS = 1, -1


def gain(values, signs, size):
    """What the term ``size * flip * sign`` adds to the mean of the maximum."""
    maxima = [
        max(value + size * flip * sign for value, sign in zip(values, signs, strict=True))
        for flip in SIGNS
    ]
    return Fraction(sum(maxima), 2) - max(values)


@pytest.mark.parametrize("size", [Fraction(1), Fraction(4, 3), Fraction(8, 3)])
def test_a_gain_is_how_long_the_near_leaders_have_both_signs(size):
    step = Fraction(1, 6)  # the integrand jumps only at multiples of this
    starts = [step * index for index in range(int(size / step))]
    for values in itertools.product((0, 1, 3, 7), repeat=3):
        near = [[i for i in range(3) if values[i] >= max(values) - 2 * t] for t in starts]
        for signs in itertools.product(SIGNS, repeat=3):
            mixed = sum(len({signs[i] for i in members}) == 2 for members in near)
            assert gain(values, signs, size) == step * mixed


def varies(signs):
    return len(set(signs)) == 2


def spaces(functions, points):
    """Every space on equally likely points, as the tuple of its functions' signs at each point.

    The first function is +1 throughout, since negating all signs at a point changes nothing here.
    """
    columns = [(1, *rest) for rest in itertools.product(SIGNS, repeat=functions - 1)]
    return itertools.combinations_with_replacement(columns, points)


def diameter(space):
    pairs = itertools.combinations(zip(*space, strict=True), 2)
    most = max(sum(a != b for a, b in zip(f, g, strict=True)) for f, g in pairs)
    return Fraction(most, len(space))


def share_that_pairs_keep(space):
    """The chance that the functions differ on a pair, over the chance that they do on a point."""
    on_points = sum(map(varies, space))
    on_pairs = sum(
        varies([a * b for a, b in zip(z, w, strict=True)])
        for z, w in itertools.product(space, repeat=2)
    )
    return Fraction(on_pairs, len(space) * on_points)


@pytest.mark.parametrize("functions, points", [(2, 12), (3, 12), (4, 8), (5, 4)])
def test_pairs_keep_three_quarters_of_the_differences_within_a_cell(functions, points):
    cells = [space for space in spaces(functions, points) if 0 < diameter(space) <= Fraction(1, 2)]
    assert min(map(share_that_pairs_keep, cells)) >= Fraction(3, 4)


def test_three_quarters_is_attained():
    own_quarters = [[-1 if i == j else 1 for i in range(4)] for j in range(4)]
    assert diameter(own_quarters) == Fraction(1, 2)
    assert share_that_pairs_keep(own_quarters) == Fraction(3, 4)


def test_pairs_keep_less_in_a_wider_cell():
    wider = [space for space in spaces(3, 3) if 0 < diameter(space) <= Fraction(2, 3)]
    assert min(map(share_that_pairs_keep, wider)) < Fraction(3, 4)


@pytest.mark.parametrize("lead", [Fraction(n, 2) for n in range(8)])
def test_a_centred_term_from_minus_two_to_one_adds_no_more_than_the_proof_allows(lead):
    outcomes = itertools.product(range(-2, 2), repeat=3)  # three, equally likely
    centred = [term for term in outcomes if sum(term) == 0]
    gains = [
        Fraction(sum(max(a, b - lead) for a, b in zip(leader, rival, strict=True)), 3)
        for leader, rival in itertools.product(centred, repeat=2)
    ]
    assert max(gains) == max(0, 1 - lead / 3)


def test_the_bound_has_the_factor_that_the_two_parts_add_to():
    within, between = 4 / 3, 8 / 3  # times Q, which is twice the co-complexity
    bound = bounds.theorem_3_sharper_by_co_complexity(0.01, m=100, delta=0.05)
    expected = bounds.theorem_1((within + between) * 2 * 0.01 + 0.1, m=100, delta=0.05)
    assert bound == pytest.approx(expected)
