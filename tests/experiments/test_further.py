"""The experiments that go beyond the norm paper's figures, and the tables that chapters share."""

import math
from dataclasses import replace

import pandas as pd
import pytest
import torch

import cocolib as cc
from cocolib.experiments.normbounds import counterexample, steps_findings, unbiased
from cocolib.experiments.normbounds.shared import drawing, published, summaries, tidy
from cocolib.training import standardise, training_set
from cocolib.workflow.report import trained
from cocolib.workflow.results import records
from cocolib.workflow.results.parameters import resolve


def units(experiment, **given):
    return resolve(experiment, "smoke", given).units()


def steps(unit):
    protocol = unit.protocol()
    return protocol.epochs * (protocol.epoch_size or protocol.size) / protocol.batch_size


@pytest.fixture(scope="module")
def real_and_grown():
    """A training set of 40 real images, and that set grown to 100 by deformed copies."""
    real, *_, deformed = units("more", fraction=[1, 2.5], random_labels=0, equal_steps=False)
    return training_set(real.images(), real.protocol(), seed=0), deformed.images()


def test_a_grown_set_starts_with_the_real_images(real_and_grown):
    real, grown = real_and_grown
    assert torch.equal(grown.images[:40], real.images)


def test_copies_keep_their_labels(real_and_grown):
    real, grown = real_and_grown
    assert torch.equal(grown.labels, real.labels.repeat(3)[:100])


def test_no_two_copies_are_the_same(real_and_grown):
    _, grown = real_and_grown
    assert len(grown.images.flatten(1).unique(dim=0)) == 100


def test_a_copy_is_nearer_to_its_own_image_than_to_another(real_and_grown):
    real, grown = real_and_grown
    copies = grown.images[40:80]
    from_its_own = (copies - real.images).abs().mean()
    from_another = (copies - real.images.roll(1, 0)).abs().mean()
    assert from_its_own < 0.8 * from_another


def test_at_equal_steps_every_fraction_takes_as_many():
    runs = units("more", fraction=[0.5, 1, 4], equal_steps=True)
    assert {steps(run) for run in runs} == {5}


def test_the_larger_batch_runs_for_equal_epochs_and_for_equal_steps():
    runs = units("steps", size=128)
    assert {(run.batch_size, steps(run)) for run in runs} == {(32, 16), (128, 4), (128, 16)}


def test_the_runs_from_the_whole_set_keep_the_total_decay():
    small, whole = units("more", fraction=1, random_labels=0, equal_steps=False, whole_epochs=2)
    assert (small.size, whole.size) == (40, 4000)
    total_decay = steps(small) * small.protocol().decay
    assert steps(whole) * whole.protocol().decay == pytest.approx(total_decay)


def test_a_run_with_no_biases_has_the_guarantee_that_norm_bound_gives(monkeypatch):
    networks = []

    def keep(_, model):
        networks.append(model)
        return {}

    monkeypatch.setattr(unbiased.UnbiasedRun, "extra_columns", keep)
    unit = units("unbiased")[0]
    (row,) = unit.run("cpu")
    sample = training_set(unit.images(), unit.protocol(), seed=0)
    bound = cc.norm_bound(networks[0], standardise(sample.images), sample.labels, strict=True)
    assert trained.sharper_gap(pd.Series(row)) == pytest.approx(bound.sharper_gap)


def test_the_share_of_active_units_on_a_network_whose_biases_decide_it():
    model = cc.models.SparseCNN(width=4)
    for layer, active in zip(model[:6:2], (4, 1, 1), strict=True):
        layer.parametrizations.weight.original0.data.zero_()
        layer.bias.data = torch.tensor([1.0] * active + [-1.0] * (4 - active))
    found = replace(units("inputs")[0], input_noise=0.5).extra_columns(model)
    assert found == {"active_clean": 0.5, "active_noisy": 0.5, "bias": 0}


def test_a_batch_size_whose_runs_all_diverged_leaves_its_effects_missing():
    run = records.load("steps")
    for unit in run.units:
        unit["rows"][0]["diverged"] = unit["unit"]["batch_size"] == 32
    assert steps_findings.batch_effects(run).isna().all(axis=None)


def test_a_setting_that_several_figures_show_is_judged_by_figure_2():
    runs = pd.DataFrame(published.RUNS).set_index(published.SETTINGS)
    assert runs.plotted_gap[0, 1, 32, 0.0001] == 86  # Figures 1, 4 and 5 have 92, 75 and 90


def test_a_run_at_another_rate_is_not_of_the_published_size():
    run = records.load("noise", paper=True)
    assert summaries.at_published_size(run)
    assert not summaries.at_published_size(replace(run, parameters=run.parameters | {"lr": 0.1}))


def test_a_quantity_with_no_values_gets_no_rows():
    rows = pd.DataFrame({"width": [8], "rho": [2.0], "margin": [math.nan]})
    table = tidy.over_seeds(rows, ["rho", "margin", "flatness"], ["width"])
    assert table.quantity.tolist() == ["rho"]


def test_a_wide_table_keeps_its_order_where_a_published_value_is_missing():
    rows = pd.DataFrame(
        [("rho", "ours", 1), ("margin", "ours", 2), ("margin", "published", 3)],
        columns=["quantity", "run", "value"],
    )
    table = drawing.wide(rows, ["quantity"], "run")
    assert table.fillna("").reset_index().to_numpy().tolist() == [
        ["ρ", "", "1"],
        ["margin", "3", "2"],
    ]


@pytest.fixture(scope="module")
def fields():
    return counterexample.fields(50, 40, torch.Generator().manual_seed(0))


def test_a_random_field_has_a_length_of_about_one(fields):
    assert fields.square().sum((1, 2, 3)).mean() == pytest.approx(1, rel=0.05)


def test_a_random_field_is_smooth(fields):
    correlation = (fields[..., 1:] * fields[..., :-1]).mean() / fields.square().mean()
    assert correlation == pytest.approx(0.89, abs=0.03)


def test_random_fields_are_independent(fields):
    inner_products = (fields[1:] * fields[:-1]).sum((1, 2, 3))
    assert abs(inner_products.mean()) < 0.05


@pytest.mark.parametrize(
    "experiment, name, value",
    [("more", "fraction", 50), ("inputs", "input_noise", -1), ("counterexample", "sides", 3)],
)
def test_a_bad_parameter_is_named(experiment, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        units(experiment, **{name: value})
