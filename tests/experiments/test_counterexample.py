"""The linear classifier of enlarged images, against plain computations and planted records."""

import collections
import math
import os
import shutil
import statistics
from pathlib import Path

import pytest
import torch

from cocolib.core.seeds import generator
from cocolib.experiments.normbounds import counterexample, counterexample_findings
from cocolib.workflow.report import claims
from cocolib.workflow.results import records
from cocolib.workflow.results.parameters import resolve


@pytest.fixture(scope="module")
def digits():
    """All the bundled digits, and the places of the sample that the seed 0 draws."""
    images, labels = counterexample.population("mnist-sample")
    drawn = torch.randint(len(labels), (40,), generator=generator(0, "enlarged sample"))
    return images, labels, drawn


@pytest.fixture(scope="module")
def templates(digits):
    images, labels, drawn = digits
    return counterexample.fit_templates(images[drawn], labels[drawn], classes=10)


@pytest.fixture(scope="module")
def rows():
    return counterexample.Enlarged("mnist-sample", 40, (1, 3), 0).run("cpu")


def test_the_population_is_both_splits(digits):
    _, labels, _ = digits
    assert len(labels) == 5000


def test_the_templates_tend_to_the_minimum_of_the_stated_objective(digits, monkeypatch):
    images, labels, drawn = digits
    monkeypatch.setattr(counterexample, "_ITERATIONS", 5000)
    templates = counterexample.fit_templates(images[drawn], labels[drawn], classes=10)
    weights = templates.flatten(1).double().requires_grad_()
    objective = weights.square().sum() / 2
    for image, label in zip(images[drawn], labels[drawn], strict=True):
        scores = weights @ image.flatten().double()
        rivals = scores[torch.arange(10) != label]
        objective = objective + 10 * (1 - scores[label] + rivals).relu().square().sum()
    objective.backward()
    assert weights.grad.norm() < 0.1 * weights.norm()


def test_the_spread_classifier_scores_enlarged_images_alike(digits, templates):
    images = digits[0][:20]
    scores = counterexample.spread_classifier(templates, 3)(counterexample.enlarge(images, 3))
    torch.testing.assert_close(scores, images.flatten(1) @ templates.flatten(1).T)


def test_the_true_error_is_that_on_the_whole_population(digits, templates, rows):
    images, labels, _ = digits
    wrong = (images.flatten(1) @ templates.flatten(1).T).argmax(1) != labels
    for row in rows:
        assert row["true_error"] == pytest.approx(wrong.double().mean().item(), abs=1e-3)


def test_the_gap_is_the_printed_formula_for_one_layer(digits, templates, rows):
    images, _, drawn = digits
    m = len(drawn)
    gamma = 20
    rho = 1.15 * gamma * templates.norm().item() / 3
    energy = images[drawn].square().sum(0).max().item()
    complexity = (rho + 1) * (1 + math.sqrt(2 * math.log(2 * 10))) * math.sqrt(energy) / m
    confidence = 3 * math.sqrt(math.log(2 * (rho + 2) ** 2 / 0.001) / (2 * m))
    expected = math.sqrt(8) * complexity / gamma + confidence
    assert rows[1]["printed_gap"] == pytest.approx(expected, rel=1e-4)


def test_enlarging_does_not_lower_our_own_bound(rows):
    assert rows[1]["sharper_gap"] == pytest.approx(rows[0]["sharper_gap"], rel=0.1)


@pytest.mark.parametrize("preset", ["canary", "smoke", "quick"])
def test_the_small_presets_need_no_download(preset):
    assert resolve("counterexample", preset, {}).dataset == ("mnist-sample",)


@pytest.mark.parametrize(
    "given, words",
    [({"enlargements": 500}, "enlargements must be"), ({"dataset": "mnist,stl10"}, "one data set")],
)
def test_a_bad_parameter_is_named(given, words):
    with pytest.raises(ValueError, match=words):
        resolve("counterexample", "smoke", given).units()


def test_one_seed_on_which_the_bound_holds_leaves_it_undecided(tmp_path, monkeypatch):
    shutil.copy(records.path_of("counterexample"), tmp_path)
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    run = records.load("counterexample")
    for row in run.units[-1]["rows"]:
        row["true_error"] = 0.6
    records.save(run)
    (claim,) = [each for each in claims.all_claims() if each.name == "photograph-counterexample"]
    assert claim.judge().data.status == "undecided"


@pytest.mark.parametrize("kind", ["Enlarged", "Fit"])
def test_the_table_has_the_mean_and_range_of_the_recorded_bounds_at_each_side(kind):
    run = records.load("counterexample")
    bounds = collections.defaultdict(list)
    for unit in run.units:
        for row in unit["rows"] if unit["kind"] == kind else []:
            side = (unit["unit"] | row)["side"]
            bounds[side].append(row["margin_error"] + row["printed_gap"])

    table = counterexample_findings.over_seeds(run, kind).set_index(["quantity", "side"])
    for side, values in bounds.items():
        found = table.loc["printed_bound", side]
        expected = [statistics.mean(values), min(values), max(values)]
        assert [found.value, found.low, found.high] == pytest.approx(expected)


@pytest.mark.skipif(
    not Path(os.environ.get("COCOLIB_DATA", ""), "stl10-28.npz").exists(), reason="needs STL-10"
)
def test_the_bound_fails_on_a_new_sample_of_photographs():
    (row,) = counterexample.Enlarged("stl10", 1000, (8,), 5).run("cpu")
    assert row["margin_error"] + row["printed_gap"] < row["true_error"]
