"""The report's images. A folder or a lazy ``Dataset`` is opened, and read only when it is used."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cocolib.core import usercode
from cocolib.core.contract.arrays import as_images, is_lazy
from cocolib.core.contract.streams import Held, Mapped, Picked, Stream
from cocolib.core.seeds import generator, seeded
from cocolib.data import folders, loaders, objects
from cocolib.data.datasets import NAMES, check_same_numbering, in_unit_range
from cocolib.data.preprocessing import Preprocess
from cocolib.data.readers import NEARLY_BLACK
from cocolib.data.sources import open_stream
from cocolib.generalization.certificates.copies import input_keys
from cocolib.workflow import base


@dataclass(frozen=True)
class Split:
    """Images as pixels from 0 to 1, with their channels first.

    Attributes:
        stream: The images, with their labels if they have any.
        classes: The name of each label, if they have names.
        stamp: Text that changes whenever the images do, if it can be had without reading them.
        resize: How a folder's images are resized, if anyone has said.
    """

    stream: Stream
    classes: tuple[str, ...]
    stamp: str | None = None
    resize: str | None = None

    def sample(self, count: int, seed: int) -> Stream:
        """So many of the images, at random."""
        order = torch.randperm(len(self.stream), generator=generator(seed, "examples"))
        return Picked(self.stream, order[:count])

    def checksum(self, used: Stream | None = None) -> str:
        """Text that changes whenever the images do, or at least those that are `used`."""
        if self.stamp is not None:
            return self.stamp
        digest = hashlib.sha256()
        for inputs, labels in (self.stream if used is None else used).parts():
            assert labels is not None
            digest.update(torch.stack([input_keys(inputs), labels], 1).numpy().data)
        return digest.hexdigest()[:16]


def open_split(dataset: str, split: str, preprocess: Preprocess | None, *, bounded: bool) -> Split:
    """One split of a chapter's data set.

    Args:
        dataset: Its standard name.
        split: ``train`` or ``test``.
        preprocess: What the images will go through. If that resizes, a folder leaves it the sizes.
        bounded: Whether a bound rests on these images. They must then be the same at every reading.
    """
    if dataset in NAMES or Path(dataset).is_file():
        return _held(dataset, split)
    if Path(dataset).is_dir():
        return _of_folder(folders.labelled_folder(Path(dataset), split, None, None), preprocess)
    with seeded(0, "data", split):
        make = usercode.load(dataset)
        source = make(split)
        names = objects.class_names(source) or ()
        if split == "test" and names:
            check_same_numbering(dataset, objects.class_names(make("train")) or (), names)
    if isinstance(source, folders.Folder):
        return _of_folder(source, preprocess)
    try:
        stream = _standard_stream(source) if is_lazy(source) else None
    except loaders.Unrepeatable as fault:
        if bounded:
            raise
        return _one_reading(dataset, split, fault)
    return _held(dataset, split) if stream is None else Split(stream, names)


def open_unlabelled(path: str, like: Split, preprocess: Preprocess | None) -> Split:
    """A folder of unlabelled images. Unless it says otherwise, they are resized `like` a split."""
    has_own_rule = Path(path, "resize.txt").is_file()
    folder = folders.unlabelled_folder(path, None if has_own_rule else like.resize)
    return _of_folder(folder, preprocess, labelled=False)


def _held(dataset: str, split: str) -> Split:
    data = base.dataset(dataset, split)
    return Split(Held(data.images, data.labels, channel_axis=1), data.classes, data.checksum)


def _one_reading(dataset: str, split: str, fault: ValueError) -> Split:
    """A training set that augments or resamples at random is read once, and held."""
    try:
        return _held(dataset, split)
    except ValueError as error:
        raise ValueError(f"{fault}\nNor can one reading of it be kept: {error}") from None


def _of_folder(
    folder: folders.Folder, preprocess: Preprocess | None, *, labelled: bool = True
) -> Split:
    stream = open_stream(folder, labelled=labelled, preprocess=preprocess)
    labels = folder.labels.tolist() if labelled else None
    digest = hashlib.sha256(repr((folder.resize, labels)).encode())
    for path in folder.paths:
        state = path.stat()
        name = str(path.relative_to(folder.root))
        digest.update(repr((name, state.st_size, state.st_mtime_ns)).encode())
    return Split(stream, folder.classes, digest.hexdigest()[:16], folder.resize)


def _standard_stream(source: Any) -> Stream | None:
    """A lazy source's images as `load_dataset` would give them, or None if that must see them all.

    It must in order to number labels that are names, and to judge images that are all dark.
    """
    given = loaders.stream_of(source, labelled=True)
    if isinstance(next(given.examples([0])).label, str):
        return None
    has_colour = any(as_images(single).shape[1] == 3 for single in given.ends())

    def standard(inputs: Tensor) -> Tensor:
        images = in_unit_range(as_images(inputs))
        is_grey_among_colour = has_colour and images.shape[1] == 1
        return images.expand(-1, 3, -1, -1) if is_grey_among_colour else images

    stream = Mapped(given, standard, channel_axis=1)
    is_bright = any(part.inputs.max() >= NEARLY_BLACK for part in stream.parts())
    return stream if is_bright else None
