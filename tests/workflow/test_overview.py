"""A sweep's summary, which averages over repeated runs and over nothing else."""

import pandas as pd
import pytest

from cocolib.workflow import catalogue
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.results import records
from cocolib.workflow.results.parameters import EXPERIMENTS, parameter_class
from cocolib.workflow.sweep import overview, sweepfolder


def as_a_sweep(experiment):
    """The table of a sweep whose one point is the experiment's record, and its chapter."""
    run = records.load(experiment) or Chapter({"preset": "smoke"}, experiment).run()
    rows = sweepfolder.rows_of("point", vars(run) | {"preset": "full"})
    return pd.DataFrame(rows), catalogue.experiments()[experiment]


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_experiment_has_an_overview(experiment):
    picture = overview.draw(*as_a_sweep(experiment), [])
    assert pd.notna(picture.axes[0].lines[0].get_ydata()).any()


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_the_rows_that_a_summary_averages_are_replicates(experiment):
    table, chapter = as_a_sweep(experiment)
    _, _, query = parameter_class(experiment).main
    rows = table.query(query) if query else table
    repeats = list(rows.columns.intersection(["replicate", "unit_seed"]))
    settings = overview.summarise(table, chapter, []).settings
    assert not rows.duplicated([*settings, *repeats]).any()


def test_a_setting_that_is_left_unset_is_not_averaged_with_one_that_is_set():
    table = pd.DataFrame({"optimiser": [None, "adam"], "kind": "OwnRun", "gap": [0.1, 0.3]})
    rows = overview.summarise(table, "normbounds/noise", ["optimiser"]).rows
    assert dict(zip(rows.optimiser, rows.value, strict=True)) == {"adam": 0.3, "unset": 0.1}


@pytest.mark.parametrize(("kind", "value"), [("TrainingRun", 9), ("OwnRun", 0.1)])
def test_the_experiment_chooses_the_result_that_suits_its_units(kind, value):
    table = pd.DataFrame([{"kind": kind, "gap": 0.1, "plotted_gap": 9}])
    assert overview.summarise(table, "normbounds/noise", []).rows.value.tolist() == [value]


def test_a_rates_bars_over_two_seeds_stay_within_0_and_1():
    table = pd.DataFrame({"m": [20, 20, 30, 30], "seed": [0, 1] * 2, "value": [0, 0.2, 0.8, 1]})
    (bars,) = overview.draw(table, "cocomplexity/invariance", ["m"]).axes[0].collections
    assert [list(bar[:, 1].round(6)) for bar in bars.get_segments()] == [[0, 1], [0, 1]]
