"""The CSVs of Tables 2 and 3, row by row against the record's file and the paper."""

import dataclasses
import json

import pytest

from cocolib.workflow.report.shown import Origin, Shown, recorded
from cocolib.workflow.results import records

SETTINGS = ["dataset", "balanced", "architecture"]

# In the order of the paper's columns, which is not the same in the two tables.
COLUMNS = {2: ["mlp", "cnn", "re-cnn", "se-cnn"], 3: ["mlp", "cnn", "se-cnn", "re-cnn"]}
PAPER = {
    2: {"mnist": [0.4415, 0.44, 0.438, 0.438], "stl10": [0.4295, 0.436, 0.43, 0.4375]},
    3: {"mnist": [0.4492, 0.4589, 0.4479, 0.4472], "stl10": [0.4352, 0.4465, 0.4405, 0.4570]},
}

pytestmark = pytest.mark.parametrize("number", [2, 3])


@pytest.fixture
def rows(item_csv, number):
    return item_csv(f"cocomplexity-table-{number}", *recorded("dissociation"))


def test_its_columns_are_the_source_the_settings_and_numbers(rows):
    settings = ["dataset", "balanced", "balanced_images", "architecture"]
    assert list(rows) == ["source", *settings, "value", "stderr", "low", "high"]


def test_each_recorded_row_is_one_unit_of_the_record_at_the_published_m(rows, number):
    units = json.loads(records.path_of("dissociation").read_bytes())["units"]
    ours = rows[rows.source == "recorded"].fillna({"balanced_images": 0}).set_index(SETTINGS)
    assert len(ours) == len(units)
    for unit in units:
        row = ours.loc[tuple(unit["unit"][name] for name in SETTINGS)]
        by_setting = {(each["pairs"], each["anchored"]): each for each in unit["rows"]}
        stored = by_setting[1000, number == 3]
        assert row.balanced_images == unit["unit"].get("images", 0)
        for column in ("value", "stderr", "low", "high"):
            assert row[column] == pytest.approx(stored[column], abs=1e-12)


def test_the_published_rows_are_the_papers_cells(rows, number):
    expected = {}
    for dataset, values in PAPER[number].items():
        for architecture, value in zip(COLUMNS[number], values, strict=True):
            expected[dataset, False, architecture] = value
    theirs = rows[rows.source == "published"].set_index(SETTINGS)
    assert len(theirs) == len(expected)
    assert theirs.value.to_dict() == expected


@pytest.mark.parametrize("networks, published_rows", [(1000, 8), (100, 0)])
def test_a_users_run_has_published_rows_only_at_the_published_size(
    item_csv, number, networks, published_rows
):
    run = records.load("dissociation")
    own = dataclasses.replace(run, parameters=run.parameters | {"n_networks": networks})
    rows = item_csv(f"cocomplexity-table-{number}", Shown(own, Origin.THIS_RUN))
    assert (rows.source == "published").sum() == published_rows
