"""The CSV of Figure 2, row by row against the record's file. The paper gives no values."""

import collections
import json

import numpy as np
import pytest
from scipy import stats

from cocolib.workflow.report.shown import recorded
from cocolib.workflow.results import records

CURVE = ["dataset", "balanced", "transform", "architecture"]


@pytest.fixture(scope="module")
def rows(item_csv):
    return item_csv("cocomplexity-figure-2", *recorded("curves"))


def test_its_columns_are_the_source_the_settings_and_numbers(rows):
    assert list(rows) == ["source", *CURVE, "amount", "value", "stderr", "low", "high"]


def test_no_row_is_published(rows):
    assert set(rows.source) == {"recorded"}


def test_each_row_is_the_mean_of_one_point_over_the_records_replicates(rows):
    points = collections.defaultdict(list)
    for unit in json.loads(records.path_of("curves").read_bytes())["units"]:
        curve = [unit["unit"][name] for name in CURVE]
        for stored in unit["rows"]:
            points[*curve, stored["amount"]].append(stored["value"])

    ours = rows.set_index([*CURVE, "amount"])
    assert len(ours) == len(points)
    for point, values in points.items():
        mean = np.mean(values)
        stderr = stats.sem(values)
        half_width = stderr * stats.t.isf(0.025, len(values) - 1)
        expected = [mean, stderr, max(0, mean - half_width), min(1, mean + half_width)]
        found = ours.loc[point][["value", "stderr", "low", "high"]]
        assert found.tolist() == pytest.approx(expected, abs=1e-9)
