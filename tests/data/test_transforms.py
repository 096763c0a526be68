import random
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms import InterpolationMode, v2

from cocolib.core.seeds import GLOBAL_GENERATORS
from cocolib.data.handwriting import Pen
from cocolib.data.transforms import (
    TRANSFORMS,
    Elastic,
    Rotation,
    Scale,
    Shear,
    Translation,
    apply,
    in_parts,
    with_fill,
)

OURS = [
    *(kind() for kind in TRANSFORMS.values()),
    Scale(1.5, back=True),
    Elastic(degrees=30),
    Pen(shift=3),
]


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (Rotation(37), {"angle": -37}),
        (Rotation(180), {"angle": 180}),
        (Scale(0.7), {"scale": 0.7}),
        (Scale(1.2), {"scale": 1.2}),
        (Shear(25), {"shear": [25, 0]}),
        (Shear(80), {"shear": [80, 0]}),
        (Translation(2.5, direction=0), {"translate": [2.5, 0]}),
        (Translation(4, direction=90), {"translate": [0, -4]}),
    ],
)
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 12, 17)])
def test_agrees_with_torchvision(ours, theirs, shape):
    x = torch.rand(2, *shape)
    options = {"angle": 0, "translate": [0, 0], "scale": 1, "shear": [0, 0]} | theirs
    expected = v2.functional.affine(x, interpolation=InterpolationMode.BILINEAR, **options)
    torch.testing.assert_close(with_fill(ours, 0)(x), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1, 28, 28), (40, 3, 12, 17), (3, 1, 1, 5)])
def test_an_affine_map_is_pytorchs_to_the_last_digit(shape):
    images = torch.rand(shape)
    turn = Rotation(0, 180, fill=0)
    (matrices,) = turn.draw(len(images), seed=0)
    half = torch.tensor([shape[3] / 2, shape[2] / 2, 1], dtype=torch.float64)
    grid = F.affine_grid((matrices * half / half[:2, None]).float(), shape, align_corners=False)
    assert torch.equal(turn(images, seed=0), F.grid_sample(images, grid, align_corners=False))


def test_translations_cover_the_published_range_in_every_direction():
    dots = torch.zeros(2000, 1, 15, 15)
    dots[:, :, 7, 7] = 1
    moved, offsets = Translation()(dots, seed=0)[:, 0], torch.arange(15.0) - 7
    shifts = torch.stack([moved.sum(1) @ offsets, moved.sum(2) @ offsets], 1)
    distance = shifts.norm(dim=1)
    assert 0.499 < distance.min() < 0.52 and 3.98 < distance.max() < 4.001
    assert distance.mean() == pytest.approx(2.25, abs=0.08)
    assert shifts.mean(0).abs().max() < 0.15


@pytest.mark.parametrize("transform", [*(k() for k in TRANSFORMS.values()), v2.RandomRotation(180)])
def test_each_image_has_its_own_seeded_draw(digits, transform):
    copies, state = digits.images[:1].expand(8, -1, -1, -1), torch.get_rng_state()
    moved = apply(transform, copies, seed=1)
    assert len(moved.flatten(1).unique(dim=0)) == 8
    assert torch.equal(moved, apply(transform, copies, seed=1))
    assert not torch.equal(moved, apply(transform, copies, seed=2))
    assert torch.equal(state, torch.get_rng_state())


def test_a_right_angle_of_shear_leaves_a_blank(digits):
    assert Shear(90)(digits.images[:3]).abs().max() == 0


@pytest.mark.parametrize("make", [lambda: Scale(0), lambda: Shear(0, 120), lambda: Rotation(9, 1)])
def test_a_bad_range_is_refused(make):
    with pytest.raises(ValueError, match="range"):
        make()


@pytest.mark.parametrize(
    "transform, cause", [(Rotation, "must map"), (lambda x: x[..., 1:], "shape")]
)
def test_a_bad_transform_is_named(digits, transform, cause):
    with pytest.raises(ValueError, match=cause):
        apply(transform, digits.images[:2], seed=0)


@pytest.mark.parametrize("kind", TRANSFORMS.values())
@pytest.mark.filterwarnings("error")
def test_with_its_fill_a_transform_commutes_with_recolouring(digits, kind):
    x, paper = digits.images[:9], torch.tensor([1.0, -1.0, 0.5]).view(3, 1, 1)
    moved = kind()(x, seed=0)
    torch.testing.assert_close(kind(fill=1)(1 - x, seed=0), 1 - moved)
    torch.testing.assert_close(kind(fill=(1, -1, 0.5))(paper - x, seed=0), paper - moved)


