"""Read images and labels from an ``.npz`` or ``.pt`` file. No code in the file is run."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from cocolib.core import weights
from cocolib.data.classes import names_in
from cocolib.data.readers import Examples, MissingSplit, check_size

_KEYS = {
    "train": [
        ("train_images", "train_labels"),
        ("x_train", "y_train"),
        ("images", "labels"),
        ("x", "y"),
    ],
    "test": [("test_images", "test_labels"), ("x_test", "y_test")],
}
"""The names under which a file may hold each split's images and labels, in any case."""


class _Keys(NamedTuple):
    images: str
    labels: str
    training_labels: str
    """The split's own labels, if the file has no training split."""


def read(path: Path, split: str) -> Examples:
    """One split of an archive. A ``.pt`` holds a dictionary, or the pair (images, labels)."""
    if path.suffix.lower() in (".pt", ".pth"):
        return _read_torch(path, split)
    return _read_numpy(path, split)


def _read_torch(path: Path, split: str) -> Examples:
    with _naming_damage(path):
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        if not isinstance(saved, dict):
            saved = dict(zip(("images", "labels"), saved, strict=True))
    keys = _find_keys(saved, path, split)
    check_size(getattr(saved[keys.images], "shape", ()), path)
    with _naming_damage(path):
        weights.verify(path)
    classes = names_in(saved.get("classes"))
    return Examples(saved[keys.images], saved[keys.labels], classes, saved[keys.training_labels])


def _read_numpy(path: Path, split: str) -> Examples:
    with path.open("rb") as file:
        with _naming_damage(path):
            arrays = np.lib.npyio.NpzFile(file)
        keys = _find_keys(arrays.files, path, split)
        with _naming_damage(path):
            shape, _ = _header(arrays, keys.images)
        check_size(shape, path)
        with _naming_damage(path):
            has_names = "classes" in arrays.files and _header(arrays, "classes")[1].kind == "U"
            classes = names_in(arrays["classes"]) if has_names else None
            training_labels = arrays[keys.training_labels]
            return Examples(arrays[keys.images], arrays[keys.labels], classes, training_labels)


def _header(arrays: Any, key: str) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of an array in an ``.npz``, without reading its values."""
    with arrays.zip.open(f"{key}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def _find_keys(found: Iterable[str], path: Path, split: str) -> _Keys:
    spelling = {str(key).lower(): key for key in found}

    def pair_of(split: str) -> tuple[str, str] | None:
        for images, labels in _KEYS[split]:
            if images in spelling and labels in spelling:
                return spelling[images], spelling[labels]
        return None

    wanted = pair_of(split)
    training = pair_of("train")
    if wanted is not None:
        _, training_labels = training or wanted
        return _Keys(*wanted, training_labels)
    expected = " or ".join(map(str, _KEYS[split]))
    contents = f"holds {list(spelling.values())}; expected {expected}"
    if training is not None and not any("test" in key for key in spelling):
        raise MissingSplit(f"{path} has no test split. It {contents}")
    raise ValueError(f"{path} {contents}")


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except weights.DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is no archive of plain arrays: {error}") from None
