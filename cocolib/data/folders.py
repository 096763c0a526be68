"""Read a folder of class folders, with the files ``classes.txt`` and ``resize.txt`` in it."""

import math
import re
import statistics
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from cocolib.data import layouts, pictures
from cocolib.data.classes import RULES, Classes
from cocolib.data.pictures import Header, Size
from cocolib.data.readers import Examples, check_size

_RESIZE = re.compile(r"(crop|stretch)(?:\s+([1-9]\d*)(?:\s*[x×]\s*([1-9]\d*))?)?", re.IGNORECASE)
_HOW_TO_RESIZE = (
    "Give load_dataset resize='crop 224 x 224' for the centre of each image, or resize='stretch "
    "224 x 224' for all of it, or write those words in a file resize.txt in the data set's folder."
)
_SAME_PROPORTIONS = 0.05  # the relative difference in width over height that goes unnoticed
_FIRST_LOOK = 100  # files


class _Resize(NamedTuple):
    """How the user wants images brought to one size."""

    crop: bool
    size: Size | None


def read(root: Path, split: str, classes: Classes = None, resize: str | None = None) -> Examples:
    """One split of a folder. Its size and channels are those of the other split too.

    Args:
        root: The data set's folder.
        split: ``train`` or ``test``.
        classes: A numbering, in place of the one in ``classes.txt``.
        resize: How to resize, in place of what ``resize.txt`` says.
    """
    if classes is None:
        classes = _classes_file(root / "classes.txt")
    if resize is None:
        resize = _text(root / "resize.txt")
    rule = None if resize is None else _parse_resize(resize, root)

    splits = layouts.find_splits(root, split, classes)
    paths = list(splits[split])
    some = paths[:: math.ceil(len(paths) / _FIRST_LOOK)]  # so that too much is refused at once
    _image_shape([pictures.header(path) for path in some], len(paths), rule, root)

    headers = {path: pictures.header(path) for path in [*splits["train"], *splits["test"]]}
    channels, height, width = _image_shape(list(headers.values()), len(paths), rule, root)
    if rule is None:
        _check_only_scaled({path: headers[path].size for path in paths}, (width, height))
    return Examples(
        _pixels(paths, (channels, height, width), crop=rule is not None and rule.crop),
        list(splits[split].values()),
        classes,
        training_labels=list(splits["train"].values()),
        channel_axis=1,
        sixteen_bits=any(headers[path].sixteen_bits for path in paths),
    )


def _text(path: Path) -> str | None:
    """What a file says, or None if there is no such file."""
    if not path.is_file():
        return None
    try:
        return path.read_text("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not in UTF-8. Save it again with that encoding.") from None


def _classes_file(path: Path) -> Classes:
    text = _text(path)
    if text is None:
        return None
    if text.lower() in RULES:
        return text.lower()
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


def _image_shape(
    headers: list[Header], n: int, rule: _Resize | None, root: Path
) -> tuple[int, int, int]:
    """The channels, height and width that all the images take. There must be room for n."""
    stated_size = None if rule is None else rule.size
    width, height = stated_size or _commonest(header.size for header in headers)
    channels = max(header.channels for header in headers)
    check_size((n, channels, height, width), root, _HOW_TO_RESIZE)
    return channels, height, width


def _commonest(sizes: Iterable[Size]) -> Size:
    """The commonest size, or the middle one of those that tie."""
    return statistics.median_low(statistics.multimode(sizes))


def _check_only_scaled(sizes: dict[Path, Size], common: Size) -> None:
    """Unasked, an image may be scaled to the common size, but neither distorted nor cut."""
    common_width, common_height = common
    others = {path: size for path, size in sizes.items() if size != common}
    for path, (width, height) in others.items():
        if not math.isclose(
            width / height, common_width / common_height, rel_tol=_SAME_PROPORTIONS
        ):
            raise ValueError(
                f"{path} is {width} x {height}, and has other proportions than the commonest "
                f"size, {common_width} x {common_height}. {_HOW_TO_RESIZE}"
            )
    if others:
        warnings.warn(
            f"Scaled to {common_width} x {common_height}: {len(others):,} of the images, such as "
            f"{next(iter(others))}.",
            stacklevel=2,
        )


def _pixels(paths: list[Path], shape: tuple[int, int, int], *, crop: bool) -> Tensor:
    _, height, width = shape
    images = torch.empty(len(paths), *shape, dtype=torch.float32)
    for index, path in enumerate(paths):
        with pictures.opened(path) as picture:
            images[index] = pictures.pixels(picture, (width, height), crop=crop)  # grey as RGB too
    return images
