"""Read the user's own images: an archive, a folder of class folders, or a torch ``Dataset``."""

import math
import re
import statistics
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cocolib.core import weights
from cocolib.core.checks import as_images, as_labels

MOST_VALUES = 2**30
"""The limit on images x channels x height x width: 4 GB in memory."""

_HIDDEN = re.compile(r"\.|__MACOSX$")
_TRAIN, _TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")


class MissingSplit(ValueError):
    """The data set has no test split. One that is there but cannot be read is another error."""


def check_size(shape: Sequence[int], what: object) -> None:
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(
            f"{what} has {' x '.join(map(str, shape))} pixel values, and the limit is "
            f"{MOST_VALUES:,}. Use fewer or smaller images."
        )


def numbered(labels: Any, training: Any, what: object) -> np.ndarray:
    """Class numbers, which the training labels decide for every split.

    Whole numbers from 0 up keep their values. Other labels are numbered in sorted order.
    """
    places = as_labels(labels, len(labels) if np.ndim(labels) else 0)
    own, known = (np.unique(x.cpu() if isinstance(x, Tensor) else x) for x in (labels, training))
    if all(x.dtype.kind in "iuf" and x.min() >= 0 for x in (own, known)):
        return own.astype(np.int64)[places.numpy()]
    order = list(dict.fromkeys([*known.tolist(), *own.tolist()]))
    if new := order[len(known) :]:
        message = f"{what}: the test split has the classes {new[:5]}, which training lacks."
        if len(new) == len(own):
            raise ValueError(f"{message} Give both splits the same classes.")
        warnings.warn(f"{message} They are numbered last.", stacklevel=2)
    return np.array([order.index(label) for label in own.tolist()])[places.numpy()]


def _keys(found: Iterable[str], path: Path, split: str) -> tuple[str, str, str]:
    """Those of the split's images and labels, and of the training labels if there are any."""
    keys = {str(key).lower(): key for key in found}
    choices = [(f"{split}_images", f"{split}_labels"), (f"x_{split}", f"y_{split}")]
    choices += [("images", "labels"), ("x", "y")] if split == "train" else []
    for images, labels in choices:
        if images in keys and labels in keys:
            training = labels.replace(split, "train"), "labels", "y", labels
            return keys[images], keys[labels], next(keys[k] for k in training if k in keys)
    if split == "test" and not any("test" in key for key in keys):
        raise MissingSplit(f"{path} has no test split: it holds {list(keys)}")
    raise KeyError(f"{path} holds {list(keys)}; expected {' or '.join(map(str, choices))}")


def _shape(arrays: Any, key: str) -> tuple[int, ...]:
    """From the array's header alone."""
    with arrays.zip.open(f"{key}.npy") as file:
        major, _ = np.lib.format.read_magic(file)
        return getattr(np.lib.format, f"read_array_header_{min(major, 2)}_0")(file)[0]


def archive(path: Path, split: str) -> tuple[Any, Any]:
    """An ``.npz``, or a ``.pt`` with a dictionary of the same names or with (images, labels)."""
    try:
        if path.suffix.lower() in (".pt", ".pth"):
            saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            saved = saved if isinstance(saved, dict) else dict(zip("xy", saved, strict=True))
            images, *labels = (saved[key] for key in _keys(saved, path, split))
            if math.prod(np.shape(images)) <= MOST_VALUES:
                weights.verify(path)
        else:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                keys = _keys(arrays.files, path, split)
                if math.prod(shape := _shape(arrays, keys[0])) > MOST_VALUES:
                    return np.broadcast_to(0, shape), None  # the caller refuses it by its shape
                images, *labels = (arrays[key] for key in keys)
    except MissingSplit:
        raise
    except KeyError as error:
        raise ValueError(error.args[0]) from None
    except weights.DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is no archive of plain arrays: {error}") from None
    return images, numbered(labels[0], labels[1], path)


def examples(source: Any) -> tuple[Any, Any]:
    """The (image, label) items of a torch ``Dataset``. Images may be tensors, arrays or PIL's."""
    if not hasattr(source, "__len__") or not len(source):
        raise ValueError(f"expected a Dataset with a length and some items; got {source!r:.80}")
    images, labels = [], []
    for index in range(len(source)):
        if not isinstance(item := source[index], tuple | list) or len(item) != 2:
            raise ValueError(f"item {index} of the Dataset must be a pair (image, label)")
        if hasattr(item[0], "getbands"):
            from cocolib.data import pictures

            images.append(pictures.pixels(item[0]))
        else:
            images.append(as_images(np.asarray(item[0])[None])[0])
        labels.append(np.asarray(item[1]).item())
        check_size((len(source), *images[-1].shape), "The Dataset")
        first, last = tuple(images[0].shape), tuple(images[-1].shape)
        if first != last and (first[1:] != last[1:] or {first[0], last[0]} != {1, 3}):
            raise ValueError(f"items 0 and {index} have the shapes {first} and {last}. Use one.")
    return torch.stack(torch.broadcast_tensors(*images)), labels  # grey among colour becomes RGB


