import pytest
import torch
import torch.nn.functional as F

import cocolib as cc
from cocolib.data.handwriting import Pen, _curve, drawn_digits
from cocolib.models.classifiers import Edges, Upright


def test_a_curve_passes_through_its_points_and_keeps_a_line_straight():
    points = torch.tensor([[[0.0, 0], [3, 1], [2, 5], [7, 4]]])
    assert torch.cdist(points, _curve(points)).amin(2).max() < 1e-2
    x, y = _curve(torch.tensor([[[0.0, 1], [1, 3], [2, 5]]]))[0].T
    assert torch.allclose(y, 2 * x + 1, atol=1e-5) and (x.diff() > -1e-6).all()


def test_drawn_digits_depend_on_the_seed_alone():
    state, first = torch.get_rng_state(), drawn_digits(25).images
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first, drawn_digits(25).images)
    assert not torch.equal(first, drawn_digits(25, seed=1).images)


def test_drawn_digits_are_20_pixels_across_with_full_ink():
    images = drawn_digits(200).images[:, 0]
    spans = torch.stack([(images.amax(axis) > 0.3).sum(1) for axis in (1, 2)]).amax(0)
    assert 18 <= spans.min() <= spans.max() <= 21
    assert images.min() == 0 and images.amax((1, 2)).min() > 0.9


def test_the_nearest_drawn_digit_names_most_real_ones_of_every_class():
    def features(images):
        return F.avg_pool2d(Edges()(Upright()(images)), 2).sqrt().flatten(1)

    drawn, digits = drawn_digits(1000), cc.load_dataset("mnist-sample", split="test")
    nearest = torch.cdist(features(digits.images), features(drawn.images)).argmin(1)
    right = drawn.labels[nearest] == digits.labels
    assert min(right[digits.labels == digit].float().mean() for digit in range(10)) > 0.8


def test_a_pen_thins_some_strokes_and_thickens_others_where_they_are():
    stroke = torch.zeros(200, 1, 28, 28)
    stroke[..., 4:24, 13:16] = 1
    drawn = cc.transforms.apply(Pen(0), stroke, seed=0)
    ink = drawn.sum((1, 2, 3)) / stroke[0].sum()
    assert ink.min() < 0.95 and ink.max() > 1.25
    assert not drawn[..., :11].any() and drawn[..., 6:22, 14].min() > 0.8
    assert torch.equal(drawn, Pen(0)(stroke, seed=0))


@pytest.mark.parametrize("shape", [(2, 1, 28, 28), (2, 3, 9, 12)])
def test_a_pen_leaves_a_blank_page_blank(shape):
    assert torch.equal(Pen(1)(torch.zeros(shape)), torch.zeros(shape))
