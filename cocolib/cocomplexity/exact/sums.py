"""The expected largest entry of a sum of independent random vectors, exactly.

Every measure has this form: one vector for each point of the sample, one entry for each function.
Listing samples would take (points² × 2)^m steps. Instead we merge equal vectors, equal entries and
equal partial sums, and meet in the middle: the law of each half is built step by step, and the two
halves are combined by matrix arithmetic.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from operator import add

import numpy as np

Vector = tuple[int, ...]
Law = dict[Vector, Fraction]
"""A distribution over vectors."""

# The model of cost by which work is refused, all in seconds.
_LIMIT = 60.0
_STEP = 1e-6  # one update of a dictionary
_ENTRY = 5e-8  # one entry of a vector, in Python
_ARRAY_ENTRY = 5e-10  # one entry, in NumPy

_MOST_STEPS = 10**200  # a larger count might not fit in a float
_DIGIT_BITS = 16
_BLOCK = 2**18  # pairs of half sums that NumPy takes at once


class TooLarge(ValueError):
    """An exact computation that would take more than about a minute."""


def afford(seconds: float, what: str) -> None:
    """Raise `TooLarge` if `what` is expected to take more than about a minute."""
    if seconds > _LIMIT:
        raise TooLarge(
            f"{what} would take about {min(seconds, 1e99):.0e} seconds to compute exactly. "
            "Use fewer points or functions or a smaller m, or the Monte Carlo estimators: "
            "cocolib.rademacher, co_complexity, invariance and dissociation."
        )


def loop_seconds(steps: int, entries: int) -> float:
    """Roughly the time of a Python loop that handles a vector of so many entries at each step."""
    return min(steps, _MOST_STEPS) * (_STEP + entries * _ENTRY)


def dimension(law: Law) -> int:
    """The number of entries in each of a law's vectors."""
    return len(next(iter(law)))


def common_denominator(fractions: Iterable[Fraction]) -> int:
    """The least whole number that makes all the fractions whole."""
    return math.lcm(*(fraction.denominator for fraction in fractions))


def merged(weighted: Iterable[tuple[Iterable[int], Fraction]]) -> Law:
    """The law of vectors with these probabilities, in which equal vectors are one outcome."""
    law: Law = defaultdict(Fraction)
    for vector, weight in weighted:
        if weight:
            law[tuple(map(int, vector))] += weight
    return dict(law)


def with_noise(law: Law) -> Law:
    """For vectors v of signs and a fair sign σ, the law of σ(v - v[0])/2.

    As σv[0] has mean zero, this halves an expected maximum. All constant vectors become 0.
    """
    outcomes = []
    for vector, weight in law.items():
        centred = [(entry - vector[0]) // 2 for entry in vector]
        outcomes.append((centred, weight / 2))
        outcomes.append(([-entry for entry in centred], weight / 2))
    return merged(outcomes)


def distinct_entries(law: Law) -> Law:
    """Drop each entry that always equals an earlier one."""
    columns = dict.fromkeys(zip(*law, strict=True))
    vectors = zip(*columns, strict=True)
    return dict(zip(vectors, law.values(), strict=True))


def sum_law(laws: Sequence[Law], width: int) -> tuple[dict[Vector, int], int]:
    """The law of a sum of one vector from each law, as whole weights and their total."""
    sums = {(0,) * width: 1}
    total = 1
    for law in laws:
        scale = common_denominator(law.values())
        steps = [(vector, int(weight * scale)) for vector, weight in law.items()]
        grown: dict[Vector, int] = defaultdict(int)
        for partial, weight in sums.items():
            for vector, share in steps:
                grown[tuple(map(add, partial, vector))] += weight * share
        sums = grown
        total *= scale
    return sums, total


def count_sums(law: Law, n: int) -> int:
    """An upper bound on the number of values that a sum of `n` draws can take."""
    moves = {vector for vector in law if any(vector)}
    opposites = {tuple(-entry for entry in vector) for vector in moves}
    if moves and moves == opposites:
        # Opposite draws cancel, so count the lattice points within n steps of the origin.
        axes = len(moves) // 2
        count = sum(2**j * math.comb(axes, j) * math.comb(n, j) for j in range(min(axes, n) + 1))
    else:
        count = math.comb(n + len(law) - 1, n)  # multisets of n draws
    in_box = 1  # the sums also lie in a box, which may hold fewer points
    for column in zip(*law, strict=True):
        side = n * (max(column) - min(column)) + 1
        in_box = min(count, in_box * side)
    return in_box


def sum_seconds(law: Law, n: int) -> float:
    """Roughly how long `sum_law` takes for `n` draws."""
    weight_bits = n * common_denominator(law.values()).bit_length()
    steps = count_sums(law, n) * len(law) * (1 + n // len(law))
    return loop_seconds(steps, dimension(law) + weight_bits // 500)  # 500 bits cost as one entry


def maximum_seconds(law: Law, m: int) -> float:
    """Roughly how long `expected_maximum` takes for `m` draws."""
    smaller_half = m // 2
    larger_half = m - smaller_half
    pairs = min(count_sums(law, smaller_half) * count_sums(law, larger_half), _MOST_STEPS)
    combining = pairs * (dimension(law) + 8 + m) * _ARRAY_ENTRY
    return 2 * sum_seconds(law, larger_half) + combining


def _to_digits(numbers: Iterable[int], most: int) -> np.ndarray:
    """A row of 16-bit digits for each whole number up to `most`, the lowest digit first."""
    places = most.bit_length() // _DIGIT_BITS + 1
    raw = b"".join(number.to_bytes(2 * places, "little") for number in numbers)
    return np.frombuffer(raw, "<u2").reshape(-1, places).astype(float)


def _from_digits(digits: Iterable[int]) -> int:
    """The whole number with these digits, which may be negative or longer than 16 bits."""
    return sum(digit << (_DIGIT_BITS * place) for place, digit in enumerate(digits))


def _largest_entries(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each column of `left` and each column of `right`, the largest entry of their sum."""
    largest = left[0, :, None] + right[0]
    for left_entry, right_entry in zip(left[1:], right[1:], strict=True):
        np.maximum(largest, left_entry[:, None] + right_entry, out=largest)
    return largest


def expected_maximum(laws: Sequence[Law]) -> Fraction:
    """The mean of the largest entry of a sum of one vector from each law. Entries are -1, 0 or 1.

    >>> coin = {(0, 1): Fraction(1, 2), (0, -1): Fraction(1, 2)}
    >>> expected_maximum([coin] * 3)
    Fraction(3, 4)
    """
    width = dimension(laws[0])
    half = len(laws) // 2
    left, left_total = sum_law(laws[:half], width)
    right, right_total = sum_law(laws[half:], width)

    dtype = np.min_scalar_type(-len(laws) - 1)
    left_sums = np.array(list(left), dtype=dtype).T.copy()
    right_sums = np.array(list(right), dtype=dtype).T.copy()
    left_weights = list(left.values())
    # Weights are too large for machine numbers, so the product takes them a digit at a time.
    right_weights = _to_digits(right.values(), right_total)

    total = 0
    rows = max(1, _BLOCK // len(right))
    for start in range(0, len(left), rows):
        block = slice(start, start + rows)
        largest = _largest_entries(left_sums[:, block], right_sums)
        weighted = (largest.astype(float) @ right_weights).astype(np.int64)
        for weight, digits in zip(left_weights[block], weighted.tolist(), strict=True):
            total += weight * _from_digits(digits)
    return Fraction(total, left_total * right_total)
