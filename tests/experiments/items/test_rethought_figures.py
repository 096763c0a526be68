"""The CSVs of the norm paper's six figures, row by row against the records' files and the paper."""

import collections
import dataclasses
import json
import statistics

import pytest

from cocolib.workflow.report.shown import Origin, Shown, recorded
from cocolib.workflow.results import records

NORMS = ["norm_1", "norm_2", "norm_3", "norm_4"]
ACCURACIES = ["train_accuracy", "test_accuracy"]

# For each figure: its experiment, its quantities, and whether it has a row for each epoch.
FIGURES = {
    1: ("decay", ["plotted_gap", "train_accuracy"], True),
    2: ("noise", ["plotted_gap", "repaired_bound", *ACCURACIES], True),
    3: ("noise", NORMS, True),
    4: ("size", ["rho", "plotted_gap", "repaired_bound"], False),
    5: ("batch", ["plotted_gap"], False),
    6: ("batch", NORMS, False),
}
SIZE = ["dataset", "size", "width", "lr", "decay_factor"]
SETTINGS = [*SIZE, "epochs", "random_labels", "fraction", "batch_size", "decay", "equal_steps"]

DECAYS = [0, 0.0001, 0.0005, 0.001, 0.003]
FRACTIONS = [0.1, 0.25, 0.5, 0.75, 1]
BATCHES = [32, 64, 128]

# For each figure: the settings that name a curve, the setting along it with its values, and the
# curves as they are read off the plots. None is a point that was not read.
PAPER = {
    1: (
        ["quantity", "random_labels"],
        ("decay", DECAYS),
        {
            ("plotted_gap", 0): [1400, 92, 7.6, 3.1, 1.06],
            ("plotted_gap", 1): [5100, 1350, 62, 0.37, 0.37],
            ("train_accuracy", 1): [0.99, 1.0, 0.82, 0.1, 0.1],
        },
    ),
    2: (
        ["quantity", "random_labels"],
        ("epoch", [60, 100, 200]),
        {
            ("plotted_gap", 0): [95, 90, 86],
            ("plotted_gap", 0.5): [800, 965, 1035],
            ("plotted_gap", 1): [1130, 1335, 1415],
            ("train_accuracy", 0): [None, None, 1.0],
            ("train_accuracy", 0.5): [None, None, 0.995],
            ("train_accuracy", 1): [None, None, 1.0],
            ("test_accuracy", 0): [None, None, 0.985],
            ("test_accuracy", 0.5): [None, None, 0.52],
            ("test_accuracy", 1): [None, None, 0.1],
        },
    ),
    3: (
        ["random_labels", "epoch"],
        ("quantity", NORMS),
        {
            (0, 200): [3.85, 3.95, 3.95, 4.3],
            (0.5, 200): [6.35, 6.65, 6.65, 10.4],
            (1, 200): [6.85, 7.15, 7.15, 11.55],
        },
    ),
    4: (
        ["quantity", "random_labels"],
        ("fraction", FRACTIONS),
        {
            ("rho", 0): [1255, 968, 555, 348, 248],
            ("rho", 0.5): [2192, 2441, 2537, 2813, 3020],
            ("rho", 1): [2372, 2703, 3047, 3599, 4137],
            ("plotted_gap", 0): [1344, 647, 261, 130, 75],
            ("plotted_gap", 0.5): [2363, 1653, 1206, 1092, 1022],
            ("plotted_gap", 1): [2547, 1828, 1451, 1399, 1399],
        },
    ),
    5: (
        ["quantity", "decay", "random_labels"],
        ("batch_size", BATCHES),
        {
            ("plotted_gap", 0.0001, 1): [1315, 1180, 1005],
            ("plotted_gap", 0.0001, 0): [90, 169, 278],
            ("plotted_gap", 0, 1): [4930, 3950, 2360],
            ("plotted_gap", 0, 0): [1385, 1055, 782],
        },
    ),
    6: (
        ["decay", "random_labels", "batch_size"],
        ("quantity", NORMS),
        {
            (0.0001, 1, 32): [6.73, 7.01, 7.01, 11.7],
            (0.0001, 1, 64): [7.08, 7.2, 7.2, 9.47],
            (0.0001, 1, 128): [7.58, 7.58, 7.58, 6.8],
            (0.0001, 0, 32): [3.88, 3.97, 3.97, 4.32],
            (0.0001, 0, 64): [5.09, 5.07, 5.07, 3.81],
            (0.0001, 0, 128): [6.38, 6.3, 6.3, 3.23],
            (0, 1, 32): [9.9, 9.8, 9.8, 14.6],
            (0, 1, 64): [10.1, 10.0, 10.0, 11.5],
            (0, 1, 128): [9.7, 9.6, 9.6, 7.75],
            (0, 0, 32): [8.85, 8.73, 8.73, 6.05],
            (0, 0, 64): [8.77, 8.65, 8.65, 4.73],
            (0, 0, 128): [8.63, 8.51, 8.51, 3.7],
        },
    ),
}


