"""The set-up that the experiments on images share: their classes, networks and transforms."""

from dataclasses import replace

import numpy as np
import pytest

from cocolib.workflow.results.parameters import resolve


def units(experiment, preset="smoke", **given):
    return resolve(experiment, preset, given).units()


@pytest.fixture(scope="module")
def replicates():
    """A cell for each architecture, in as many replicates as MNIST has pairs of classes to use."""
    return units("invariance", replicates=44, transforms="shear")


def test_the_architectures_of_a_replicate_share_their_classes(replicates):
    assert len({(cell.replicate, cell.classes) for cell in replicates}) == 44


def test_the_architectures_of_a_replicate_share_their_batches(replicates):
    assert len({(cell.replicate, cell.sampling_options()["seed"]) for cell in replicates}) == 44


def test_each_replicate_has_new_classes(replicates):
    assert len({cell.classes for cell in replicates}) == 44


def test_six_is_never_paired_with_nine(replicates):
    assert (6, 9) not in {cell.classes for cell in replicates}


def test_given_classes_serve_every_replicate():
    cells = units("invariance", replicates=3, classes="7,3")
    assert {cell.classes for cell in cells} == {(3, 7)}


def test_one_class_given_twice_is_refused():
    with pytest.raises(ValueError, match="two different classes"):
        units("invariance", classes="3,3")


@pytest.fixture
def own(tmp_path):
    """The name of an architecture with ten outputs, whose large biases make it constant."""
    source = """
from torch import nn

def make():
    head = nn.Linear(784, 10)
    nn.init.normal_(head.bias, std=1000)
    return nn.Sequential(nn.Flatten(), head)
"""
    (tmp_path / "net.py").write_text(source)
    return f"{tmp_path / 'net.py'}:make"


def test_the_users_architecture_is_balanced_unless_they_say_otherwise(own):
    given = {"architectures": own, "transforms": "rotation", "outputs": "3,7"}
    (by_default,) = units("invariance", **given)[0].run("cpu")
    (as_drawn,) = units("invariance", balanced=False, **given)[0].run("cpu")
    assert as_drawn["value"] == 0
    assert by_default["value"] > 0.3


def test_a_built_in_architecture_beside_the_users_is_balanced_alike(own):
    cell = units("invariance", architectures=["cnn", own], outputs="3,7")[0]
    signs = cell.space("cpu").signs(cell.pool().images)
    assert cell.architecture == "cnn"
    assert signs.mean(1).abs().max() < 0.25


def test_outputs_are_compared_on_their_own_classes(own):
    cells = units("invariance", architectures=own, outputs="7,3", replicates=3)
    assert {cell.classes for cell in cells} == {(3, 7)}


def test_outputs_that_are_no_classes_need_the_classes_named(own):
    with pytest.raises(ValueError, match="with `classes`"):
        units("invariance", architectures=own, outputs="3,70")


def test_classes_may_be_given_by_name(tmp_path):
    images = np.zeros((3, 28, 28), np.uint8)
    np.savez(tmp_path / "pets.npz", images=images, labels=["cat", "dog", "owl"])
    cells = units("invariance", dataset=tmp_path / "pets.npz", classes="owl,cat")
    assert {cell.classes for cell in cells} == {(0, 2)}


@pytest.mark.parametrize(
    "dataset, name, fill",
    [
        ("stl10", "rotation", 0),
        ("stl10", "rotation(0, 30, fill=1)", 1),
        ("photos.npz", "rotation", None),
    ],
)
def test_only_the_named_data_sets_get_the_papers_fill(dataset, name, fill):
    cell = replace(units("invariance")[0], dataset=dataset)
    assert cell.transform_named(name).fill == fill