@pytest.mark.parametrize("transform", OURS, ids=repr)
@pytest.mark.filterwarnings("error")
def test_by_default_each_image_is_filled_with_its_own_background(digits, transform):
    black = digits.images[:4] / digits.images[:4].amax((1, 2, 3), keepdim=True)
    paper = torch.tensor([1.0, -0.42, 0.5, 0.0]).view(4, 1, 1, 1)
    contrast = torch.tensor([-1.0, 3.2, 0.3, 255.0]).view(4, 1, 1, 1)
    moved = transform(paper + contrast * black, seed=0)
    expected = transform(black, seed=0)
    torch.testing.assert_close((moved - paper) / contrast, expected, atol=1e-4, rtol=0)


def test_each_channel_has_its_own_background():
    page = torch.tensor([1.0, 0.2, 0.6]).view(1, 3, 1, 1).expand(1, 3, 8, 8)
    assert torch.equal(Scale(0.5)(page), page)


@pytest.mark.parametrize("transform", OURS, ids=repr)
def test_on_black_the_default_is_exactly_a_fill_of_zero(digits, transform):
    images = digits.images[:20]
    assert torch.equal(transform(images, seed=0), with_fill(transform, 0)(images, seed=0))


def test_a_given_fill_wins_over_the_background():
    assert Rotation(45, fill=0)(torch.ones(2, 1, 8, 8)).min() < 0.1


@pytest.mark.parametrize("fill", [(1, 1, 1), "white", float("nan")])
def test_a_bad_fill_is_refused(fill):
    with pytest.raises(ValueError, match="one for each channel"):
        Rotation(fill=fill)(torch.ones(2, 1, 8, 8))


@pytest.mark.parametrize("transform", [Translation(2, direction=90), Pen()], ids=repr)
def test_with_fill_changes_only_the_fill_of_a_copy(transform):
    filled = with_fill(transform, 0)
    assert type(filled) is type(transform)
    assert vars(filled) == vars(transform) | {"fill": 0}
    assert transform.fill is None


@pytest.mark.parametrize("transform", [Rotation(fill=1), torch.fliplr])
def test_with_fill_leaves_other_transforms_alone(transform):
    assert with_fill(transform, 0) is transform


def test_a_shape_with_two_readings_needs_its_channel_axis():
    bands_last = torch.rand(2, 9, 9, 13)
    with pytest.raises(ValueError, match="channel_axis"):
        Rotation(90)(bands_last)
    expected = bands_last.movedim(3, 1).rot90(1, (2, 3))
    torch.testing.assert_close(Rotation(90)(bands_last, channel_axis=-1), expected)


@pytest.mark.parametrize("transform", [Rotation(180), lambda x: x.flip(2, 3)])
def test_apply_never_reads_the_layout_again(transform):
    narrow = torch.rand(2, 8, 6, 3)
    torch.testing.assert_close(apply(transform, narrow, seed=0), narrow.flip(2, 3))


@pytest.mark.parametrize("batch", [torch.rand(4, 5).double(), torch.arange(24).view(4, 3, 2)])
def test_another_callable_gets_examples_as_they_are(batch):
    moved = apply(lambda x: x.flip(1), batch, seed=0)
    torch.testing.assert_close(moved, batch.flip(1))


def test_a_result_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match=r"transform.*NaN"):
        apply(lambda x: x / 0, torch.zeros(2, 3), seed=0)


def from_every_generator(x):
    return Rotation()(x) + torch.rand(()) + np.random.normal() + random.gauss(0, 1)


class Dimmed(Rotation):
    def __call__(self, images, *, seed):
        return super().__call__(images, seed=seed) / 2


@pytest.mark.parametrize("transform", [*OURS, Dimmed(), from_every_generator])
def test_parts_of_any_sizes_give_what_the_whole_gives(transform):
    pool = torch.rand(12, 1, 28, 28)
    picks = torch.randint(12, (30,))
    parts = list(in_parts(transform, pool, picks.split([1, 7, 20, 2]), seed=3))
    assert [len(part) for part in parts] == [1, 7, 20, 2]
    rounding = 1e-6 if isinstance(transform, Pen) else 0  # its blur rounds a lone image otherwise
    whole = apply(transform, pool[picks], seed=3)
    torch.testing.assert_close(torch.cat(parts), whole, atol=rounding, rtol=0)


def test_between_parts_another_thread_may_seed_the_generators():
    def try_the_lock():
        if GLOBAL_GENERATORS.acquire(blocking=False):
            GLOBAL_GENERATORS.release()
            was_free.set()

    was_free = threading.Event()
    parts = in_parts(torch.rand_like, torch.zeros(4, 2), torch.arange(4).split(2), seed=0)
    next(parts)
    thread = threading.Thread(target=try_the_lock)
    thread.start()
    thread.join()
    assert was_free.is_set()
