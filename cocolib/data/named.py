"""The data sets that have names: where their files are, their checksums, and their classes."""

import gzip
import hashlib
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cocolib.core.files import user_folder
from cocolib.data import archives
from cocolib.data.readers import Examples, MissingSplit

_DIGITS = tuple("0123456789")
CLASSES = {
    "mnist-sample": _DIGITS,
    "mnist": _DIGITS,
    "stl10": ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"),
    "fashion-mnist": (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    "cifar10": (
        *("airplane", "automobile", "bird", "cat", "deer"),
        *("dog", "frog", "horse", "ship", "truck"),
    ),
}


class Md5(NamedTuple):
    """The checksums of a gzip file. Reading checks only the second, as Debian packs files anew."""

    as_published: str
    unpacked: str


IDX_FILES = {
    "mnist": {
        "train-images-idx3-ubyte.gz": Md5(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873", "6bbc9ace898e44ae57da46a324031adb"
        ),
        "train-labels-idx1-ubyte.gz": Md5(
            "d53e105ee54ea40749a09fcbcd1e9432", "a25bea736e30d166cdddb491f175f624"
        ),
        "t10k-images-idx3-ubyte.gz": Md5(
            "9fb629c4189551a2d022fa330f9573f3", "2646ac647ad5339dbf082846283269ea"
        ),
        "t10k-labels-idx1-ubyte.gz": Md5(
            "ec29112dd5afa0611ce80d1b7f02629c", "27ae3e4e09519cfbb04c329615203637"
        ),
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": Md5(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d", "f4a8712d7a061bf5bd6d2ca38dc4d50a"
        ),
        "train-labels-idx1-ubyte.gz": Md5(
            "25c81989df183df01b3e8a0aad5dffbe", "9018921c3c673c538a1fc5bad174d6f9"
        ),
        "t10k-images-idx3-ubyte.gz": Md5(
            "bef4ecab320f06d8554ea6380940ec79", "8181f5470baa50b63fa0f6fddb340f0a"
        ),
        "t10k-labels-idx1-ubyte.gz": Md5(
            "bb300cfdad3c16e7a12a480ee83cd310", "15d484375f8d13e6eb1aabb0c3f46965"
        ),
    },
}
"""The files of the data sets that are kept as they are published, in MNIST's IDX format."""

IDX_FOLDERS = {"mnist": Path("MNIST", "raw"), "fashion-mnist": Path("FashionMNIST", "raw")}
FASHION_DEBIAN = Path("/usr/share/datasets/fashion-mnist")

CONVERTED = {"stl10": "stl10-28.npz", "cifar10": "cifar10-32.npz"}
"""The files that ``cocolib data`` makes for the others."""

_SAMPLE = Path(__file__).with_name("mnist-sample.npz")
_LUMA = np.array([299, 587, 114])  # ITU-R 601, in thousandths


def read(name: str, split: str) -> Examples:
    """One split of a named data set, from the data folder."""
    if name in IDX_FILES:
        images, labels = _read_idx(name, split)
    else:
        path = _SAMPLE if name == "mnist-sample" else _in_data_folder(CONVERTED[name], name)
        images, labels = _read_converted(path, split)
    if name == "stl10":
        images = images.astype(np.int32) @ _LUMA / 255_000
    channel_axis = -1 if name == "cifar10" else 1
    return Examples(images, labels, CLASSES[name], channel_axis=channel_axis)


def _in_data_folder(file: str | Path, name: str) -> Path:
    path = user_folder("data") / file
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing. Run `cocolib data {name}`, or point COCOLIB_DATA at a copy."
        )
    return path


def _read_converted(path: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        examples = archives.read(path, split)
    except MissingSplit:  # every named data set has both splits
        raise ValueError(f"{path} is damaged: it lacks the test split") from None
    return examples.images, examples.labels


def _read_idx(name: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    prefix = "train" if split == "train" else "t10k"
    images = _idx_content(name, f"{prefix}-images-idx3-ubyte.gz")
    labels = _idx_content(name, f"{prefix}-labels-idx1-ubyte.gz")
    # Their headers have 16 and 8 bytes.
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels, np.frombuffer(labels, np.uint8, offset=8)


def _idx_content(name: str, file: str) -> bytes:
    md5 = IDX_FILES[name][file].unpacked
    if name == "fashion-mnist":
        content = unpacked(FASHION_DEBIAN / file, md5)
        if content is not None:
            return content
    path = _in_data_folder(IDX_FOLDERS[name] / file, name)
    content = unpacked(path, md5)
    if content is None:
        raise ValueError(f"{path} is damaged: its checksum is wrong. Run `cocolib data {name}`.")
    return content


def unpacked(path: Path, md5: str) -> bytes | None:
    """What a gzip file holds, or None unless it is there and its content has this checksum."""
    try:
        content = gzip.decompress(path.read_bytes())
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
        return None
    is_intact = hashlib.md5(content, usedforsecurity=False).hexdigest() == md5
    return content if is_intact else None
