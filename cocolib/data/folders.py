"""Read a folder of images, with the files ``classes.txt`` and ``resize.txt`` in it."""

import functools
import math
import os
import re
import statistics
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cocolib.core.checks import choice
from cocolib.core.contract.streams import Example, Lazy
from cocolib.core.progress import counted
from cocolib.data import layouts, pictures
from cocolib.data.classes import HOW_TO_LIST, RULES, Classes, numbered
from cocolib.data.pictures import Header, Size
from cocolib.data.readers import NEARLY_BLACK, STREAMING, Examples, check_brightness, check_size

_RESIZE = re.compile(r"(crop|stretch)(?:\s+([1-9]\d*)(?:\s*[x×]\s*([1-9]\d*))?)?", re.IGNORECASE)
_HOW_TO_RESIZE = (
    "Load it with resize='crop 224 x 224' for the centre of each image, or resize='stretch 224 x "
    "224' for all of it, or write those words in a file resize.txt in the data set's folder."
)
_IF_TOO_MANY = f"{_HOW_TO_RESIZE} {STREAMING}"
_SAME_PROPORTIONS = 0.05  # the relative difference in width over height that goes unnoticed
_SAMPLED_HEADERS = 100  # evenly spaced among the files


class _Resize(NamedTuple):
    """How the user wants images brought to one size."""

    crop: bool
    size: Size | None


