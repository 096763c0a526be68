"""The CSV of Table 1, row by row against the record's file and the paper."""

import json

import pytest

from cocolib.workflow.report.shown import recorded
from cocolib.workflow.results import records

SETTINGS = ["dataset", "transform", "architecture"]

# The paper's columns are the MLP, the CNN, the SE-CNN and the RE-CNN. None is a blank.
PAPER = {
    ("mnist", "rotation"): [0.424, 0.3875, None, 0.357],
    ("mnist", "scale"): [0.2585, 0.2435, 0.1845, None],
    ("mnist", "shear"): [0.409, 0.3885, 0.385, 0.3385],
    ("mnist", "translation"): [0.425, 0.365, None, None],
    ("stl10", "rotation"): [0.393, 0.375, None, 0.3455],
    ("stl10", "scale"): [0.2545, 0.2205, 0.1905, None],
    ("stl10", "shear"): [0.386, 0.3725, 0.3535, 0.3545],
    ("stl10", "translation"): [0.2565, 0.213, None, None],
}


@pytest.fixture
def rows(item_csv):
    return item_csv("cocomplexity-table-1", *recorded("invariance"))


def test_its_columns_are_the_source_the_settings_and_numbers(rows):
    settings = ["dataset", "balanced", "transform", "architecture", "batches"]
    assert list(rows) == ["source", *settings, "value", "stderr", "low", "high"]
    assert set(rows.source) == {"recorded", "published"}


def test_each_recorded_row_is_one_unit_of_the_record(rows):
    units = json.loads(records.path_of("invariance").read_bytes())["units"]
    ours = rows[rows.source == "recorded"].set_index(SETTINGS)
    assert len(ours) == len(units)
    for unit in units:
        row = ours.loc[tuple(unit["unit"][name] for name in SETTINGS)]
        (stored,) = unit["rows"]
        assert (row.balanced, row.batches) == (unit["unit"]["balanced"], unit["unit"]["batches"])
        for column in ("value", "stderr", "low", "high"):
            assert row[column] == pytest.approx(stored[column], abs=1e-12)


def test_the_published_rows_are_the_papers_cells(rows):
    expected = {}
    for (dataset, transform), values in PAPER.items():
        for architecture, value in zip(["mlp", "cnn", "se-cnn", "re-cnn"], values, strict=True):
            if value is not None:
                expected[dataset, transform, architecture] = value
    theirs = rows[rows.source == "published"].set_index(SETTINGS)
    assert len(theirs) == len(expected)
    assert theirs.value.to_dict() == expected
