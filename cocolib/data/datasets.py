"""Load a named data set, the bundled sample, or the user's own images, in one form."""

import functools
import gzip
import hashlib
import os
import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cocolib.core import usercode
from cocolib.core.checks import as_images, as_labels, choice
from cocolib.core.files import user_folder
from cocolib.data import readers
from cocolib.data.readers import MissingSplit as MissingSplit

NAMES = ("mnist-sample", "mnist", "stl10", "fashion-mnist")
MNIST_FOLDER, STL10_FILE = Path("MNIST", "raw"), "stl10-28.npz"
MNIST_MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}
FASHION_FOLDER, FASHION_DEBIAN = (
    Path("FashionMNIST", "raw"),
    Path("/usr/share/datasets/fashion-mnist"),
)
FASHION_MD5 = {  # of the unpacked bytes, since Debian packs them differently
    "train-images-idx3-ubyte.gz": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    "train-labels-idx1-ubyte.gz": "9018921c3c673c538a1fc5bad174d6f9",
    "t10k-images-idx3-ubyte.gz": "8181f5470baa50b63fa0f6fddb340f0a",
    "t10k-labels-idx1-ubyte.gz": "15d484375f8d13e6eb1aabb0c3f46965",
}
IDX_FILES = {"mnist": (MNIST_FOLDER, MNIST_MD5), "fashion-mnist": (FASHION_FOLDER, FASHION_MD5)}
_SAMPLE = Path(__file__).with_name("mnist-sample.npz")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images as float32 ``(n, channels, height, width)`` in [0, 1], and int64 labels."""

    name: str
    images: Tensor
    labels: Tensor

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

    def only(self, classes: Iterable[int]) -> "Dataset":
        """The images of these classes."""
        wanted, present = list(classes), self.labels.unique().tolist()
        if absent := sorted(set(wanted) - set(present)):
            raise ValueError(f"{self.name} has no class {absent[0]}; its classes are {present}")
        keep = torch.isin(self.labels, torch.tensor(wanted))
        return Dataset(self.name, self.images[keep], self.labels[keep])


def dataset_name(name: str | os.PathLike[str]) -> str:
    """The standard spelling of a data set's name, or the path of the user's own."""
    path = Path(name).expanduser()
    if usercode.is_own(str(name)) and not path.exists():
        return usercode.standard(str(name))
    if isinstance(name, str) and path.name == name and not path.suffix:
        try:
            return choice("data set", name, NAMES)
        except ValueError:
            if not path.exists():
                raise
    if not path.exists():
        raise FileNotFoundError(f"There is no data file or folder {str(path)!r}.")
    return str(path.resolve())


def load_dataset(name: Any = "mnist-sample", *, split: str = "train") -> Dataset:
    """Load a data set. Nothing is downloaded: ``cocolib data NAME`` does that.

    Args:
        name: ``mnist-sample`` (bundled: 4,000 training and 1,000 test digits), ``mnist``, ``stl10``
            (grey, 28x28), ``fashion-mnist``, an ``.npz`` or ``.pt`` file, a folder of class
            folders, a pair ``(images, labels)``, or a torch ``Dataset``. ``file.py:make`` names a
            function that takes the split and returns either of the last two.
        split: ``train`` or ``test``. An ``.npz`` holds ``train_images`` and ``train_labels`` and so
            on, or just ``images`` and ``labels``. A folder may hold ``train`` and ``test`` folders.

    >>> load_dataset("mnist-sample", split="test")
    Dataset('mnist-sample', images (1000, 1, 28, 28))
    """
    split = choice("split", split, ("train", "test"))
    if isinstance(name, str | os.PathLike):
        name = dataset_name(name)
        images, labels = _read(name, split)
    else:
        name, (images, labels) = type(name).__name__, _in_memory(name)
    readers.check_size(np.shape(images), name)
    pixels = as_images(images)
    if not 0 <= pixels.min() <= (most := float(pixels.max())) <= 1:
        raise ValueError(
            f"{name}: pixels must be uint8, or floats from 0 to 1. Leave any standardising "
            "to the model."
        )
    if 0 < most < 0.1:
        message = f"{name}: the brightest pixel is {most:.2g} of white. Are the images scaled?"
        warnings.warn(message, stacklevel=2)
    as_labels(labels, len(pixels))
    return Dataset(name, pixels, torch.from_numpy(readers.numbered(labels, labels, name)))


def is_pair(source: Any) -> bool:
    """Whether this is ``(images, labels)``."""
    return isinstance(source, tuple | list) and len(source) == 2 and hasattr(source[0], "shape")


def _in_memory(source: Any) -> tuple[Any, Any]:
    if isinstance(source, Dataset):
        return source.images, source.labels
    if is_pair(source):
        return source[0], source[1]
    return readers.examples(source)


def _read(name: str, split: str) -> tuple[Any, Any]:
    if name in IDX_FILES:
        prefix = "train" if split == "train" else "t10k"
        images = _idx_file(name, f"{prefix}-images-idx3-ubyte.gz")[16:].reshape(-1, 28, 28)
        return images, _idx_file(name, f"{prefix}-labels-idx1-ubyte.gz")[8:]
    if name == "stl10":
        images, labels = readers.archive(_downloaded(Path(STL10_FILE), name), split)
        luma = images.astype(np.int32) @ np.array([299, 587, 114])  # ITU-R 601, in whole numbers
        return luma / 255_000, labels
    path = _SAMPLE if name == "mnist-sample" else Path(name)
    if not path.exists():
        images, labels = _in_memory((make := usercode.load(name))(split))
        training = labels if split == "train" else _in_memory(make("train"))[1]
        return images, readers.numbered(labels, training, name)
    return (readers.folder if path.is_dir() else readers.archive)(path, split)


def _downloaded(file: Path, name: str) -> Path:
    path = user_folder("data") / file
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing. Run `cocolib data {name}`, or point COCOLIB_DATA at a copy."
        )
    return path


def unpacked(path: Path, md5: str) -> bytes:
    """What a gzip file holds, or nothing unless the file or its content has this checksum."""
    try:
        content = gzip.decompress(packed := path.read_bytes())
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
        return b""
    sums = (hashlib.md5(part, usedforsecurity=False).hexdigest() for part in (packed, content))
    return content if md5 in sums else b""


def _idx_file(name: str, file: str) -> np.ndarray:
    folder, sums = IDX_FILES[name]
    content = unpacked(FASHION_DEBIAN / file, sums[file]) if name == "fashion-mnist" else b""
    if not (content := content or unpacked(path := _downloaded(folder / file, name), sums[file])):
        raise ValueError(f"{path} is damaged: its checksum is wrong. Run `cocolib data {name}`.")
    return np.frombuffer(content, np.uint8)