class Folder(torch.utils.data.Dataset[Any]):
    """The images of one split of a folder. Each is read only when it is asked for.

    An item is a pair of pixels and a label, or the pixels alone if the images have no classes. They
    are what `load_dataset` gives. `open_folder` makes one.

    Attributes:
        root: The data set's folder.
        paths: The file of each image.
        resize: How the images are to be resized, if anyone has said.
        is_labelled: Whether the images have classes.
        must_match_network: Whether the labels hold only for a network with as many classes.
    """

    def __init__(
        self,
        root: Path,
        splits: dict[str, layouts.ClassOf],
        split: str,
        *,
        classes: Classes,
        resize: str | None,
        is_labelled: bool,
    ) -> None:
        self.root = root
        self.paths = list(splits[split])
        self.resize = _text(root / "resize.txt") if resize is None else resize
        self.is_labelled = is_labelled
        self.must_match_network = False
        self._rule = None if self.resize is None else _parse_resize(self.resize, root)
        self._classes = classes
        self._class_of_image = list(splits[split].values())
        self._class_of_training_image = list(splits["train"].values())
        self._every_path = [*splits["train"], *splits["test"]]  # both splits get one shape
        self._has_warned = False

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"Folder({str(self.root)!r}, {len(self):,} images)"

    def __getitem__(self, index: int) -> Any:
        image = self.image(index)
        return (image, int(self.labels[index])) if self.is_labelled else image

    @functools.cached_property
    def _numbering(self) -> tuple[Tensor, tuple[str, ...]]:
        if not self.is_labelled:
            raise ValueError(f"{self.root} has no labels. Put each class in a folder of its own.")
        try:
            return numbered(
                np.array(self._class_of_image),
                own=self._classes,
                training=self._class_of_training_image,
            )
        except ValueError as error:
            raise ValueError(f"{self.root}: {error}") from None

    @property
    def labels(self) -> Tensor:
        """Each image's label, which takes no reading."""
        return self._numbering[0]

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each label."""
        return self._numbering[1] if self.is_labelled else ()

    @functools.cached_property
    def _some_headers(self) -> list[Header]:
        step = math.ceil(len(self._every_path) / _SAMPLED_HEADERS)
        return [pictures.header(path) for path in self._every_path[::step]]

    @functools.cached_property
    def _headers(self) -> dict[Path, Header]:
        paths = counted(self._every_path, len(self._every_path), "headers")
        return {path: pictures.header(path) for path in paths}

    @functools.cached_property
    def _channels(self) -> int:
        """All images are RGB if any is. Every header is read only if the sample is all grey."""
        if any(header.channels == 3 for header in self._some_headers):
            return 3
        return max(header.channels for header in self._headers.values())

    @functools.cached_property
    def _size(self) -> Size:
        """The size that is stated, or that all the sampled files share, or else the commonest."""
        if self._rule is not None and self._rule.size is not None:
            return self._rule.size
        some_sizes = {header.size for header in self._some_headers}
        if len(some_sizes) == 1:
            return some_sizes.pop()
        return _commonest(header.size for header in self._headers.values())

    def image(self, index: int, *, one_size: bool = True) -> Tensor:
        """An image's pixels, at the size that all share or else at its own."""
        path = self.paths[index]
        size = self._size if one_size else None
        with pictures.opened(path) as picture:
            own_size = pictures.header_of(picture).size
            pixels = pictures.pixels(picture, size, crop=self._rule is not None and self._rule.crop)
        if one_size and size != own_size and self._rule is None:
            _check_proportions({path: own_size}, self._size)
            self._warn_of_scaling([path], "some")
        return pixels.expand(self._channels, -1, -1).contiguous()  # grey as RGB too

    def _warn_of_scaling(self, paths: list[Path], how_many: str) -> None:
        if paths and not self._has_warned:
            self._has_warned = True
            width, height = self._size
            message = f"Scaled to {width} x {height}: {how_many} of the images, such as {paths[0]}."
            warnings.warn(message, stacklevel=2)

    def check_brightness(self) -> None:
        """Refuse images that would be read too dark. The first bright one ends the search."""
        brightest = 0.0
        for index in range(len(self)):
            brightest = max(brightest, float(self.image(index, one_size=False).max()))
            if brightest >= NEARLY_BLACK:
                return
        check_brightness(brightest, self._has_sixteen_bits())

    def _has_sixteen_bits(self) -> bool:
        return any(self._headers[path].sixteen_bits for path in self.paths)

    def whole(self) -> Examples:
        """All the images in memory. Too many are refused before any is read."""
        # The sample refuses most such folders, before every header has been read.
        stated_size = None if self._rule is None else self._rule.size
        width, height = stated_size or _commonest(header.size for header in self._some_headers)
        channels = max(header.channels for header in self._some_headers)
        check_size((len(self), channels, height, width), self.root, _IF_TOO_MANY)
        width, height = self._size
        shape = len(self), self._channels, height, width
        check_size(shape, self.root, _IF_TOO_MANY)

        sizes = {path: self._headers[path].size for path in self.paths}
        others = {path: size for path, size in sizes.items() if size != self._size}
        if self._rule is None:
            _check_proportions(others, self._size)
            self._warn_of_scaling(list(others), f"{len(others):,}")
        images = torch.empty(shape, dtype=torch.float32)
        for index in counted(range(len(self)), len(self), "images"):
            images[index] = self.image(index)
        return Examples(
            images,
            self._class_of_image,
            self._classes,
            training_labels=self._class_of_training_image,
            channel_axis=1,
            sixteen_bits=self._has_sixteen_bits(),
        )


class FolderStream(Lazy):
    """A folder's examples, at one size or each at its own."""

    channel_axis = 1

    def __init__(self, folder: Folder, *, labelled: bool, one_size: bool) -> None:
        self.length = len(folder)
        self._folder = folder
        self._labels = folder.labels if labelled else None
        self._one_size = one_size
        folder.check_brightness()

    def examples(self, indices: list[int] | None) -> Iterator[Example]:
        """The examples with these indices, or all."""
        for index in range(len(self)) if indices is None else indices:
            label = None if self._labels is None else int(self._labels[index])
            yield Example(self._folder.image(index, one_size=self._one_size), label)

    def check_classes(self, classes: int) -> None:
        """Refuse a numbering by sorted names if a class is missing, which would shift the rest."""
        found = len(self._folder.classes)
        if self._folder.must_match_network and found != classes:
            raise ValueError(
                f"{self._folder.root} has {found} classes and the network {classes}, so the sorted "
                f"names do not tell which output each has. {HOW_TO_LIST}"
            )


