"""Read images and labels from Python's objects: a pair, a torch ``Dataset`` or a ``DataLoader``."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, Subset

from cocolib.core.contract.arrays import as_images, as_tensor
from cocolib.data import pictures
from cocolib.data.classes import names_in
from cocolib.data.readers import STREAMING, Examples, check_size


def is_pair(source: Any) -> bool:
    """Whether this is ``(images, labels)``, with the images in one array or tensor."""
    return isinstance(source, tuple | list) and len(source) == 2 and hasattr(source[0], "shape")


def class_names(source: Any) -> tuple[str, ...] | None:
    """A data set's own ``classes``, unless it changes its labels so that they may not apply."""
    while isinstance(source, DataLoader | Subset):
        source = source.dataset
    if getattr(source, "target_transform", None) is not None:
        return None
    return names_in(getattr(source, "classes", None))


def read(source: Any, channel_axis: int | None) -> Examples:
    """All the examples, in the order in which the source gives them."""
    if is_pair(source):
        return Examples(source[0], source[1])
    if _is_pair_of_lists(source):
        source = _zipped(*source)
    length = _announced_length(source)
    images: list[Tensor] = []
    labels = []
    sixteen_bits = False
    for image, label in _items(source):
        images.append(_pixels(image, channel_axis))
        labels.append(label.tolist() if hasattr(label, "tolist") else label)
        sixteen_bits = sixteen_bits or _has_sixteen_bits(image)
        shape = max(length, len(images)), *images[-1].shape
        check_size(shape, f"The {type(source).__name__}", STREAMING)
        _check_last_shape(images)
    if not images:
        raise ValueError(f"the {type(source).__name__} has no items")
    stacked = torch.stack(torch.broadcast_tensors(*images))  # grey among colour becomes RGB
    return Examples(stacked, labels, class_names(source), channel_axis=1, sixteen_bits=sixteen_bits)


def _announced_length(source: Any) -> int:
    """How many examples a source says it has, so that too many are refused at once. Or else 0."""
    if isinstance(source, DataLoader):
        is_sampled = isinstance(source.sampler, Sized) and source.batch_size is not None
        source = source.sampler if is_sampled else source.dataset
    return len(source) if isinstance(source, Sized) else 0


def _is_pair_of_lists(source: Any) -> bool:
    """Whether this is a list of images with their labels, and not a list of two examples."""
    if not (isinstance(source, tuple | list) and len(source) == 2):
        return False
    return isinstance(source[0], tuple | list) and all(map(_is_image, source[0]))


def _is_image(value: Any) -> bool:
    is_rows = isinstance(value, list) and bool(value) and isinstance(value[0], list)
    return is_rows or isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2


def _is_indexed(source: Any) -> bool:
    if isinstance(source, Mapping | IterableDataset):
        return False
    return isinstance(source, Sized) and hasattr(source, "__getitem__")


def _zipped(images: Any, labels: Any) -> list[tuple[Any, Any]]:
    if len(images) != len(labels):
        raise ValueError(f"expected one label for each of {len(images)} images; got {len(labels)}")
    return list(zip(images, labels, strict=True))


def _items(source: Any) -> Iterator[tuple[Any, Any]]:
    """Each image with its label."""
    if isinstance(source, DataLoader):
        for batch in source:
            images, labels = _pair(batch, "each batch of the DataLoader")
            if np.ndim(labels) == 0:  # with batch_size=None it gives single examples
                yield images, labels
            else:
                yield from _zipped(images, labels)
    elif isinstance(source, IterableDataset):
        for item in source:
            yield _pair(item, "each item of the Dataset")
    elif _is_indexed(source):
        for index in range(len(source)):
            yield _pair(source[index], f"item {index} of the Dataset")
    else:
        raise ValueError(
            "expected a name, a path, (images, labels), a Dataset with a length or a DataLoader; "
            f"got a {type(source).__name__}"
        )


def _pair(item: Any, what: str) -> tuple[Any, Any]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise ValueError(f"{what} must be a pair (image, label); got {item!r:.80}")
    return item[0], item[1]


def _pixels(image: Any, channel_axis: int | None) -> Tensor:
    if isinstance(image, Image.Image):
        return pictures.pixels(image)
    batch = as_tensor(image, "images")[None]
    return as_images(batch, channel_axis=channel_axis)[0].clone()  # a source may reuse its memory


def _has_sixteen_bits(image: Any) -> bool:
    if isinstance(image, Image.Image):
        return pictures.has_sixteen_bits(image)
    return as_tensor(image, "images").dtype == torch.uint16


def _check_last_shape(images: list[Tensor]) -> None:
    first = tuple(images[0].shape)
    last = tuple(images[-1].shape)
    is_grey_among_colour = first[1:] == last[1:] and {first[0], last[0]} == {1, 3}
    if first != last and not is_grey_among_colour:
        raise ValueError(
            f"items 0 and {len(images) - 1} have the shapes {first} and {last}. "
            "Resize them to one shape."
        )
