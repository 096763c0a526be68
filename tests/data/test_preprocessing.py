"""A model's own preprocessing gives what it gives on Pillow's images, whatever their sizes."""

import collections

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import nn

import cocolib as cc
from cocolib.data.sources import network_inputs

SIZES = [(40, 30), (24, 36), (24, 36), (50, 20), (16, 16), (33, 31)] * 2


def as_floats(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def for_pictures(picture):
    """As torchvision's Resize, CenterCrop, ToTensor and Normalize."""
    return (as_floats(ImageOps.fit(picture, (8, 8))) - 0.5) / 0.25


def for_both(given):
    """As timm's transform, which resizes tensors in a slightly different way."""
    if isinstance(given, Image.Image):
        return for_pictures(given)
    side = min(given.shape[-2:])
    top, left = ((length - side) // 2 for length in given.shape[-2:])
    square = given[..., top : top + side, left : left + side]
    return (F.interpolate(square, (8, 8), mode="bicubic", antialias=True) - 0.5) / 0.25


class Processor:
    """As Hugging Face's, which divides even floats by 255, unless it is told not to."""

    do_rescale = True

    def __call__(self, given, do_rescale=True):
        scale = 1 if do_rescale else 255
        if isinstance(given, Image.Image):
            pixels = [scale * as_floats(ImageOps.fit(given, (8, 8)))]
        else:
            pixels = scale * (0.25 * for_both(given) + 0.5) / 255
        return collections.UserDict(pixel_values=[((x - 0.5) / 0.25).numpy() for x in pixels])


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    """A folder of smooth images of mixed sizes, one of which is grey."""
    root = tmp_path_factory.mktemp("photographs")
    rng = np.random.default_rng(0)
    for index, size in enumerate(SIZES):
        picture = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8)).resize(size)
        folder = root / "ab"[index // 6]
        folder.mkdir(exist_ok=True)
        picture.convert("L" if index == 3 else "RGB").save(folder / f"{index:02}.png")
    return root


def plainly(folder, move=lambda picture: picture):
    paths = sorted(folder.glob("*/*.png"))
    return torch.stack([for_pictures(move(Image.open(path).convert("RGB"))) for path in paths])


def inputs(source, preprocess):
    stream = network_inputs(source, labelled=False, preprocess=preprocess)
    return torch.cat([part.inputs for part in stream.parts()])


@pytest.mark.parametrize(
    "preprocess",
    [
        for_pictures,
        for_both,
        Processor(),
        lambda given: Processor()(given),
        lambda given: for_pictures(given)[None],
    ],
    ids=["pictures", "both", "processor", "processor in a lambda", "a batch of one"],
)
def test_the_network_gets_exactly_what_pillows_images_give(photographs, preprocess):
    assert torch.equal(inputs(photographs, preprocess), plainly(photographs))


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda pixels: Processor()(pixels, do_rescale=False),
        lambda pixels: for_both(pixels.clone()),
        lambda image: for_both(image.permute(0, 1, 2)[None])[0],
    ],
    ids=["processor for pixels", "batches", "single tensors"],
)
def test_a_function_of_tensors_gets_pixels_from_0_to_1(photographs, preprocess):
    assert (inputs(photographs, preprocess) - plainly(photographs)).abs().mean() < 0.05


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 2, bias=False))


def test_a_transform_acts_on_the_whole_photograph_before_the_crop(photographs):
    def left_half_black(image):
        image[..., :12] = 0
        return image

    def on_picture(picture):
        picture.paste(0, (0, 0, 12, picture.height))
        return picture

    found = cc.consistency(network(), photographs, left_half_black, preprocess=Processor())
    assert torch.equal(found.after[:, 0], network()(plainly(photographs, on_picture)).argmax(1))


def test_the_measures_are_those_on_the_preprocessed_images(photographs):
    only = ["margin", "mixup", "flatness"]
    found = cc.diagnose(network(), photographs, preprocess=for_pictures, only=only)
    assert found.equals(cc.diagnose(network(), plainly(photographs), [0] * 6 + [1] * 6, only=only))


def test_a_bound_is_checked_with_its_preprocess_or_on_the_results(photographs):
    found = cc.holdout_bound(network(), photographs, preprocess=Processor())
    assert found.check(photographs, preprocess=Processor())
    assert found.check(plainly(photographs), [0] * 6 + [1] * 6)


def test_an_overlap_is_seen_through_the_preprocessing(photographs):
    reference = cc.holdout_bound(network(), photographs, preprocess=for_pictures)
    with pytest.raises(ValueError, match="overlap"):
        cc.disagreement_bound(network(), reference, photographs / "a", preprocess=for_pictures)


def test_mixed_proportions_are_refused_if_nothing_resizes_them(photographs):
    with pytest.raises(ValueError, match="other proportions"):
        cc.holdout_bound(network(), photographs, preprocess=lambda pixels: 2 * pixels - 1)


def test_a_grey_image_goes_as_rgb_to_a_function_that_needs_it():
    grey = torch.randint(256, (3, 1, 8, 8)) / 255
    assert torch.equal(inputs(grey, for_pictures), ((grey - 0.5) / 0.25).expand(-1, 3, -1, -1))


def test_a_preprocess_that_flips_at_random_is_refused(photographs):
    def for_training(picture):
        return for_pictures(ImageOps.mirror(picture) if torch.rand(()) < 0.5 else picture)

    with pytest.raises(ValueError, match="random step"):
        cc.holdout_bound(network(), photographs, preprocess=for_training)


def test_images_that_are_preprocessed_already_are_refused(photographs):
    with pytest.raises(ValueError, match="preprocessed already"):
        cc.consistency(network(), plainly(photographs), abs, preprocess=Processor())
