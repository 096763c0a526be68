"""Read MNIST, STL-10, the bundled sample, and the user's own images."""

import functools
import gzip
import hashlib
import os
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cocolib.files import user_folder
from cocolib.inputs import as_images, as_labels, choice

NAMES = ("mnist-sample", "mnist", "stl10")
MNIST_FOLDER, STL10_FILE = Path("MNIST", "raw"), "stl10-28.npz"
MNIST_MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}
_SAMPLE = Path(__file__).parent / "data" / "mnist-sample.npz"
_PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}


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
    if isinstance(name, str) and path.name == name and not path.suffix:
        try:
            return choice("data set", name, NAMES)
        except ValueError:
            if not path.exists():
                raise
    if not path.exists():
        raise FileNotFoundError(f"There is no data file or folder {str(path)!r}.")
    return str(path.resolve())


def load_dataset(name: str | os.PathLike[str] = "mnist-sample", *, split: str = "train") -> Dataset:
    """Load a data set. Nothing is downloaded: ``cocolib data NAME`` does that.

    Args:
        name: ``mnist-sample`` (bundled: 4,000 training and 1,000 test digits), ``mnist``, ``stl10``
            (grey, 28x28), an ``.npz`` file, or a folder of class folders.
        split: ``train`` or ``test``. An ``.npz`` holds ``train_images`` and ``train_labels`` and so
            on, or just ``images`` and ``labels``. A folder may hold ``train`` and ``test`` folders.

    >>> load_dataset("mnist-sample", split="test")
    Dataset('mnist-sample', images (1000, 1, 28, 28))
    """
    name, split = dataset_name(name), choice("split", split, ("train", "test"))
    if name == "mnist":
        prefix = "train" if split == "train" else "t10k"
        images = _mnist_file(f"{prefix}-images-idx3-ubyte.gz")[16:].reshape(-1, 28, 28)
        labels = _mnist_file(f"{prefix}-labels-idx1-ubyte.gz")[8:]
    elif name == "stl10":
        images, labels = _archive(_downloaded(Path(STL10_FILE), name), split)
        luma = images.astype(np.int32) @ np.array([299, 587, 114])  # ITU-R 601, in whole numbers
        images = luma / 255_000
    elif name != "mnist-sample" and Path(name).is_dir():
        images, labels = _folder(Path(name), split)
    else:
        images, labels = _archive(_SAMPLE if name == "mnist-sample" else Path(name), split)
    pixels = as_images(images)
    if not 0 <= pixels.min() <= pixels.max() <= 1:
        raise ValueError(f"{name}: pixels must be uint8, or floats from 0 to 1")
    numbered = as_labels(labels, len(pixels))
    if labels.dtype.kind in "iuf" and labels.min() >= 0:  # such labels keep their own numbers
        numbered = torch.from_numpy(labels.ravel().astype(np.int64))
    return Dataset(name, pixels, numbered)


def _downloaded(file: Path, name: str) -> Path:
    path = user_folder("data") / file
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing. Run `cocolib data {name}`, or point COCOLIB_DATA at a copy."
        )
    return path


def _mnist_file(file: str) -> np.ndarray:
    path = _downloaded(MNIST_FOLDER / file, "mnist")
    content = path.read_bytes()
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != MNIST_MD5[file]:
        raise ValueError(f"{path} is damaged: its checksum is wrong. Run `cocolib data mnist`.")
    return np.frombuffer(gzip.decompress(content), np.uint8)


def _archive(path: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    choices = [(f"{split}_images", f"{split}_labels"), (f"x_{split}", f"y_{split}")]
    choices += [("images", "labels"), ("x", "y")] if split == "train" else []
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            keys = {key.lower(): key for key in archive.files}
            for images, labels in choices:
                if images in keys and labels in keys:
                    return archive[keys[images]], archive[keys[labels]]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged, or is no .npz of plain arrays: {error}") from None
    raise ValueError(f"{path} holds {list(keys)}; expected {' or '.join(map(str, choices))}")


def _visible(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if not path.name.startswith((".", "__MACOSX")))


def _folder(root: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Images of mixed sizes take the commonest size; if any has colour, all are RGB."""
    from PIL import Image, ImageOps

    if ((root / "train").is_dir() and (root / "test").is_dir()) or split == "test":
        root /= split
    pictures, labels = [], []
    for folder in _visible(root.glob("*/")):
        for path in _visible(folder.rglob("*")):
            if path.suffix.lower() in _PICTURES:
                try:
                    with Image.open(path) as file:
                        picture = ImageOps.exif_transpose(file)
                except OSError as error:
                    raise ValueError(f"{path} cannot be read as an image: {error}") from None
                if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
                    picture = Image.fromarray((np.asarray(picture) // 257).astype(np.uint8))
                pictures.append(picture)
                labels.append(folder.name)
    if not pictures:
        raise ValueError(f"{root} must hold a folder of images for each class, but none was found")
    sizes = [picture.size for picture in pictures]
    size = max(sorted(set(sizes)), key=sizes.count)
    mode = "L" if all(picture.mode in ("1", "L", "LA") for picture in pictures) else "RGB"
    resized = [
        picture.convert(mode).resize(size, Image.Resampling.BILINEAR) for picture in pictures
    ]
    pixels = np.stack([np.asarray(picture) for picture in resized])
    pixels = pixels.reshape(*pixels.shape[:3], -1).transpose(0, 3, 1, 2)
    return pixels, np.array(labels, dtype=int if all(map(str.isdecimal, labels)) else str)