def files(root: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files below a folder, in order and through links, less those that are hidden."""
    if (real := root.resolve()) not in above:
        for path in sorted(path for path in root.iterdir() if not _HIDDEN.match(path.name)):
            yield from files(path, (*above, real)) if path.is_dir() else [path]


def _splits(root: Path, suffixes: set[str]) -> dict[str, dict[Path, str]]:
    """Each split's images, with the names of their classes."""
    paths = {path: path.parts[len(root.parts) :] for path in files(root)}
    found = {path: parts for path, parts in paths.items() if path.suffix.lower() in suffixes}
    nested = {parts[0].lower() for parts in found.values() if len(parts) > 2}
    tops = [next((name for name in names if name in nested), "") for names in (_TRAIN, _TEST)]
    if tops[0]:
        splits = {
            split: {p: at[1] for p, at in found.items() if at[0].lower() == top and len(at) > 2}
            for split, top in zip(("train", "test"), tops, strict=True)
        }
    else:  # "train" may be a class
        splits = {"train": {p: at[0] for p, at in found.items() if len(at) > 1}, "test": {}}
        names = sorted(set(splits["train"].values()))
        inner = {at[:2] for at in found.values() if len(at) > 2}
        if len(names) > 1 and all(name.lower() in _TRAIN + _TEST for name in names):
            raise ValueError(f"{root}: each of {names} must hold a folder for each class")
        if len(shared := {b for _, b in inner if all((a, b) in inner for a in names)}) > 1:
            warnings.warn(
                f"{root}: {names[:5]} are read as the classes, yet each holds {sorted(shared)[:5]}."
                " If there are splits, lay them out as train/CLASS and test/CLASS.",
                stacklevel=2,
            )
    _mention([p for p in paths if p not in splits["train"] and p not in splits["test"]], "Skipped")
    return splits


def _mention(paths: list[Path], done: str) -> None:
    if paths:
        warnings.warn(f"{done} {len(paths):,} of the files, such as {paths[0]}.", stacklevel=3)


def _usual(sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    return statistics.median_low(statistics.multimode(sizes))


def folder(root: Path, split: str) -> tuple[Tensor, np.ndarray]:
    """Images of mixed sizes take the commonest size; if any has colour, all are RGB.

    The size, the colours and the classes' numbers are the same for both splits.
    """
    from cocolib.data import pictures

    splits = _splits(root, pictures.suffixes())
    if not (paths := list(splits[split])):
        place = root if split == "train" else root / "test"
        error = ValueError if place.exists() else MissingSplit
        raise error(f"{place} must hold a folder of images for each class, but none was found")
    names: list[Any] = [list(splits[part].values()) for part in (split, "train")]
    if all(map(str.isdecimal, classes := sorted(set(names[1])))):
        if list(map(int, classes)) != list(range(len(classes))):
            message = "each class has its folder's number, and not the one that ImageFolder gives"
            warnings.warn(f"{root}: {message}. Check which your network learnt.", stacklevel=2)
        names = [[int(name) if name.isdecimal() else name for name in part] for part in names]
    labels = numbered(names[0], names[1], root)
    few = paths[:: math.ceil(len(paths) / 100)]  # so that too much is refused at once
    depths, sizes = zip(*pictures.each(lambda f: (pictures.channels(f), f.size), few), strict=True)
    check_size((len(paths), max(depths), *_usual(sizes)), root)
    everything = [*splits["train"], *splits["test"]]
    headers = dict(zip(everything, pictures.each(pictures.header, everything), strict=True))
    depths, sizes, _ = zip(*headers.values(), strict=True)
    width, height = size = _usual(sizes)
    check_size(shape := (len(paths), max(depths), height, width), root)
    _mention([p for p in paths if headers[p][1] != size], f"Resized to {width} x {height}:")
    _mention([p for p in paths if headers[p][2]], "Read only the first frame in")
    images = torch.empty(shape, dtype=torch.float32)
    for index, image in enumerate(pictures.each(lambda file: pictures.pixels(file, size), paths)):
        images[index] = image
    return images, labels