@pytest.fixture(scope="module")
def tables(item_csv):
    """Each figure's CSV, with both records of its experiment."""
    return {
        number: item_csv(f"rethought-figure-{number}", *recorded(experiment))
        for number, (experiment, _, _) in FIGURES.items()
    }


def stored_rows(unit, by_epoch):
    """A recorded run's values after each epoch, or only those at its end."""
    (final,) = unit["rows"]
    if not by_epoch:
        return [final]
    log = final["log"]
    return [dict(zip(log, values, strict=True)) for values in zip(*log.values(), strict=True)]


def stored_values(number):
    """The value of each seed in the two records' files, for each row that the CSV should have."""
    experiment, quantities, by_epoch = FIGURES[number]
    values = collections.defaultdict(list)
    for paper in (True, False):
        for unit in json.loads(records.path_of(experiment, paper=paper).read_bytes())["units"]:
            setting = tuple(unit["unit"][name] for name in SETTINGS)
            for row in stored_rows(unit, by_epoch):
                row["repaired_bound"] = row["margin_error"] + row["repaired_gap"]
                place = (*setting, row["epoch"]) if by_epoch else setting
                for quantity in quantities:
                    values[*place, quantity].append(row[quantity])
    return values


def by_settings(rows, settings, column):
    """A column's values by the rows' settings. No two rows may have the same."""
    indexed = rows.set_index(settings)
    assert indexed.index.is_unique
    return indexed[column].dropna().to_dict()


def recorded_column(rows, column):
    keys = [name for name in [*SETTINGS, "epoch", "quantity"] if name in rows]
    return by_settings(rows[rows.source == "recorded"], keys, column)


@pytest.mark.parametrize("number", FIGURES)
def test_each_recorded_value_is_the_mean_over_the_seeds_of_its_setting(tables, number):
    expected = {key: statistics.fmean(seeds) for key, seeds in stored_values(number).items()}
    assert recorded_column(tables[number], "value") == pytest.approx(expected)


@pytest.mark.parametrize("number", FIGURES)
@pytest.mark.parametrize("column, extreme", [("low", min), ("high", max)])
def test_only_several_seeds_give_a_range(tables, number, column, extreme):
    stored = stored_values(number)
    expected = {key: extreme(seeds) for key, seeds in stored.items() if len(seeds) > 1}
    assert recorded_column(tables[number], column) == pytest.approx(expected)


@pytest.mark.parametrize("number", FIGURES)
def test_the_published_rows_are_that_figures_own_values(tables, number):
    names, (along, places), curves = PAPER[number]
    expected = {}
    for curve, values in curves.items():
        for place, value in zip(places, values, strict=True):
            if value is not None:
                expected[*curve, place] = value
    theirs = tables[number].query("source == 'published'")
    assert by_settings(theirs, [*names, along], "value") == expected


@pytest.mark.parametrize("number", FIGURES)
def test_the_published_rows_state_the_published_size(tables, number):
    theirs = tables[number].query("source == 'published'")
    assert set(theirs[SIZE].itertuples(index=False)) == {("mnist", 60_000, 200, 0.01, 1)}


@pytest.mark.parametrize("number", [1, 5, 6])
def test_a_length_that_the_paper_does_not_give_is_left_empty(tables, number):
    assert tables[number].query("source == 'published'").epochs.isna().all()


def test_the_strongest_decay_ends_at_about_1_on_true_labels_and_at_the_floor_on_random(tables):
    ends = tables[1].query("decay == 0.003 and epoch == 200 and quantity == 'plotted_gap'")
    assert ends.set_index("random_labels").value.round(3).to_dict() == {0: 1.022, 1: 0.366}


def as_ones_own(experiment, *, paper=True, kind="TrainingRun", **parameters):
    """A record as if a user had just run it, with units of this kind and these parameters."""
    run = records.load(experiment, paper=paper)
    units = [unit | {"kind": kind} for unit in run.units]
    run = dataclasses.replace(run, units=units, parameters=run.parameters | parameters)
    return Shown(run, Origin.THIS_RUN)


def test_a_users_run_of_the_published_size_gets_the_published_values_of_its_settings(item_csv):
    rows = item_csv("rethought-figure-5", as_ones_own("batch"))
    assert rows.query("source == 'published'").batch_size.tolist() == [32] * 4


@pytest.mark.parametrize("change", [{"paper": False}, {"epochs": 100}, {"kind": "OwnRun"}])
def test_any_other_run_of_a_users_gets_no_published_value(item_csv, change):
    rows = item_csv("rethought-figure-5", as_ones_own("batch", **change))
    assert set(rows.source) == {"this run"}
