"""The CSV of Figure 2, row by row against the record's file. The paper gives no values."""

import collections
import json

import numpy as np
import pytest
from scipy import stats

from cocolib.workflow.report.shown import recorded
from cocolib.workflow.results import records

CURVE = ["dataset", "balanced", "transform", "architecture"]
NUMBERS = ["value", "stderr", "low", "high"]


@pytest.fixture(scope="module")
def rows(item_csv):
    return item_csv("cocomplexity-figure-2", recorded("curves")[0])


def test_its_columns_are_the_source_the_settings_and_numbers(rows):
    assert list(rows) == ["source", *CURVE, "amount", *NUMBERS]


def test_no_row_is_published(rows):
    assert set(rows.source) == {"recorded"}


def test_each_row_is_one_point_of_the_draw_at_the_published_size(rows):
    ours = rows.set_index([*CURVE, "amount"])
    units = json.loads(records.path_of("curves", paper=True).read_bytes())["units"]
    assert len(ours) == sum(len(unit["rows"]) for unit in units)
    for unit in units:
        curve = [unit["unit"][name] for name in CURVE]
        for stored in unit["rows"]:
            found = ours.loc[*curve, stored["amount"]]
            assert found.to_dict() == pytest.approx(
                {"source": "recorded"} | {name: stored[name] for name in NUMBERS}, abs=1e-6
            )


def test_with_replicates_each_row_is_the_mean_of_one_point_over_them(item_csv):
    rows = item_csv("cocomplexity-figure-2", recorded("curves")[1])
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
        found = ours.loc[point][NUMBERS]
        assert found.tolist() == pytest.approx(expected, abs=1e-9)
