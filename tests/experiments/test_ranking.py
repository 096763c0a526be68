"""Ranking training runs along each axis, on made-up runs whose answer is planted."""

import itertools

import numpy as np
import pandas as pd
import pytest

from cocolib.experiments.beyond.ranking_findings import along, resolved
from cocolib.workflow.report.beyond import tau


def grid(**values):
    """A run for each combination of these values. The other settings do not vary."""
    rows = pd.DataFrame(itertools.product(*values.values()), columns=list(values))
    fixed = {"fraction": 1, "equal_steps": False, "batch_size": 32, "decay": 0, "width": 8}
    return rows.assign(**{name: value for name, value in fixed.items() if name not in values})


@pytest.fixture
def misleading():
    """Runs with a measure that follows the gap along label noise, and opposes it along decay."""
    rows = grid(random_labels=range(4), decay=range(3), seed=range(3))
    rows["gap"] = 100 * rows.random_labels + 10 * rows.decay
    rows["measure"] = 100 * rows.random_labels - 10 * rows.decay
    return rows


def test_one_axis_can_carry_the_overall_tau(misleading):
    assert tau(misleading.measure, misleading.gap) > 0.5


@pytest.mark.parametrize("axis, expected", [("random_labels", 1), ("decay", -1)])
def test_one_axis_cannot_carry_another(misleading, axis, expected):
    assert along(misleading, "measure", axis) == pytest.approx(expected)


def test_an_axis_that_does_not_vary_has_no_tau(misleading):
    assert np.isnan(along(misleading, "measure", "fraction"))


def five_widths(seeds):
    """Runs whose gaps differ widely with the label noise, and hardly at all with the width."""
    rows = grid(random_labels=(0, 1), width=range(5), seed=range(seeds))
    gap = rows.random_labels + rows.width / 1e4
    return rows.assign(gap=gap, rho=rows.random_labels - rows.width)


def test_the_interval_keeps_its_width_when_every_setting_agrees():
    found = resolved(five_widths(seeds=1), "rho", "random_labels")
    low = 2 * 0.025 ** (1 / 5) - 1
    assert found == pytest.approx({"value": 1, "low": low, "high": 1, "settings": 5})


def test_seeds_do_not_narrow_the_interval():
    with_one = resolved(five_widths(seeds=1), "rho", "random_labels")
    assert resolved(five_widths(seeds=4), "rho", "random_labels") == with_one


def test_close_gaps_do_not_count():
    assert resolved(five_widths(seeds=1), "rho", "width")["settings"] == 0
