"""The noisy labels and the bounds of the experiment ``again``."""

import pytest
import torch

import cocolib as cc
from cocolib.experiments.certificates import again_findings
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run


def unit_with(random_labels=0, size=4000):
    (unit,) = resolve("again", "smoke", {"random_labels": random_labels, "sizes": size}).units()
    return unit


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("share", [0.5, 1])
def test_nine_in_ten_random_labels_are_wrong(split, share):
    true = unit_with().sample(split).labels
    noisy = unit_with(share).sample(split).labels
    assert (noisy != true).float().mean() == pytest.approx(0.9 * share, abs=0.04)


def test_random_labels_cover_every_class():
    labels = unit_with(random_labels=1).sample("train").labels
    assert labels.bincount(minlength=10).min() > 330


def test_a_smaller_sample_is_the_start_of_a_larger_at_any_noise():
    small = unit_with(size=1000).sample("train")
    large = unit_with(random_labels=0.5).sample("train")
    assert torch.equal(small.images, large.images[:1000])


def test_the_picks_grow_as_the_square_root_of_the_size():
    assert [unit_with(size=size).picks for size in (1000, 4000)] == [20, 40]


def test_both_bounds_are_those_of_the_certified_network():
    unit = unit_with(random_labels=1, size=80)
    data = unit.sample("train")
    options = unit.options()
    certificate = cc.certify(unit.factory(), data.images, data.labels, device="cpu", **options)
    by_norms = cc.norm_bound(certificate.model, data.images, data.labels, delta=0.01)
    (row,) = unit.run("cpu")
    assert row["bound"] == pytest.approx(certificate.bound)
    assert row["norm"] == pytest.approx(by_norms.margin_error + by_norms.repaired_gap)


def test_a_share_of_random_labels_is_at_most_1():
    with pytest.raises(ValueError, match="random_labels must be from 0 to 1; got 50"):
        unit_with(random_labels=50)


@pytest.fixture
def certificate_alone():
    """A run of a network that the norm bound does not cover, on data with no test split."""
    unit = {"dataset": "own.npz", "architecture": "cnn", "transform": "plain", "width": 8}
    unit |= {"random_labels": 0, "size": 100}
    row = {"bound": 0.6, "n": 100, "picked": 20, "missed": 20}
    row |= dict.fromkeys(["test_error", "holdout", "rho", "norm", "printed"])
    return Run("again", {}, [{"kind": "Noisy", "unit": unit, "rows": [row]}])


def test_a_bound_that_does_not_apply_has_no_row(certificate_alone):
    assert again_findings.bounds(certificate_alone).quantity.tolist() == ["bound"]


def test_the_error_on_the_sample_leaves_out_the_picks(certificate_alone):
    assert again_findings.by_setting(certificate_alone).sample_error.tolist() == [20 / 80]
