"""The CSV of Figure 1, row by row against the worlds that it averages.

The paper's figure is a sketch with no numbers, and ours has no record, since the page computes it.
"""

import numpy as np
import pytest
from scipy import stats

from cocolib.experiments.theory import labels_findings as square


@pytest.fixture(scope="module")
def rows(item_csv):
    return item_csv("cocomplexity-figure-1")


def test_its_columns_are_the_source_the_smoothness_and_numbers(rows):
    assert list(rows) == ["source", "smoothness", "value", "stderr", "low", "high"]


def test_no_row_claims_to_be_published_or_recorded(rows):
    assert set(rows.source) == {"this run"}


@pytest.mark.parametrize("smoothness", square.SMOOTHNESSES)
def test_each_row_is_the_lines_mean_error_in_the_worlds_of_its_smoothness(rows, smoothness):
    x, y = square.grid().T
    is_above_the_line = y > 0.3 + 0.4 * x
    is_positive = square.agreeing_worlds(smoothness, seed=0) > 0
    errors = np.mean(is_positive != is_above_the_line, axis=1)
    row = rows.set_index("smoothness").loc[smoothness]
    assert [row.value, row.stderr] == pytest.approx([errors.mean(), stats.sem(errors)])


def test_the_roughest_worlds_are_coin_flips_away_from_the_twelve_points(rows):
    roughest = rows.iloc[0]
    assert roughest.value == pytest.approx((1 - 12 / 1600) / 2, abs=4 * roughest.stderr)


def test_the_line_errs_far_less_in_the_smoothest_worlds_than_in_the_roughest(rows):
    assert rows.high.iloc[-1] < rows.low.iloc[0] / 4
