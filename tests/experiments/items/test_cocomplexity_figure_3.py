"""The CSV of Figure 3, row by row against the record's file and the paper."""

import collections
import dataclasses
import json

import numpy as np
import pytest

from cocolib.workflow.report.shown import Origin, Shown, recorded
from cocolib.workflow.results import records

NAME = "cocomplexity-figure-3"
CHOICES = ["balanced", "fit", "dimension"]
SERIES = [*CHOICES, "m"]


@pytest.fixture(scope="module")
def rows(item_csv):
    return item_csv(NAME, *recorded("generators"))


@pytest.fixture(scope="module")
def series():
    """The stored rows of each unit of the record, under its settings."""
    units = json.loads(records.path_of("generators").read_bytes())["units"]
    return {tuple(unit["unit"][name] for name in SERIES): unit["rows"] for unit in units}


def ours(rows, quantity, settings):
    return rows[(rows.source == "recorded") & (rows.quantity == quantity)].set_index(settings)


def test_its_columns_are_the_source_the_settings_and_numbers(rows):
    assert list(rows) == ["source", "quantity", *SERIES, "width", "value", "stderr", "low", "high"]


def test_each_gap_and_its_interval_are_those_of_the_records_own_fit(rows, series):
    gaps = ours(rows, "gap", [*SERIES, "width"])
    assert len(gaps) == sum(map(len, series.values()))
    for settings, stored_rows in series.items():
        for stored in stored_rows:
            row = gaps.loc[(*settings, stored["width"])]
            for column in ("value", "stderr", "low", "high"):
                assert row[column] == pytest.approx(stored[column], abs=1e-12)


def test_each_correlation_is_that_of_a_series_with_the_root_of_the_width(rows, series):
    expected = {}
    for settings, stored_rows in series.items():
        roots = [row["width"] ** 0.5 for row in stored_rows]
        gaps = [row["value"] for row in stored_rows]
        expected[settings] = np.corrcoef(roots, gaps)[0, 1]
    assert ours(rows, "correlation", SERIES).value.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("quantity, extreme", [("least_gap", min), ("largest_gap", max)])
def test_the_extreme_gaps_are_over_both_sizes_and_all_widths(rows, series, quantity, extreme):
    gaps = collections.defaultdict(list)
    for (*choices, _), stored_rows in series.items():
        gaps[tuple(choices)] += [row["value"] for row in stored_rows]
    expected = {choices: extreme(values) for choices, values in gaps.items()}
    assert ours(rows, quantity, CHOICES).value.to_dict() == pytest.approx(expected)


def test_the_published_rows_are_the_numbers_of_appendix_b_3(rows):
    theirs = rows[rows.source == "published"].astype({"m": object}).fillna({"m": "both"})
    assert theirs[["quantity", "m", "value"]].to_numpy().tolist() == [
        ["correlation", 10, 0.982],
        ["correlation", 100, 0.976],
        ["least_gap", "both", 0.006],
        ["largest_gap", "both", 0.089],
    ]


def test_a_users_run_with_other_widths_has_no_published_rows(item_csv):
    run = records.load("generators")
    own = dataclasses.replace(run, parameters=run.parameters | {"widths": [2, 64]})
    assert set(item_csv(NAME, Shown(own, Origin.THIS_RUN)).source) == {"this run"}
