"""The tables that set claimed norm bounds beside what networks attain."""

import math

import pandas as pd
import pytest

from cocolib.experiments.normbounds import audit_findings, tester, tester_findings
from cocolib.generalization.normbound.capacity import Capacity
from cocolib.workflow.results import records


@pytest.fixture
def attempts():
    """Two settings, of which the preprint's bound covers only the one with a single output."""
    numbers = {"value": [2.0, 4.0], "low": [1.0, 3.0], "high": [3.0, 5.0], "arxiv": [10.0, None]}
    return pd.DataFrame({"dataset": "mnist", "depth": 3, "side": 28, "outputs": [1, 10], **numbers})


def test_a_claim_has_no_row_in_a_setting_that_it_does_not_cover(attempts):
    rows = tester_findings.complexities(attempts)
    assert rows.query("outputs == 10").quantity.tolist() == ["attained"]


def test_a_claims_ratio_is_to_the_complexity_attained_in_its_own_setting(attempts):
    rows = tester_findings.complexities(attempts)
    assert rows.query("quantity == 'arxiv'").ratio.tolist() == [5]


def test_the_preprints_bound_has_the_last_layers_positions_under_its_root():
    one_image_of_nine_ones = Capacity(m=1, classes=1, degrees=(), path_energy=1)
    expected = (1 + math.sqrt(2 * math.log(2 * 9))) * 3
    assert tester.preprint_bound(one_image_of_nine_ones, positions=9) == pytest.approx(expected)


def test_the_table_of_complexities_has_the_records_values_on_unscaled_pixels():
    run = records.load("audit")
    (stored,) = [row for row in run.units[0]["rows"] if row["pixels"] == "unit"]
    found = audit_findings.complexities(run).set_index("quantity").value.to_dict()
    assert found == {
        "printed": stored["printed"],
        "attained": stored["value"],
        "repaired": stored["repaired"],
    }


def test_the_curves_of_margin_error_bracket_the_recorded_margin_error_at_one():
    run = records.load("noise", paper=True)
    curves = audit_findings.margin_errors(run)
    for row in run.table.itertuples():
        curve = curves[curves.random_labels == row.random_labels]
        below = curve.margin_error[curve.gamma <= 1].max()
        assert below <= row.margin_error <= below + 0.05
