"""The tasks and the augmentations of the experiment ``worth``."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import cocolib as cc
from cocolib.workflow.results.parameters import resolve


def units(**given):
    return resolve("worth", "smoke", given).units()


@pytest.fixture
def turned_dots(tmp_path):
    """The units of the turned task, on images that all have one dot right of the centre."""
    images = np.zeros((800, 28, 28))
    images[:, 13:15, 22:24] = 1
    np.savez(tmp_path / "dots.npz", images=images, labels=np.arange(800) % 2)
    return units(dataset=tmp_path / "dots.npz", size=800, tasks="turned")


def test_turned_images_cover_the_circle(turned_dots):
    images = turned_dots[0].sample("train").images
    in_each_quarter = F.avg_pool2d(images, 14).flatten(1).argmax(1).bincount()
    assert in_each_quarter.tolist() == pytest.approx([200] * 4, abs=39)


def test_every_network_gets_the_same_turned_images(turned_dots):
    by_network = {unit.architecture: unit for unit in turned_dots}
    mlp_images = by_network["mlp"].sample("train").images
    assert torch.equal(mlp_images, by_network["cnn"].sample("train").images)


def test_matched_is_the_tasks_own_augmentation():
    grid = units(architectures="mlp", tasks="upright,turned", transforms="matched,circle")
    found = [(unit.task, unit.augment()[0].degrees) for unit in grid]
    assert found == [("upright", 13), ("upright", 180), ("turned", 180)]


def test_the_last_picks_are_places_in_the_sample():
    unit = units(architectures="mlp", rounds=2)[0]
    data = unit.sample("train")
    options = unit.options()
    certificate = cc.certify(unit.factory(), data.images, data.labels, device="cpu", **options)
    (row,) = unit.run("cpu")
    assert list(map(int, row["last_picks"].split())) == certificate.picked[12:].tolist()
