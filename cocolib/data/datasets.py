"""Load a named data set, the bundled sample, or the user's own images, in one form."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cocolib.core import usercode
from cocolib.core.checks import choice
from cocolib.core.contract.arrays import as_images, as_tensor
from cocolib.core.contract.labels import label_values
from cocolib.data import archives, folders, named, objects
from cocolib.data.classes import Classes, listed_names, numbered
from cocolib.data.objects import is_pair as is_pair
from cocolib.data.readers import Examples, check_brightness, check_size
from cocolib.data.readers import MissingSplit as MissingSplit

NAMES = tuple(named.CLASSES)

_ROUNDING = 1e-5  # by which a resized pixel may lie outside [0, 1]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images as float32 ``(n, channels, height, width)`` in [0, 1], and int64 labels.

    ``classes[label]`` is the name of a label. Where labels came as bare numbers, it is empty.
    """

    name: str
    images: Tensor
    labels: Tensor
    classes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, images {tuple(self.images.shape)})"

    @functools.cached_property
    def checksum(self) -> str:
        """A digest of the pixels and labels, whichever file they came from."""
        digest = hashlib.sha256(str(tuple(self.images.shape)).encode())
        for part in (self.images, self.labels):
            digest.update(part.contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def class_name(self, label: int) -> str:
        """The name of a label, or its number as text if it has none."""
        return self.classes[label] if 0 <= label < len(self.classes) else str(label)

    def only(self, classes: Iterable[int | str] | int | str) -> "Dataset":
        """The images of these classes, given by name or by number. Their labels stay as they are.

        >>> load_dataset("mnist-sample").only([3, "5"]).labels.unique()
        tensor([3, 5])
        """
        if isinstance(classes, int | str):
            classes = [classes]
        present = self.labels.unique().tolist()
        wanted = [self._label_of(given, present) for given in classes]
        keep = torch.isin(self.labels, torch.tensor(wanted))
        return replace(self, images=self.images[keep], labels=self.labels[keep])

    def _label_of(self, given: int | str, present: list[int]) -> int:
        if isinstance(given, str):
            matches = [label for label in present if self.class_name(label) == given]
        else:
            matches = [label for label in present if label == given]
        if not matches:
            known = (
                {label: self.class_name(label) for label in present} if self.classes else present
            )
            raise ValueError(f"{self.name} has no class {given!r}; its classes are {known}")
        if len(matches) > 1:
            raise ValueError(f"{self.name} calls the classes {matches} {given!r}. Give a number.")
        return matches[0]


def dataset_name(name: str | os.PathLike[str]) -> str:
    """The standard spelling of a data set's name, or the path of the user's own."""
    path = Path(name).expanduser()
    if usercode.is_own(str(name)) and not path.exists():
        return usercode.standard(str(name))
    is_bare_word = isinstance(name, str) and path.name == name and not path.suffix
    if is_bare_word:
        try:
            return choice("data set", name, NAMES)
        except ValueError:
            if not path.exists():
                raise
    if not path.exists():
        raise FileNotFoundError(f"There is no data file or folder {str(path)!r}.")
    return str(path.resolve())


def load_dataset(
    name: Any = "mnist-sample",
    *,
    split: str = "train",
    classes: Classes = None,
    channel_axis: int | None = None,
    resize: str | None = None,
) -> Dataset:
    """Load a data set. Nothing is downloaded: ``cocolib data NAME`` does that.

    Args:
        name: ``mnist-sample`` (bundled: 4,000 training and 1,000 test digits), ``mnist``, ``stl10``
            (grey, 28x28), ``fashion-mnist``, ``cifar10`` (colour, 32x32), an ``.npz`` or ``.pt``
            file, a folder of class folders, a pair ``(images, labels)``, a PyTorch data set or a
            ``DataLoader``. ``file.py:make`` names a function that takes the split and returns any
            of the last three.
        split: ``train`` or ``test``. An ``.npz`` holds ``train_images`` and ``train_labels`` and so
            on, or just ``images`` and ``labels``. A folder may hold ``train`` and ``test`` folders.
            An object in memory is one split, and is read whole.
        classes: The names of the classes in the order of the network's outputs, or a dictionary
            from names to outputs. ``"sorted"`` numbers them as torchvision's ``ImageFolder`` does,
            and ``"numbers"`` reads each name as its number. By default names are sorted, unless
            they are numbers that sorting would change, which are refused.
        channel_axis: 1 or -1, for arrays whose shape could have the channels first or last.
        resize: For a folder: ``"crop 224 x 224"`` scales each image to cover that width and height
            and takes its centre, and ``"stretch 224 x 224"`` takes all of it. Either word alone
            means the commonest size.

    Raises:
        MissingSplit: If the test split is asked for, and the data set has none.

    >>> load_dataset("mnist-sample", split="test")
    Dataset('mnist-sample', images (1000, 1, 28, 28))
    """
    split = choice("split", split, ("train", "test"))
    is_named = isinstance(name, str | os.PathLike)
    title = dataset_name(name) if is_named else type(name).__name__
    if is_named and title not in NAMES and os.path.isdir(title):
        examples = folders.labelled_folder(Path(title), split, classes, resize).whole()
    elif resize is not None:
        raise ValueError(f"resize is for folders of images, and {title} is not one")
    elif is_named:
        examples = _read_by_name(title, split, channel_axis)
    else:
        examples = _read_object(name, channel_axis)
    try:
        images = _standard_images(examples, channel_axis)
        labels, names = numbered(
            label_values(examples.labels, len(images)),
            stated=classes,
            own=examples.classes,
            training=examples.training_labels,
        )
    except ValueError as error:
        raise ValueError(f"{title}: {error}") from None
    return Dataset(title, images, labels, names)


def load_images(path: str | os.PathLike[str], *, resize: str | None = None) -> Tensor:
    """Load a folder of unlabelled images, as float32 ``(n, channels, height, width)`` in [0, 1].

    Args:
        path: The folder. Every image in it and below it is read, in the order of their paths.
        resize: How to bring the images to one size, as for `load_dataset`.
    """
    return _standard_images(folders.unlabelled_folder(path, resize).whole(), channel_axis=1)


def _read_by_name(name: str, split: str, channel_axis: int | None) -> Examples:
    if name in NAMES:
        return named.read(name, split)
    if os.path.exists(name):
        return archives.read(Path(name), split)
    return _read_function(usercode.load(name), name, split, channel_axis)


def _read_object(source: Any, channel_axis: int | None) -> Examples:
    if isinstance(source, Dataset):
        return Examples(source.images, source.labels, source.classes or None, channel_axis=1)
    return objects.read(source, channel_axis)


def _read_function(
    make: Callable[[str], Any], name: str, split: str, channel_axis: int | None
) -> Examples:
    """What the user's function returns. The test split must number its classes as training does."""
    examples = _read_object(make(split), channel_axis)
    if split == "train":
        return examples
    has_named_labels = label_values(examples.labels, len(examples.images)).dtype.kind == "U"
    own_names = listed_names(examples.classes)
    if own_names:
        training_names = objects.class_names(make("train")) or ()
        check_same_numbering(name, training_names, own_names)
    elif has_named_labels:
        training = _read_object(make("train"), channel_axis)
        return replace(examples, classes=training.classes, training_labels=training.labels)
    return examples


def check_same_numbering(name: str, training: Iterable[str], test: Iterable[str]) -> None:
    """Refuse two splits of a data set that give one label different names."""
    for label, (in_training, in_test) in enumerate(zip(training, test, strict=False)):
        if in_training != in_test:
            raise ValueError(
                f"{name}: label {label} is {in_training!r} in training and {in_test!r} in the test "
                "split. Number both alike, as load_dataset(test, classes=train.classes) does."
            )


def _standard_images(examples: Examples, channel_axis: int | None) -> Tensor:
    given = as_tensor(examples.images, "images")
    check_size(given.shape, "the data set")
    images = as_images(given, channel_axis=examples.channel_axis or channel_axis)
    images = in_unit_range(images)
    check_brightness(float(images.max()), examples.sixteen_bits or given.dtype == torch.uint16)
    return images


def in_unit_range(images: Tensor) -> Tensor:
    """Pixels that lie from 0 to 1. Any that are further outside than rounding goes are refused."""
    darkest = float(images.min())
    brightest = float(images.max())
    if darkest < -_ROUNDING or brightest > 1 + _ROUNDING:
        raise ValueError(
            f"pixels must be uint8, or floats from 0 to 1, but they run from {darkest:g} to "
            f"{brightest:g}. Scale or clamp them, and leave any standardising to the model."
        )
    return images.clamp(0, 1) if darkest < 0 or brightest > 1 else images
