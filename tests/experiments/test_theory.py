"""What the chapters of theory compute for their figures."""

import numpy as np
import pytest

from cocolib.cocomplexity import exact
from cocolib.cocomplexity.exact import examples, sums
from cocolib.cocomplexity.exact.statements import STATEMENTS
from cocolib.experiments.theory import labels_findings as square
from cocolib.experiments.theory.shared import drawing, sizes
from cocolib.experiments.theory.statements_findings import TITLES
from cocolib.workflow.report import figures

TWO_POINTS = examples.SMALL["two points"]
BOUNDS = {"theorem-3": "printed", "theorem-3-repaired": "repaired"}


def square_up_to_one(m):
    sums.afford(10**m, "A square")
    return m * m


def test_exact_values_stop_before_the_first_size_out_of_reach():
    assert sizes.affordable(square_up_to_one, range(5)) == {0: 0, 1: 1}


def test_the_reader_is_told_where_exact_values_stop(capsys):
    sizes.affordable(square_up_to_one, range(5))
    assert "stops at m = 1" in capsys.readouterr().err


def test_exact_values_fail_if_no_size_is_within_reach():
    with pytest.raises(sums.TooLarge):
        sizes.affordable(square_up_to_one, range(9, 12))


def test_a_quantity_that_is_undefined_is_missing_and_not_zero():
    rows = sizes.by_size(lambda m: {"alpha": None if m == 1 else 0.5}, [1, 2])
    assert rows.value.isna().tolist() == [True, False]


@pytest.mark.parametrize("delta, truth", [(0.24, 1 / 2), (0.25, 1 / 6)])
def test_the_truth_is_the_least_gap_that_is_exceeded_rarely_enough(delta, truth):
    """With m = 3 the largest gap is 1/2 on a quarter of the samples, and otherwise 1/6."""
    rows = sizes.bounds_and_truth(TWO_POINTS, list(BOUNDS), [3], delta)
    assert sizes.side_by_side(rows).truth[3] == truth


def test_each_bounds_chance_of_failure_is_the_librarys():
    rows = sizes.bounds_and_truth(TWO_POINTS, list(BOUNDS), range(1, 8), 0.7)
    for row in rows[rows.quantity != sizes.TRUTH].itertuples():
        expected = exact.failure_probability(TWO_POINTS, row.quantity, m=row.m, delta=0.7)
        assert row.failure_probability == float(expected)


def test_a_cross_marks_each_bound_that_fails_too_often():
    rows = sizes.bounds_and_truth(TWO_POINTS, list(BOUNDS), range(1, 8), 0.7)
    _, (panel,) = figures.panels()
    drawing.bounds_beside_truth(panel, rows, BOUNDS)
    (crosses,) = panel.collections
    failing = rows[rows.failure_probability > 0.7]
    assert crosses.get_offsets().tolist() == failing[["m", "value"]].to_numpy().tolist()


@pytest.mark.parametrize("smoothness", [0.005, 0.45])
def test_every_agreeing_world_has_the_lines_labels_on_the_sample(smoothness):
    sample = square.training_points()
    worlds = square.agreeing_worlds(smoothness, seed=1)
    assert np.all(worlds[:, sample] == square.line_labels()[sample])


def test_every_statement_has_a_title():
    assert TITLES.keys() == STATEMENTS.keys()