def open_folder(
    path: str | os.PathLike[str],
    *,
    split: str = "train",
    classes: Classes = None,
    resize: str | None = None,
) -> Folder:
    """Open a folder of images of any size, as a PyTorch data set that reads them when asked.

    Args:
        path: A folder of class folders, a folder of those for each split, or a folder that holds
            unlabelled images.
        split: ``train`` or ``test``.
        classes: The numbering of the classes, as for `load_dataset`.
        resize: How to bring the images to one size, as for `load_dataset`.
    """
    root = _root(path)
    split = choice("split", split, ("train", "test"))
    if split == "train" and layouts.is_flat(root):
        return unlabelled_folder(root, resize)
    return labelled_folder(root, split, classes, resize)


def labelled_folder(root: Path, split: str, classes: Classes, resize: str | None) -> Folder:
    """One split of a folder of class folders. Its size and channels are those of both splits."""
    if classes is None:
        classes = _classes_file(root / "classes.txt")
    splits = layouts.find_splits(root, split, classes)
    return Folder(root, splits, split, classes=classes, resize=resize, is_labelled=True)


def unlabelled_folder(path: str | os.PathLike[str], resize: str | None = None) -> Folder:
    """Every image in a folder and below it, in the order of their paths."""
    root = _root(path)
    _check_is_one_split(root)
    splits = {"train": dict.fromkeys(layouts.find_images(root), ""), "test": {}}
    return Folder(root, splits, "train", classes=None, resize=resize, is_labelled=False)


def single_split_folder(path: Path, *, labelled: bool) -> Folder:
    """Open a folder that has no subfolders for training and testing."""
    if not labelled:
        return unlabelled_folder(path)
    root = _root(path)
    _check_is_one_split(root)
    folder = labelled_folder(root, "train", None, None)
    folder.must_match_network = not (root / "classes.txt").is_file()
    return folder


def _root(path: str | os.PathLike[str]) -> Path:
    root = Path(path).expanduser()
    if not root.is_dir():
        raise ValueError(
            f"{str(path)!r} is no folder. For a named data set or a file, give what load_dataset "
            "returns."
        )
    return root.resolve()


def _check_is_one_split(root: Path) -> None:
    names = layouts.split_folders(root)
    if names:
        raise ValueError(
            f"{root} holds the splits {names}. Say which, as in open_folder(path, split='test')."
        )


def _text(path: Path) -> str | None:
    """What a file says, or None if there is no such file."""
    if not path.is_file():
        return None
    try:
        return path.read_text("utf-8-sig").rstrip()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not in UTF-8. Save it again with that encoding.") from None


def _classes_file(path: Path) -> Classes:
    text = _text(path)
    if text is None:
        return None
    if text.strip().lower() in RULES:
        return text.strip().lower()
    names = [line.strip() for line in text.split("\n")]
    if "" in names:
        raise ValueError(
            f"{path} has a blank line where output {names.index('')} would be named. Remove the "
            "line, or give that output a name."
        )
    return names


def _parse_resize(text: str, root: Path) -> _Resize:
    match = _RESIZE.fullmatch(str(text).strip())
    if match is None:
        raise ValueError(f"{root}: {text!r:.80} does not say how to resize. {_HOW_TO_RESIZE}")
    how, width, height = match.groups()
    size = None if width is None else (int(width), int(height or width))
    return _Resize(how.lower() == "crop", size)


def _commonest(sizes: Iterable[Size]) -> Size:
    """The commonest size, or the middle one of those that tie."""
    return statistics.median_low(statistics.multimode(sizes))


def _check_proportions(sizes: dict[Path, Size], common: Size) -> None:
    """Unasked, an image may be scaled to the common size, but neither distorted nor cut."""
    common_width, common_height = common
    for path, (width, height) in sizes.items():
        if not math.isclose(
            width / height, common_width / common_height, rel_tol=_SAME_PROPORTIONS
        ):
            raise ValueError(
                f"{path} is {width} x {height}, and has other proportions than the commonest "
                f"size, {common_width} x {common_height}. {_HOW_TO_RESIZE}"
            )
