import math

import numpy as np
import pytest
from scipy import stats

from cocolib import Estimate


@pytest.mark.parametrize("batches, m", [(2, 100), (3, 10), (30, 50)])
@pytest.mark.parametrize("rate", [0.001, 0.03, 0.5, 0.998])
def test_a_rates_interval_is_inside_the_unit_and_covers(rate, batches, m):
    samples = np.random.default_rng(0).binomial(m, rate, (150, batches)) / m
    low, high = np.transpose([Estimate.of_rate(draws, trials=m).interval for draws in samples])
    assert ((low >= 0) & (low < high) & (high <= 1)).all()
    assert ((low <= rate) & (rate <= high)).mean() > 0.9


@pytest.mark.parametrize("n", [2, 3, 30])
def test_the_interval_is_that_of_a_t_test(n):
    draws = np.random.default_rng(0).normal(size=n)
    expected = stats.ttest_1samp(draws, 0).confidence_interval()
    assert Estimate.of(draws).interval == pytest.approx(tuple(expected))


@pytest.mark.parametrize("hits", [0, 3, 50, 100])
def test_equal_draws_get_wilsons_interval(hits):
    expected = stats.binomtest(2 * hits, 200).proportion_ci(method="wilson")
    found = Estimate.of_rate([hits / 100] * 2, trials=100)
    assert found.interval == pytest.approx(tuple(expected))


def test_an_ordinary_rate_keeps_students_interval():
    draws = [0.41, 0.45, 0.44, 0.4]
    assert Estimate.of_rate(draws, trials=100) == Estimate.of(draws)


def test_one_draw_has_no_interval():
    assert all(map(math.isnan, Estimate.of_rate([0.0], trials=100).interval))
