"""Call the user's `preprocess` in the way that it was written for.

It may take a batch of pixels from 0 to 1, one of Pillow's images, or one image as a tensor. It may
return a tensor, or a dictionary with ``pixel_values``, as Hugging Face's image processors do.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from cocolib.core.contract.arrays import UNSIGNED, as_inputs, as_tensor, find_channel_axis
from cocolib.core.contract.outputs import agree
from cocolib.core.seeds import seeded

Preprocess = Callable[[Any], Any]
"""A function from pixels to what a network takes."""

Reading = Callable[[Tensor], Tensor]
"""One way to call a `Preprocess`, as a function from a batch of pixels to a batch of inputs."""

_REPEATS = 4  # of the test for a random step
_NEARLY_BLIND = 0.05  # a response to the pixels, as a share of that under another reading
_NEARLY_SAME = 0.02  # a mean difference between two readings, as a share of the response


def reading_of(preprocess: Preprocess, ends: list[Tensor], channel_axis: int | None) -> Reading:
    """The way to call `preprocess` on inputs like these, which is checked to be a fixed function.

    Args:
        preprocess: The user's function.
        ends: Two inputs, each as a batch of one. Their sizes may differ.
        channel_axis: 1 or -1, for images whose shape leaves open where the channels are.
    """
    if isinstance(preprocess, type) or not callable(preprocess):
        raise ValueError(f"preprocess must be a function of a batch; got {preprocess!r}")
    first, last = ends
    if first.dtype in UNSIGNED:
        raise ValueError(
            f"the images are {first.dtype}, and preprocess may expect them as they are or from 0 "
            "to 1. Give them as floats on the scale that it expects, as in images / 255."
        )
    pair = torch.cat([first, last if last.shape == first.shape else first.flip(-1)])
    with seeded(0, "preprocess"):
        reading = _choose(preprocess, pair, channel_axis)
        _check_is_fixed(reading, pair)
    return reading


def resizes(preprocess: Preprocess, image: Tensor) -> bool:
    """Whether `preprocess` brings images of other sizes to one. `image` is a batch of one."""
    wider = torch.cat([image, image], 3)
    try:
        with seeded(0, "preprocess"):
            reading = _choose(preprocess, torch.cat([image, image]), channel_axis=1)
            return reading(image).shape == reading(wider).shape
    except ValueError:
        return False


def _choose(preprocess: Preprocess, pair: Tensor, channel_axis: int | None) -> Reading:
    on_batch = functools.partial(_on_batch, preprocess)
    on_pictures = functools.partial(_on_pictures, preprocess, channel_axis)
    on_each = functools.partial(_on_each, preprocess)
    if getattr(preprocess, "do_rescale", False):  # an image processor, which divides by 255
        _check_are_pixels(pair)
        return on_pictures

    batch_fault = _fault(on_batch, pair)
    picture_fault = _fault(_check_are_pixels, pair) or _fault(on_pictures, pair)
    if batch_fault is None and picture_fault is None:
        return _better(on_batch, on_pictures, pair)
    if batch_fault is None:
        return on_batch
    if picture_fault is None:
        return on_pictures
    if _fault(on_each, pair) is None:
        return on_each
    raise ValueError(f"{batch_fault}\nNor can it be given Pillow's images: {picture_fault}")


def _fault(attempt: Callable[[Tensor], object], pair: Tensor) -> ValueError | None:
    try:
        attempt(pair)
    except ValueError as fault:
        return fault
    return None


def _better(on_batch: Reading, on_pictures: Reading, pair: Tensor) -> Reading:
    """The reading for a function that takes both tensors and Pillow's images.

    If it hardly responds to tensors, it divides them by 255 once more, and was written for images.
    If the two nearly agree, 8-bit pixels go as images, since Pillow's resizing is the usual one.
    """
    ramp = torch.linspace(0, 1, pair[0].numel(), dtype=pair.dtype).view(pair.shape[1:])
    opposites = torch.stack([ramp, 1 - ramp])
    from_batch = on_batch(opposites).double()
    from_pictures = on_pictures(opposites).double()
    response = _response(from_pictures)
    if _response(from_batch) < min(_NEARLY_BLIND * response, _NEARLY_BLIND):
        return on_pictures
    if from_batch.shape != from_pictures.shape:
        return on_batch
    nearly_agree = (from_batch - from_pictures).abs().mean() <= _NEARLY_SAME * response
    has_eight_bits = torch.allclose(255 * pair, (255 * pair).round(), rtol=0, atol=1e-3)
    return on_pictures if nearly_agree and has_eight_bits else on_batch


def _response(results: Tensor) -> float:
    """The largest difference between the results for two opposite images."""
    return float((results[0] - results[1]).abs().max())


def _check_is_fixed(reading: Reading, pair: Tensor) -> None:
    together = reading(pair)
    for _ in range(_REPEATS):
        apart = torch.cat([reading(single) for single in pair.split(1)])
        if together.shape != apart.shape or not agree(together, apart, together):
            raise ValueError(
                "preprocess must treat each input by itself, and in the same way every time. Give "
                "it fixed statistics in place of the batch's, and leave out any random step."
            )


def _result(preprocess: Preprocess, given: Any) -> Tensor:
    try:
        result = preprocess(given)
    except Exception as error:  # the user's code may fail in any way
        shape = tuple(given.shape) if isinstance(given, Tensor) else given.size
        raise ValueError(
            f"preprocess fails on a {type(given).__name__} of size {shape}: {error}"
        ) from error
    if isinstance(result, Mapping) and "pixel_values" in result:
        return as_tensor(result["pixel_values"], "pixel_values")
    if not isinstance(result, Tensor):
        raise ValueError(f"preprocess must return a tensor, or pixel_values; got {result!r:.80}")
    return result


def _on_batch(preprocess: Preprocess, pixels: Tensor) -> Tensor:
    result = _result(preprocess, pixels.clone())
    if result.shape[:1] != pixels.shape[:1]:
        raise ValueError(
            f"preprocess must return a tensor with a row for each input; got {result!r:.80}"
        )
    return as_inputs(result, "the preprocessed inputs")


def _on_each(preprocess: Preprocess, pixels: Tensor) -> Tensor:
    if pixels.dim() != 4:
        raise ValueError("only images are preprocessed one by one")
    return _stacked([_result(preprocess, image) for image in pixels.clone()])


def _on_pictures(preprocess: Preprocess, channel_axis: int | None, pixels: Tensor) -> Tensor:
    pictures = _as_pictures(pixels, channel_axis)
    return _stacked([_picture_result(preprocess, picture) for picture in pictures])


def _picture_result(preprocess: Preprocess, picture: Image.Image) -> Tensor:
    """A grey image goes as RGB to a function that takes nothing else."""
    try:
        return _result(preprocess, picture)
    except ValueError:
        if picture.mode == "RGB":
            raise
    return _result(preprocess, picture.convert("RGB"))


def _stacked(results: list[Tensor]) -> Tensor:
    """The results for single images, which may each have been made a batch of one."""
    singles = [
        result[0] if result.dim() == 4 and len(result) == 1 else result for result in results
    ]
    return as_inputs(singles, "the preprocessed inputs")


def _check_are_pixels(pixels: Tensor) -> None:
    if not pixels.is_floating_point() or pixels.min() < 0 or pixels.max() > 1:
        raise ValueError(
            "to become Pillow's images, the inputs must be pixels from 0 to 1, but they run from "
            f"{pixels.min():g} to {pixels.max():g}. Have they been preprocessed already?"
        )


def _as_pictures(pixels: Tensor, channel_axis: int | None) -> list[Image.Image]:
    """Pixels from 0 to 1 as Pillow's images, of 8 bits. What a transform put beyond is clipped."""
    if pixels.dim() == 4:
        pixels = pixels.movedim(find_channel_axis(pixels.shape, channel_axis), 3).squeeze(3)
    is_rgb = pixels.dim() == 4 and pixels.shape[3] == 3
    if not (is_rgb or pixels.dim() == 3):
        raise ValueError("the inputs are neither grey nor RGB images")
    levels = pixels.float().mul(255).round_().clamp_(0, 255).byte().contiguous()
    return [Image.fromarray(image) for image in levels.numpy()]
